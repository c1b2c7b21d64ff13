"""Follows the Secrets of credentials and of the proxy's CA, and keeps the CA's own Secret as `rotation` wants it."""

import asyncio
import logging
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from witnessbox.api import names
from witnessbox.gateway import metrics
from witnessbox.gateway.credentials import rotation
from witnessbox.gateway.credentials.authority import Authority
from witnessbox.gateway.credentials.keychain import Keychain
from witnessbox.gateway.settings import GatewaySettings
from witnessbox.kube.api import TRANSIENT_ERRORS, Api, Manifest
from witnessbox.kube.kinds import SECRETS
from witnessbox.kube.watch import Listed, watch

log = logging.getLogger(__name__)

_CHECK_SECONDS, _RETRY_SECONDS = 600, 2

_parse = lru_cache(maxsize=64)(Authority.parse)


class SecretWatch:
    def __init__(self, api: Api, settings: GatewaySettings, keychain: Keychain) -> None:
        self.has_read_all = asyncio.Event()
        self._api = api
        self._settings = settings
        self._keychain = keychain
        self._secrets: dict[str, Manifest] = {}
        self._unlisted = {names.PROXY_CA_SECRET, *settings.credential_secrets, *filter(None, [settings.ca_secret])}
        self._changed = asyncio.Event()

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for name in self._unlisted:  # RBAC names each Secret, so each needs a watch of its own.
                tasks.create_task(self._follow_one(name))
            seconds: float = _CHECK_SECONDS
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await self._changed.wait()
                self._changed.clear()
                if not self._unlisted:
                    self._read_values()
                    seconds = _CHECK_SECONDS if await self._keep_authorities() else _RETRY_SECONDS
                    self.has_read_all.set()

    async def _follow_one(self, name: str) -> None:
        path, selector = SECRETS.path(self._settings.namespace), {"fieldSelector": f"metadata.name={name}"}
        async for event in watch(self._api, path, selector):
            if isinstance(event, Listed):
                self._unlisted.discard(name)
                if not event.uids:
                    self._secrets.pop(name, None)
            elif event.deleted:
                self._secrets.pop(name, None)
            else:
                self._secrets[name] = event.manifest
            self._changed.set()

    def _read_values(self) -> None:
        listed = self._settings.credential_secrets
        stored = {f"{name}/{key}": value for name in listed for key, value in self._data(name).items()}
        if unusable := self._keychain.set_values(stored):
            log.warning("A credential has 8 to 8,192 printable ASCII characters, unlike %s", ", ".join(unusable))

    async def _keep_authorities(self) -> bool:
        """Returns False if the Secret needs a change, and that must be tried again."""
        if (secret := self._secrets.get(names.PROXY_CA_SECRET)) is None:
            log.error("The Secret %s is missing. Upgrade the chart to make it again.", names.PROXY_CA_SECRET)
            return True
        stored, now = self._data(names.PROXY_CA_SECRET), datetime.now(UTC)
        usable = {name: pem for name, pem in stored.items() if not _problem_of(pem, now)}
        annotations = dict(secret["metadata"].get("annotations", {}))
        must_rotate = annotations.pop(names.ROTATE_ANNOTATION, None) is not None
        if self._settings.ca_secret:
            wanted, current = rotation.with_brought(usable, self._brought(now), now)
        else:
            wanted, current = rotation.with_own(usable, now, must_rotate=must_rotate)
        if wanted != stored or must_rotate:
            data = {name: b64encode(pem).decode() for name, pem in wanted.items()}
            changed = {**secret, "metadata": {**secret["metadata"], "annotations": annotations}, "data": data}
            try:
                # If another gateway was quicker, this conflicts, and the watch brings what that one has stored.
                secret = await self._api.replace(SECRETS.path(self._settings.namespace, names.PROXY_CA_SECRET), changed)
            except TRANSIENT_ERRORS as error:
                log.info("The proxy's CAs were not stored: %s", error)
                return False
        self._use(wanted, current, int(secret["metadata"]["resourceVersion"]))
        return True

    def _use(self, entries: Mapping[str, bytes], current: str | None, revision: int) -> None:
        in_order = sorted(entries, key=lambda name: (name == current, name)) if current else []
        self._keychain.set_authorities(authorities := [_parse(entries[name]) for name in in_order], revision)
        metrics.CA_EXPIRY.set(authorities[-1].expires_at.timestamp() if authorities else 0)

    def _brought(self, now: datetime) -> bytes | None:
        data = self._data(self._settings.ca_secret)
        pem = b"\n".join(data.get(key, b"") for key in ("tls.key", "tls.crt", "ca.crt"))
        if problem := _problem_of(pem, now):
            log.error("The Secret %s cannot be the proxy's CA: %s.", self._settings.ca_secret, problem)
        return None if problem else pem

    def _data(self, name: str) -> dict[str, bytes]:
        return {key: b64decode(value) for key, value in self._secrets.get(name, {}).get("data", {}).items()}


def _problem_of(pem: bytes, now: datetime) -> str | None:
    try:
        return "it has expired" if _parse(pem).expires_at < now else None
    except ValueError as error:
        return str(error)
