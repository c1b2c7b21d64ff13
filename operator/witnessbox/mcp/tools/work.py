"""Tools about the work as a whole: its change, its snapshots, checks, and what was blocked. None approves a change."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from witnessbox import AsyncCheckRun, AuditEvent, InputRefused
from witnessbox.mcp.outputs import Outputs, Page, printable
from witnessbox.mcp.session import Session

_MOST_LISTED = 100


class Proposal(BaseModel):
    digest: str | None = Field(description="What a reviewer needs to read and approve it. Null if there is no edit.")
    files: int
    expires_at: datetime | None = Field(description="When the sandbox ends. It must be approved before then.")
    patch: Page


class Saved(BaseModel):
    snapshot: str


class Restored(BaseModel):
    sandbox: str
    note: str


class Checked(BaseModel):
    passed: bool
    summary: Page


class Refusal(BaseModel):
    reason: str
    what: str
    count: int


class Blocked(BaseModel):
    blocked: list[Refusal] = Field(description="The latest come last.")
    allowed_hosts: list[str]
    allowed_commands: list[str] | None = Field(description="Null if any command may run.")
    note: str = "You cannot change these limits. If the task needs more, tell the user."


@dataclass
class WorkTools:
    session: Session
    outputs: Outputs
    checks: Sequence[str]  # A check has its own egress and credentials, so the model may run only those it is given.

    async def diff(
        self, message: Annotated[str | None, Field(description="The commit message. Default: the last one.")] = None
    ) -> Proposal:
        """Show your edits to the workspace as a patch, and freeze that for a person to review.

        Nothing reaches the source until someone else approves the digest. A later diff replaces the frozen patch.
        """
        sandbox = await self.session.sandbox()
        change = await sandbox.diff(message=message)
        objections = [f"{each.path} {each.objection}." for each in change.files if each.objection]
        note = printable(" ".join(objections[:_MOST_LISTED])) if change else "There is no edit in a writable folder."
        patch = self.outputs.of_text(change.patch.decode(errors="replace"), note)
        digest = change.digest if change else None
        return Proposal(digest=digest, files=len(change.files), expires_at=sandbox.status.expires_at, patch=patch)

    async def snapshot(self) -> Saved:
        """Save the sandbox's files, apart from /tmp, so that you can restore them later in this session."""
        return Saved(snapshot=(await self.session.snapshot()).name)

    async def restore(
        self, snapshot: Annotated[str, Field(description="A name that snapshot has returned.")]
    ) -> Restored:
        """Go back to a snapshot. Later changes to files are lost, as are /tmp, running commands and a frozen patch."""
        sandbox = await self.session.restore(snapshot)
        return Restored(sandbox=sandbox.name, note="The files are back. Repeat any background command, and diff.")

    async def run_check(
        self,
        name: Annotated[str, Field(description="A WitnessCheck that an administrator has defined.")],
        ref: Annotated[str | None, Field(description="A branch or a full commit id. Default: the check's own.")] = None,
    ) -> Checked:
        """Run a named check in fresh pods, on a commit of its repository. It does not see edits that are not pushed."""
        if name not in self.checks:
            given = ", ".join(self.checks) or "none"
            raise InputRefused(f"The checks that you may run are: {given}. The user can add one with --check NAME.")
        check = await self.session.client.checks.run(name, ref=ref)
        try:
            passed = await check.wait()
        except asyncio.CancelledError:
            self.session.clean_up(check.delete())
            raise
        return Checked(passed=passed, summary=self.outputs.of_text(await check.summary() + _failures(check)))

    async def show_blocked(self) -> Blocked:
        """List the connections, commands and writes that the sandbox has refused, and what it allows.

        Use it when a download or a command fails for no clear reason. A refusal can take a few seconds to show.
        """
        sandbox, counts = await self.session.sandbox(), Counter[tuple[str, str]]()
        for event in await sandbox.events():
            if event.action in ("BLOCKED", "DENIED"):
                kind = event.reason, _subject_of(event)
                counts[kind] = counts.pop(kind, 0) + event.count
        status = await sandbox.refresh()
        hosts = [
            " ".join([*(each.methods or ()), f"{each.host}:{','.join(map(str, each.ports))}", *(each.paths or ())])
            for each in status.egress or ()
        ]
        refusals = [Refusal(reason=reason, what=what, count=count) for (reason, what), count in counts.items()]
        return Blocked(
            blocked=refusals[-_MOST_LISTED:],
            allowed_hosts=[*hosts, *(f"those of the credential {each}" for each in status.credentials or ())],
            allowed_commands=status.allowed_commands,
        )


def _subject_of(event: AuditEvent) -> str:
    destination = event.destination_host and f"{event.destination_host}:{event.destination_port}"
    return " ".join(filter(None, (event.method, destination, event.subject)))


def _failures(check: AsyncCheckRun) -> str:
    return "".join(
        f"\n\nOutput of {step.name}, in leg {leg}:\n{step.stdout or ''}{step.stderr or ''}"
        for leg, run in check.legs.items()
        for step in run.status.steps
        if step.verdict not in ("PASS", "SKIP", None)
    )
