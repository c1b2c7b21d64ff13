"""The blocking classes. Each method wraps the asynchronous method of the same name."""

import atexit
import builtins
import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, AnyStr, Generic, Literal, Self, Unpack, overload

from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.sandbox import SandboxStatus
from witnessbox.api.witness_run import WitnessRunStatus
from witnessbox.client.audit.queries import AsyncRecords
from witnessbox.client.audit.records import Record
from witnessbox.client.checks.check_run import AsyncCheckRun
from witnessbox.client.checks.checks import AsyncChecks
from witnessbox.client.client import AsyncClient, AsyncSandboxes
from witnessbox.client.models import CommandResult, Output
from witnessbox.client.runs.live_output import LiveOutput
from witnessbox.client.runs.run import AsyncRun, AsyncRuns
from witnessbox.client.sandboxes.commands import AsyncCommands, Command, Options, StartOptions
from witnessbox.client.sandboxes.files import AsyncFiles
from witnessbox.client.sandboxes.port_forward import AsyncPortForward
from witnessbox.client.sandboxes.process import AsyncProcess
from witnessbox.client.sandboxes.sandbox import AsyncSandbox
from witnessbox.client.sandboxes.snapshots import AsyncSnapshots
from witnessbox.client.specs import Duration, LocalPath, RunFields, SandboxFields
from witnessbox.client.sync.portal import Blocking, block_on, blocking, iterate, submit


class Process(Blocking[AsyncProcess[Any]], Generic[AnyStr]):
    send_stdin = blocking(AsyncProcess.send_stdin)
    close_stdin = blocking(AsyncProcess.close_stdin)
    kill = blocking(AsyncProcess.kill)
    resize = blocking(AsyncProcess.resize)

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def exit_code(self) -> int | None:
        return self._inner.exit_code

    def output(self, *, follow: bool = True) -> Iterator[Output[AnyStr]]:
        yield from iterate(self._inner.output(follow=follow))

    def wait(self, *, check: bool = False) -> CommandResult[AnyStr]:
        return block_on(self._inner.wait(check=check))


class Commands(Blocking[AsyncCommands]):
    list = blocking(AsyncCommands.list)

    @overload
    def run(
        self,
        command: Command,
        *,
        background: Literal[False] = ...,
        text: Literal[True] = ...,
        **options: Unpack[Options],
    ) -> CommandResult[str]: ...
    @overload
    def run(
        self, command: Command, *, background: Literal[False] = ..., text: Literal[False], **options: Unpack[Options]
    ) -> CommandResult[bytes]: ...
    @overload
    def run(
        self, command: Command, *, background: Literal[True], text: Literal[True] = ..., **options: Unpack[Options]
    ) -> Process[str]: ...
    @overload
    def run(
        self, command: Command, *, background: Literal[True], text: Literal[False], **options: Unpack[Options]
    ) -> Process[bytes]: ...
    def run(self, command: Command, **options: Any) -> Any:
        result = block_on(self._inner.run(command, **options))
        return Process(result, self._client) if isinstance(result, AsyncProcess) else result

    def start(
        self, command: Command, *, keep_stdin_open: bool = False, **options: Unpack[StartOptions]
    ) -> Process[bytes]:
        return Process(block_on(self._inner.start(command, keep_stdin_open=keep_stdin_open, **options)), self._client)

    @overload
    def connect(self, id: str, *, text: Literal[True] = ...) -> Process[str]: ...
    @overload
    def connect(self, id: str, *, text: Literal[False]) -> Process[bytes]: ...
    def connect(self, id: str, *, text: Any = True) -> Any:
        return Process(block_on(self._inner.connect(id, text=text)), self._client)


class Files(Blocking[AsyncFiles]):
    write = blocking(AsyncFiles.write)
    make_folder = blocking(AsyncFiles.make_folder)
    upload = blocking(AsyncFiles.upload)
    download = blocking(AsyncFiles.download)
    stat = blocking(AsyncFiles.stat)
    exists = blocking(AsyncFiles.exists)
    is_folder = blocking(AsyncFiles.is_folder)
    remove = blocking(AsyncFiles.remove)
    append_jsonl = blocking(AsyncFiles.append_jsonl)
    list = blocking(AsyncFiles.list)

    @overload
    def read(self, path: str, *, text: Literal[True] = ..., max_bytes: int | None = ...) -> str: ...
    @overload
    def read(self, path: str, *, text: Literal[False], max_bytes: int | None = ...) -> bytes: ...
    def read(self, path: str, *, text: Any = True, max_bytes: int | None = None) -> Any:
        return block_on(self._inner.read(path, text=text, max_bytes=max_bytes))


class PortForward(Blocking[AsyncPortForward]):
    close = blocking(AsyncPortForward.close)

    def __init__(self, inner: AsyncPortForward, client: object) -> None:
        super().__init__(inner, client)
        self.port, self.url = inner.port, inner.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Sandbox(Blocking[AsyncSandbox]):
    refresh = blocking(AsyncSandbox.refresh)
    wait = blocking(AsyncSandbox.wait)
    usage = blocking(AsyncSandbox.usage)
    extend = blocking(AsyncSandbox.extend)
    update = blocking(AsyncSandbox.update)
    snapshot = blocking(AsyncSandbox.snapshot)
    suspend = blocking(AsyncSandbox.suspend)
    resume = blocking(AsyncSandbox.resume)
    delete = blocking(AsyncSandbox.delete)
    events = blocking(AsyncSandbox.events)
    diff = blocking(AsyncSandbox.diff)
    reset = blocking(AsyncSandbox.reset)
    approve = blocking(AsyncSandbox.approve)
    apply = blocking(AsyncSandbox.apply)

    def __init__(self, inner: AsyncSandbox, client: object) -> None:
        super().__init__(inner, client)
        self.name, self.namespace = inner.name, inner.namespace
        self.commands, self.files = Commands(inner.commands, client), Files(inner.files, client)

    def __repr__(self) -> str:
        return repr(self._inner)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        block_on(self._inner.__aexit__())

    @property
    def status(self) -> SandboxStatus:
        return self._inner.status

    @property
    def manifest(self) -> dict[str, Any]:
        return self._inner.manifest

    @property
    def token(self) -> str | None:
        return self._inner.token

    def fork(self, count: int = 1, *, wait: Duration = "20m") -> "list[Sandbox]":
        return [Sandbox(each, self._client) for each in block_on(self._inner.fork(count, wait=wait))]

    def port_forward(self, port: int, *, local_port: int = 0, address: str = "127.0.0.1") -> PortForward:
        forward = block_on(self._inner.port_forward(port, local_port=local_port, address=address))
        return PortForward(forward, self._client)

    def logs(self, *, follow: bool = False) -> Iterator[str]:
        yield from iterate(self._inner.logs(follow=follow))


class Sandboxes(Blocking[AsyncSandboxes]):
    def create(self, *, wait: Duration = "5m", **fields: Unpack[SandboxFields]) -> Sandbox:
        return Sandbox(block_on(self._inner.create(wait=wait, **fields)), self._client)

    def submit(self, manifest: Mapping[str, Any], *, upload: LocalPath | None = None, wait: Duration = "5m") -> Sandbox:
        return Sandbox(block_on(self._inner.submit(manifest, upload=upload, wait=wait)), self._client)

    def connect(self, name: str, *, token: str | None = None) -> Sandbox:
        return Sandbox(block_on(self._inner.connect(name, token=token)), self._client)

    def connect_by_change(self, digest: str) -> Sandbox:
        return Sandbox(block_on(self._inner.connect_by_change(digest)), self._client)

    def list(self, selector: str = "") -> builtins.list[Sandbox]:
        return [Sandbox(each, self._client) for each in block_on(self._inner.list(selector))]


class Snapshots(Blocking[AsyncSnapshots]):
    get = blocking(AsyncSnapshots.get)
    delete = blocking(AsyncSnapshots.delete)
    list = blocking(AsyncSnapshots.list)


class Run(Blocking[AsyncRun]):
    wait = blocking(AsyncRun.wait)
    junit = blocking(AsyncRun.junit)
    summary = blocking(AsyncRun.summary)
    download_artifacts = blocking(AsyncRun.download_artifacts)
    events = blocking(AsyncRun.events)
    delete = blocking(AsyncRun.delete)

    def __init__(self, inner: AsyncRun, client: object) -> None:
        super().__init__(inner, client)
        self.namespace, self.upload = inner.namespace, inner.upload

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def status(self) -> WitnessRunStatus:
        return self._inner.status

    @property
    def manifest(self) -> dict[str, Any]:
        return self._inner.manifest

    def states(self) -> Iterator[WitnessRunStatus]:
        yield from iterate(self._inner.states())

    def output(self) -> Iterator[LiveOutput]:
        yield from iterate(self._inner.output())

    def logs(self, *, witness: str | None = None, follow: bool = False) -> Iterator[LiveOutput]:
        yield from iterate(self._inner.logs(witness=witness, follow=follow))


class Runs(Blocking[AsyncRuns]):
    rerun_manifest = blocking(AsyncRuns.rerun_manifest)
    replay_manifest = blocking(AsyncRuns.replay_manifest)

    def create(self, **fields: Unpack[RunFields]) -> Run:
        return Run(block_on(self._inner.create(**fields)), self._client)

    def submit(self, manifest: Mapping[str, Any], *, upload: LocalPath | None = None) -> Run:
        return Run(block_on(self._inner.submit(manifest, upload=upload)), self._client)

    def connect(self, name: str) -> Run:
        return Run(block_on(self._inner.connect(name)), self._client)


class CheckRun(Blocking[AsyncCheckRun]):
    wait = blocking(AsyncCheckRun.wait)
    junit = blocking(AsyncCheckRun.junit)
    summary = blocking(AsyncCheckRun.summary)
    delete = blocking(AsyncCheckRun.delete)

    def __init__(self, inner: AsyncCheckRun, client: object) -> None:
        super().__init__(inner, client)
        self.name, self.legs = inner.name, {leg: Run(run, client) for leg, run in inner.legs.items()}


class Checks(Blocking[AsyncChecks]):
    gate = blocking(AsyncChecks.gate)

    def run(
        self, name: str, *, ref: str | None = None, dry_run: bool = False, ttl_after_finished: Duration | None = "1h"
    ) -> CheckRun:
        started = self._inner.run(name, ref=ref, dry_run=dry_run, ttl_after_finished=ttl_after_finished)
        return CheckRun(block_on(started), self._client)


class Records(Blocking[AsyncRecords]):
    get = blocking(AsyncRecords.get)
    get_signed = blocking(AsyncRecords.get_signed)
    public_keys = blocking(AsyncRecords.public_keys)
    download_artifacts = blocking(AsyncRecords.download_artifacts)
    verify = blocking(AsyncRecords.verify)
    latest_result = blocking(AsyncRecords.latest_result)
    ledger = blocking(AsyncRecords.ledger)

    def scan(
        self,
        selector: str = "",
        *,
        all_namespaces: bool = False,
        with_archive: bool = False,
        since: datetime | None = None,
    ) -> Iterator[Record]:
        yield from iterate(
            self._inner.scan(selector, all_namespaces=all_namespaces, with_archive=with_archive, since=since)
        )

    def export_signed(self) -> Iterator[bytes]:
        yield from iterate(self._inner.export_signed())

    def logs(self, name: str, *, witness: str | None = None, follow: bool = False) -> Iterator[LiveOutput]:
        yield from iterate(self._inner.logs(name, witness=witness, follow=follow))

    def events(self, name: str) -> Iterator[AuditEvent]:
        yield from iterate(self._inner.events(name))


class Client(Blocking[AsyncClient]):
    """`AsyncClient` for code that blocks. Threads can share one, and it need not be closed."""

    close = blocking(AsyncClient.close)

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: str | None = None,
        gateway_url: str | None = None,
    ) -> None:
        inner = AsyncClient(namespace, context=context, kubeconfig=kubeconfig, gateway_url=gateway_url)
        inner._connection.callbacks_block = True
        super().__init__(inner, closer := _Closer(inner))
        self.namespace = inner.namespace
        self.sandboxes, self.runs = Sandboxes(inner.sandboxes, closer), Runs(inner.runs, closer)
        self.snapshots = Snapshots(inner.snapshots, closer)
        self.checks, self.records = Checks(inner.checks, closer), Records(inner.records, closer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Closer:
    """Closes a client's connections once nothing that came from the client is in use, or the program ends."""

    def __init__(self, client: AsyncClient) -> None:
        self.client, self.process = client, os.getpid()
        weakref.finalize(self, _close, client, self.process).atexit = False
        _CLOSERS.add(self)


_CLOSERS: weakref.WeakSet[_Closer] = weakref.WeakSet()


def _close(client: AsyncClient, process: int, *, wait: bool = False) -> None:
    if process == os.getpid():
        closing = submit(client.close())
        with suppress(TimeoutError):
            closing.result(timeout=2 if wait else 0)


@atexit.register
def _close_all() -> None:
    for closer in list(_CLOSERS):
        _close(closer.client, closer.process, wait=True)
