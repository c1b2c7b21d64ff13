"""Reads and writes the bytes of objects, in a bucket or a folder."""

import asyncio
import errno
import logging
import os
import secrets
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from witnessbox.api.reasons import Reason
from witnessbox.policy.store import quotas
from witnessbox.policy.store.protocol import StoreError

log = logging.getLogger(__name__)

_INCOMING = "incoming"
_SECONDS = 10  # By default obstore tries for three minutes, long after the caller has gone.


@dataclass(frozen=True)
class Listed:
    path: str
    size: int
    written_at: datetime


class Backend:
    """A bucket. Each method raises StoreError if it fails."""

    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects

    @classmethod
    def of_bucket(cls, url: str) -> "Backend":
        """obstore takes the credential and the endpoint from the environment."""
        # It gets no client_options, as those would replace what the environment says, such as AWS_ALLOW_HTTP.
        return cls(from_url(url, retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=_SECONDS)}))

    def disk(self) -> quotas.Room | None:
        """The size and the free bytes of the file system, if there is one."""
        return None

    async def put(self, path: str, data: bytes, *, may_replace: bool = True) -> None:
        async with _request(path):
            await self._objects.put_async(path, data, mode="overwrite" if may_replace else "create")

    async def get(self, path: str) -> bytes | None:
        async with _request(path):
            with suppress(FileNotFoundError):
                return bytes(await (await self._objects.get_async(path)).bytes_async())
        return None

    async def size(self, path: str) -> int | None:
        async with _request(path):
            with suppress(FileNotFoundError):
                return (await self._objects.head_async(path))["size"]
        return None

    async def delete(self, path: str) -> None:
        async with _request(path):
            with suppress(FileNotFoundError):
                await self._objects.delete_async(path)

    async def below(self, folder: str, after: str | None = None) -> AsyncIterator[Listed]:
        """Yields the objects at any depth, in no particular order."""
        pages = aiter(self._objects.list(folder, offset=after, chunk_size=1000))
        while True:
            async with _request(folder):
                page = await anext(pages, None)
            if page is None:
                return
            for each in page:
                yield Listed(each["path"], each["size"], each["last_modified"])

    async def folders_in(self, folder: str) -> list[str]:
        async with _request(folder):
            found = await self._objects.list_with_delimiter_async(folder)
        return [each.rpartition("/")[2] for each in found["common_prefixes"]]


class FolderBackend(Backend):
    """A volume. obstore calls no fsync, so this class does, before an object gets its name and after."""

    def __init__(self, root: Path) -> None:
        super().__init__(LocalStore(root, automatic_cleanup=True))
        self._root = root
        shutil.rmtree(root / _INCOMING, ignore_errors=True)  # What a crash left half written.

    def disk(self) -> quotas.Room:
        usage = shutil.disk_usage(self._root)
        return quotas.Room(usage.total, usage.free)

    async def put(self, path: str, data: bytes, *, may_replace: bool = True) -> None:
        draft = f"{_INCOMING}/{secrets.token_hex(8)}"
        try:
            async with _request(path):
                await asyncio.to_thread(_write_and_sync, self._root / draft, data)
                await self._objects.rename_async(draft, path, overwrite=may_replace)
                await asyncio.to_thread(_sync_folders, self._root, Path(path))
        finally:
            with suppress(OSError):
                (self._root / draft).unlink()


def _write_and_sync(path: Path, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync_folders(root: Path, path: Path) -> None:
    """Any folder on the way to the object may be new."""
    for folder in path.parents:
        descriptor = os.open(root / folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@asynccontextmanager
async def _request(path: str) -> AsyncIterator[None]:
    """Limits the time of one request to the backend, and turns its errors into StoreError."""
    try:
        async with asyncio.timeout(_SECONDS):
            yield
    except AlreadyExistsError as error:
        raise StoreError(Reason.ALREADY_STORED, "The archive already has a record with that number.") from error
    except (BaseError, OSError) as error:
        # Tenants see the message, so the bucket's address and the backend's own words go only into the log.
        log.warning("The backend failed on %s: %s", path, str(error).partition("\n")[0] or "no answer in time")
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise quotas.full() from error
        advice = "Try again, or ask an administrator to read the log of witnessbox-store."
        raise StoreError(Reason.STORE_UNAVAILABLE, f"The store's backend failed. {advice}") from error
