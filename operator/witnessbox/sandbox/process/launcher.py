"""The only way to start user code, whether it is a witness, a setup step or a client's command."""

import errno
import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from witnessbox.sandbox.environment import base_environment, given_environment, image_path
from witnessbox.sandbox.linux import landlock
from witnessbox.sandbox.process import executables
from witnessbox.sandbox.process.allowlist import Allowlist
from witnessbox.sandbox.process.child import ChildProcess, OutputSink
from witnessbox.sandbox.process.masking import Secrets
from witnessbox.sandbox.process.run_control import RunControl
from witnessbox.sandbox.process.spawner import ProcessSpec, Spawner
from witnessbox.sandbox.trust import trust
from witnessbox.sandbox.writable_folders import WritableFolders
from witnessbox.wire.messages.commands import Window
from witnessbox.wire.messages.core import Action, Cause, Failed
from witnessbox.wire.messages.job import Start
from witnessbox.wire.messages.proof import Confine
from witnessbox.wire.shared.event_buffer import EventBuffer
from witnessbox.wire.shared.pod_layout import HOME, SCRATCH
from witnessbox.wire.shared.root_hints import NEVER_ROOT, ROOT_PROGRAMS


@dataclass
class Command:
    """A request to run user code. It has not been checked yet."""

    kind: str  # Becomes the reason of the audit event.
    argv: Sequence[str]
    line: str = ""  # A command line, which is used if argv is empty.
    # The subject of the audit event. The default is the program without its arguments, which may hold secrets.
    name: str | None = None
    workdir: str = "."
    default_env: Mapping[str, str] = field(default_factory=dict)  # The resource's env overrides these.
    override_env: Mapping[str, str] = field(default_factory=dict)  # These override the resource's env.
    terminal: Window | None = None
    merges_stderr: bool = False
    is_lasting: bool = False  # It and its descendants outlast the end of a step.
    is_script: bool = False  # Its arguments name a temporary file, so they say nothing of what runs.


class Launcher:
    """Checks commands against the sandbox's rules, records them in the audit, and starts them."""

    def __init__(
        self,
        job: Start,
        limits: Confine,
        spawner: Spawner,
        events: EventBuffer,
        control: RunControl,
        has_landlock: bool,
    ) -> None:
        self.job = job
        self.limits = limits
        self.spawner = spawner
        self.events = events
        self.control = control
        self._has_landlock = has_landlock
        self.folders = WritableFolders.of(limits)
        self._given_env = given_environment(job)
        self._home = self._given_env.get("HOME") or HOME
        self._base_env = base_environment(job, limits.address, self._home)
        self._trusted_ca = ""
        self.secrets = Secrets(self._given_env.get(name, "") for name in job.secret_names)

    async def start(self, command: Command, sink: OutputSink) -> ChildProcess:
        """Start the command and send its output to `sink`. Raise Failed if it is denied or cannot start."""
        self.control.raise_if_halted()
        try:
            return await self.spawner.spawn(self._prepare(command), self.limits, sink)
        except TimeoutError as error:
            raise Failed(Cause.CANNOT_START, "Another process of the sandbox stopped it as it started.") from error
        except (OSError, ValueError) as error:
            problem = f"It could not be started: {error!r:.200}."
            raise Failed(Cause.CANNOT_START, problem, getattr(error, "errno", errno.EINVAL)) from error

    def absolute(self, path: str) -> str:
        """Return where a user's path leads. It may start in the working directory, or with `~` in HOME."""
        first, _, rest = path.partition("/")
        return os.path.join(self.job.workdir, f"{self._home}/{rest}" if first == "~" else path)

    def env_and_cwd(self, command: Command) -> tuple[dict[str, str], str]:
        """Return the environment and the working directory that the command would get."""
        env = {**self._base_env, **self._own_env(command)}
        return env, os.path.normpath(self.absolute(command.workdir))

    def _own_env(self, command: Command) -> dict[str, str]:
        """Return the variables that the user has set, for this command or for the whole resource."""
        return {**command.default_env, **self._given_env, **command.override_env}

    def _prepare(self, command: Command) -> ProcessSpec:
        """Check that the command may run, record the decision in the audit, and return what to execute."""
        self._trust_proxy_ca()
        env, cwd = self.env_and_cwd(command)
        folders = env["PATH"].split(":")
        argv = command.argv or executables.split_line(command.line, folders, cwd)
        path, subject, allowed = executables.find(argv[0], folders, cwd), command.name or argv[0], None
        if self.control.allowed_commands is not None:
            allowlist = Allowlist(self.control.allowed_commands, image_path(), self.job.workdir, self.folders.all)
            try:
                path = allowlist.admit(argv, path, self._own_env(command))
            except Failed:
                self._record(Action.DENIED, Cause.COMMAND_DENIED, subject, command)
                raise
            allowed = allowlist.executables()
        try:
            os.stat(f"{cwd}/.")  # Fails just as chdir would.
        except OSError as error:
            problem = f"Its workdir {cwd!r:.100} is not a folder that it can enter."
            if isinstance(error, PermissionError):
                problem += " A sandbox is never root, so the image must make it readable by all."
            raise Failed(Cause.CANNOT_START, problem, error.errno) from None
        if path is None:
            problem = f"There is no program {argv[0]!r:.100}. Check its name, or use an image that has it."
            if argv[0] in ROOT_PROGRAMS:
                problem = f"There is no program {argv[0]!r}, and it would not work. {NEVER_ROOT}"
            raise Failed(Cause.CANNOT_START, problem, errno.ENOENT)
        # Record the command before it starts, so that the audit can never miss one.
        self._record(Action.EXECUTED, command.kind, subject, command)
        restrict = partial(landlock.restrict, self.folders.all, allowed)
        spec = ProcessSpec(path, argv, env, cwd, restrict if self._has_landlock else None, command.terminal)
        spec.merges_stderr, spec.is_lasting = command.merges_stderr, command.is_lasting
        return spec

    def _trust_proxy_ca(self) -> None:
        """An edit to a live Sandbox's rules can bring the CA, so each command checks for a new one."""
        if (certificate := self.control.proxy_ca) and certificate != self._trusted_ca:
            with suppress(
                OSError
            ):  # On a full disk the command must still start, as it may be the one that makes room.
                self._base_env |= trust(f"{self.job.proxy.ca_bundle}\n{certificate}", SCRATCH, with_java=True)
                self._trusted_ca = certificate

    def _record(self, action: Action, reason: str, subject: str, command: Command) -> None:
        if command.is_script:
            self.events.add(action, reason, subject=subject)
            return
        line = shlex.join(command.argv) if command.argv else command.line
        masked, shown = self.secrets.masked, None
        if self.job.records_command_lines:
            # Each argument first, because quoting changes a value that holds a quote.
            shown = masked(shlex.join(map(masked, command.argv)) if command.argv else line)
        self.events.add_command(action, reason, masked(subject), line, shown)
