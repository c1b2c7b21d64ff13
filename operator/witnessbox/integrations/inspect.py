"""A sandbox provider for Inspect, which finds it by its entry point as `witnessbox`."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, overload

import anyio
from inspect_ai.log import transcript
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
    store,
)

from witnessbox import (
    AsyncClient,
    AsyncSandbox,
    CommandTimeout,
    InputRefused,
    SandboxEnded,
    WitnessboxError,
    read_manifest,
)
from witnessbox.integrations.conventions import NOT_ALLOWED, as_os_errors, exit_code_of

__all__ = ["WitnessboxEnvironment"]

log = logging.getLogger(__name__)

_LABEL, _CREATOR = "app.kubernetes.io/created-by", "inspect"
_AT_ONCE = 50  # Half of a namespace's default quota of pods.
_PLAIN: dict[str, Any] = {"apiVersion": "witnessbox.dev/v1alpha1", "kind": "Sandbox"}
_FACTS = {"egress", "credentials", "allowed_commands"}


@sandboxenv(name="witnessbox")
class WitnessboxEnvironment(SandboxEnvironment):
    """One sample's Sandbox. The provider's configuration is a file with a Sandbox's manifest."""

    _live: ClassVar[set["WitnessboxEnvironment"]] = set()

    def __init__(self, client: AsyncClient, sandbox: AsyncSandbox, config: object) -> None:
        super().__init__()
        self.sandbox = sandbox
        self._client = client
        self._config = config

    @classmethod
    def config_files(cls) -> list[str]:
        return ["witnessbox.yaml"]

    @classmethod
    def default_concurrency(cls) -> int:
        return _AT_ONCE

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        _manifest(config)  # A mistake then fails the task once, and not each of its samples.

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        manifest = _manifest(config)
        client = AsyncClient(manifest["metadata"].get("namespace"))
        try:
            sandbox = await client.sandboxes.submit(manifest)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await client.close()
            raise
        cls._live.add(environment := cls(client, sandbox, config))
        _note_in_log(sandbox)
        return {"default": environment}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._end(is_kept=False)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        for environment in [each for each in cls._live if each._config == config]:
            await environment._end(is_kept=not cleanup)

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        async with AsyncClient() as client:
            for sandbox in await client.sandboxes.list(f"{_LABEL}={_CREATOR}"):
                if id in (None, sandbox.name):
                    await sandbox.delete()
                    print(f"Deleted {sandbox.name}.")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,  # noqa: ASYNC109
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        try:
            with self._as(user):
                result = await self.sandbox.commands.run(
                    cmd, stdin=input, cwd=cwd, env=env, timeout=timeout, text=False
                )
        except CommandTimeout as error:
            output = _end_of(error.result.stdout + error.result.stderr)
            raise SandboxTimeoutError(str(error), output, reason="command") from error
        except InputRefused as error:
            if error.errno == errno.EACCES:
                raise PermissionError(str(error)) from error
            # The model can correct that, whereas an exception would fail its sample.
            return ExecResult(False, exit_code_of(error) or NOT_ALLOWED, "", str(error))
        return ExecResult(result.exit_code == 0, result.exit_code, _end_of(result.stdout), _end_of(result.stderr))

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        with self._as(user), as_os_errors(file):
            await self.sandbox.files.write(file, contents, force=False)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with self._as(user), as_os_errors(file):
            content = await self.sandbox.files.read(file, text=False, max_bytes=limit + 1)
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        with self._as(user):
            command = f"witnessbox shell -n {self.sandbox.namespace} {self.sandbox.name}"
            return SandboxConnection(type="witnessbox", command=command)

    @contextmanager
    def _as(self, user: str | None) -> Iterator[None]:
        plan = self.sandbox.status.plan
        if user not in (None, "sandbox", plan and str(plan.uid)):
            raise SandboxUserUnsupportedError(f"A sandbox has only the user sandbox, and not {user}. Leave it out.")
        try:
            yield
        except SandboxEnded as error:
            raise SandboxUnavailableError(str(error)) from error

    async def _end(self, *, is_kept: bool) -> None:
        self._live.discard(self)
        with anyio.CancelScope(shield=True):
            try:
                if is_kept:
                    print(f"Kept until its ttl: {(await self.connection()).command}")
                else:
                    await self.sandbox.delete()
            except WitnessboxError as error:
                log.warning("The Sandbox %s was not deleted, and ends at its ttl: %s", self.sandbox.name, error)
            finally:
                await self._client.close()


def _manifest(config: SandboxEnvironmentConfigType | None) -> dict[str, Any]:
    if not isinstance(config, str | None):
        raise InputRefused("The configuration of a witnessbox sandbox is the path of a file with a Sandbox's manifest.")
    given = read_manifest(config, "Sandbox") if config else _PLAIN
    metadata, spec = dict(given.get("metadata") or {}), given.get("spec") or {}
    if "upload" in (spec.get("workspace") or {}):
        raise InputRefused(f"{config}: nothing is uploaded for a sample. Use its `files`, or another workspace source.")
    metadata["generateName"] = f"{metadata.pop('name', _CREATOR)}-"
    metadata["labels"] = {**(metadata.get("labels") or {}), _LABEL: _CREATOR}
    return {**given, "metadata": metadata, "spec": spec}


def _note_in_log(sandbox: AsyncSandbox) -> None:
    """Puts the record's name, and what the model could reach, beside the sample's score."""
    status = sandbox.status
    facts = status.model_dump(mode="json", by_alias=True, include=_FACTS, exclude_none=True)
    facts.update(namespace=sandbox.namespace, sandbox=sandbox.name, record=status.audit and status.audit.record)
    store().set("witnessbox", facts)
    transcript().info(facts, source="witnessbox")


def _end_of(output: bytes) -> str:
    return output[-SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE :].decode(errors="replace")
