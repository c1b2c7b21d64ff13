"""`witnessbox diff`, `approve`, `apply` and `reset`."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path

from pydantic.alias_generators import to_camel

from witnessbox import AsyncSandbox, Change, ClusterError, InputRefused, NotFound, SandboxEnded
from witnessbox.cli.actions.cluster import client_of, connected
from witnessbox.cli.exit_codes import ExitCode
from witnessbox.cli.options import KubeTarget
from witnessbox.cli.output.console import print_json, say
from witnessbox.cli.output.patch import print_patch


async def diff(target: KubeTarget, name: str | None, digest: str | None, shape: str | None, message: str | None) -> int:
    async with _find_sandbox(target, name, digest) as sandbox:
        change = await (
            _freeze_or_read(sandbox) if digest is None and message is None else sandbox.diff(digest, message=message)
        )
    if shape == "json":
        files = [{to_camel(key): value for key, value in asdict(each).items()} for each in change.files]
        print_json(
            {
                "sandbox": sandbox.name,
                "digest": change.digest if change else None,
                "message": change.message or None,
                "files": files,
            }
        )
    elif shape == "digest" and change:
        print(change.digest)
    elif shape == "patch" and not sys.stdout.isatty():
        sys.stdout.buffer.write(change.patch)
    elif change:
        print_patch(change.patch)
    sys.stdout.flush()
    _print_summary(sandbox, change)
    return ExitCode.OK


async def approve(target: KubeTarget, name: str | None, digest: str, folder: Path | None, expires_in: str) -> int:
    async with _find_sandbox(target, name, digest) as sandbox:
        if folder:
            if "upload" not in sandbox.manifest["spec"].get("workspace", {}):
                raise InputRefused(f"--to is for an uploaded folder, and {sandbox.name} has another source. Drop it.")
            # An approval can be used only once, so first check that the change still fits the folder.
            await sandbox.apply(folder, digest, dry_run=True)
        sandbox_class = sandbox.status.plan.sandbox_class if sandbox.status.plan else {}
        if required := sandbox_class.get("approvers", {}).get("requiredChecks"):
            say(f"The change is pushed only after it has passed: {', '.join(required)}.")
        approval = await sandbox.approve(digest, expires_in=expires_in)
        if folder:
            await sandbox.apply(folder, digest)
    outcome = f"The change was written to {folder}." if folder else approval.message
    print(f"Approved as {approval.name}. {outcome}")
    return ExitCode.OK


async def apply(target: KubeTarget, name: str, folder: Path, digest: str | None) -> int:
    async with connected(target, name) as sandbox:
        change = await sandbox.apply(folder, digest)
    print(f"{folder} has the change {change.digest}.")
    return ExitCode.OK


async def reset(target: KubeTarget, name: str, keep_ignored: bool) -> int:
    async with connected(target, name) as sandbox:
        await sandbox.reset(keep_ignored=keep_ignored)
    kept = ", apart from ignored files" if keep_ignored else ""
    print(f"The writable folders of {sandbox.name} are as its source had them{kept}.")
    return ExitCode.OK


@asynccontextmanager
async def _find_sandbox(target: KubeTarget, name: str | None, digest: str | None) -> AsyncIterator[AsyncSandbox]:
    if name is not None:
        async with connected(target, name) as sandbox:
            yield sandbox
        return
    if digest is None:
        raise InputRefused("Name a Sandbox, or give the --digest of a frozen change.")
    async with client_of(target) as client:
        yield await client.sandboxes.connect_by_change(digest)


async def _freeze_or_read(sandbox: AsyncSandbox) -> Change:
    """Freezes the edits. If the sandbox has no pod or the caller may only read it, reads the last frozen change."""
    try:
        return await sandbox.diff()
    except ClusterError as error:
        frozen = sandbox.status.change
        causes = {"Forbidden": "you may only read it", "Suspended": "it is suspended"}
        if (why := "it has ended" if isinstance(error, SandboxEnded) else causes.get(error.reason)) is None:
            raise
        if frozen is None:
            message = f"No change is frozen in {sandbox.name}, and you cannot freeze one, as {why}."
            ways_out = {"Forbidden": " Its author runs `witnessbox diff`.", "Suspended": " Resume it first."}
            way_out = ways_out.get(error.reason, "")
            raise NotFound(message + way_out, "NothingStaged") from None
        say(f"This is the change that was frozen at {frozen.frozen_at:%Y-%m-%dT%H:%M:%SZ}, as {why}.")
        return await sandbox.diff(frozen.digest)


def _print_summary(sandbox: AsyncSandbox, change: Change) -> None:
    if not change:
        return say("Nothing is staged.")
    files = change.files
    added, removed = sum(each.added for each in files), sum(each.removed for each in files)
    say(f"{len(files):,} file{'s' * (len(files) != 1)}, +{added:,} -{removed:,}.")
    if binary := [each.path for each in files if each.is_binary and each.action != "delete"]:
        say(
            f"WARNING  Binary, so not shown: {', '.join(map(ascii, binary))}. Inspect them with -o patch and git apply."
        )
    for objection in (objections := [each.objection for each in files if each.objection]):
        say(f"WARNING  It cannot be approved: {objection}")
    status = sandbox.status
    if earlier := [each for each in status.approvals or () if each.digest == change.digest and each.phase.is_success]:
        say(f"{earlier[0].approver} has approved this change, and it cannot be approved twice.")
    elif not _source_accepts_changes(sandbox):
        say("Only a claim, an upload and git with pushBranch take a change. Save this one with -o patch.")
    elif not (objections or status.ended):
        say(f"To approve: witnessbox approve {sandbox.name} --digest {change.digest}")
    return None


def _source_accepts_changes(sandbox: AsyncSandbox) -> bool:
    workspace = sandbox.manifest["spec"].get("workspace", {})
    return "pushBranch" in workspace["git"] if "git" in workspace else not {"files", "configMap"} & workspace.keys()
