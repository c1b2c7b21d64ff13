"""Freezes, reads, approves and applies a sandbox's changes."""

import asyncio
import base64
import os
import re
import secrets
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from witnessbox.api import names
from witnessbox.api.change import Answer, ApprovalPhase
from witnessbox.api.change_approval import ChangeApproval
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.changes import commit_message, patch
from witnessbox.changes.paths import objection
from witnessbox.client.errors import (
    ApprovalRefused,
    ClusterError,
    InputRefused,
    NotFound,
    SandboxViolation,
    error_for,
    failures_raised,
    parse,
    translated,
)
from witnessbox.client.transport.follow import Follower
from witnessbox.client.transport.resource_handle import ResourceHandle, request_stays
from witnessbox.kube.api import Manifest
from witnessbox.kube.kinds import CONFIG_MAPS, ours

_APPROVALS = ours(ChangeApproval.plural)
_NO_PLAN = "0" * 64


@dataclass(frozen=True)
class ChangedFile:
    path: str
    action: Literal["create", "modify", "delete"]
    added: int
    removed: int
    is_binary: bool
    objection: str | None
    """Why this file can never be applied, or None if it can."""


@dataclass(frozen=True)
class Change:
    """A sandbox's edits, frozen into a patch. It is false if there are no edits."""

    digest: str
    """SHA-256 of `patch`."""
    files: list[ChangedFile]
    patch: bytes = field(repr=False)
    message: str = ""
    """The author's commit message, which stands at the top of `patch`."""

    def __bool__(self) -> bool:
        return bool(self.files)


@dataclass(frozen=True)
class Approval:
    name: str
    digest: str
    is_applied: bool
    """False for an uploaded folder, where the change is written only when you call `apply`."""
    commit: str | None
    message: str


async def freeze(sandbox: ResourceHandle[Sandbox], message: str | None) -> Change:
    has_requester = sandbox.resource.metadata.annotations.get(names.REQUESTER_ANNOTATION)
    author = {} if has_requester else {names.REQUESTER_ANNOTATION: (await sandbox.connection.caller())[0]}
    await _request(sandbox, names.FREEZE_ANNOTATION, {**author, **await _message_annotation(sandbox, message)})
    return await read(sandbox, None)


async def reset(sandbox: ResourceHandle[Sandbox], keep_ignored: bool) -> None:
    await _request(sandbox, names.RESET_ANNOTATION, {}, prefix=names.KEEP_IGNORED_PREFIX if keep_ignored else "")


async def read(sandbox: ResourceHandle[Sandbox], digest: str | None) -> Change:
    """Reads a frozen change, by default the latest. Tenants can edit its ConfigMap, so its digest is checked."""
    api, status = sandbox.connection.api, sandbox.resource.status
    if digest is None and status.change is None:
        return Change(patch.digest_of(b""), [], b"")
    digest = status.change.digest if digest is None and status.change else plain_digest(digest or "")
    store_name = status.patch_store(digest)
    with translated(api.server):
        store = await api.find(CONFIG_MAPS.path(sandbox.connection.namespace, store_name))
    if store is None:
        latest = f"The frozen one is {status.change.digest}." if status.change else "None is frozen."
        reason = Reason.DIGEST_MISMATCH if status.change else Reason.NOTHING_STAGED
        raise NotFound(f"{sandbox.name} holds no change {digest}. {latest} Its author runs `witnessbox diff`.", reason)
    is_large = names.PATCH_NOTE_KEY in store.get("data", {})
    with failures_raised():
        packed = store.get("binaryData", {}).get(names.PATCH_KEY, "")
        text = await _from_the_store(sandbox, digest) if is_large else patch.unpack(base64.b64decode(packed))
        if patch.digest_of(text) != digest:
            raise InputRefused(
                f"The stored patch does not match {digest}, so someone has replaced it. Do not approve it. "
                f"Have its author delete the ConfigMap {store_name}, and run `witnessbox diff` again.",
                Reason.INVALID_CHANGE,
            )
        files = [
            ChangedFile(each.path, each.action, each.added, each.removed, each.is_binary, objection(each))
            for each in await asyncio.to_thread(patch.parse, text)
        ]
    return Change(digest, files, text, patch.message_of(text))


async def approve(sandbox: ResourceHandle[Sandbox], digest: str, seconds: float) -> Approval:
    api, path = sandbox.connection.api, _APPROVALS.path(sandbox.connection.namespace)
    await sandbox.refresh()
    sandbox.raise_if_node_is_down()  # Or the approval would be used up for a change that nothing can apply.
    manifest = await _approval_for(sandbox, digest := plain_digest(digest), seconds)
    with translated(api.server):
        created = await api.create(path, manifest)
    name = created["metadata"]["name"]
    follower = Follower(sandbox.connection, path, created, lambda: 0, sandbox.resource.status.gateway)
    with request_stays(f"The approval {name}"):
        async with aclosing(follower.versions(created["metadata"]["resourceVersion"])) as versions:
            async for version in versions:
                if (approval := parse(ChangeApproval, version)).status.ended:
                    return _outcome(approval)
    raise ClusterError(f"The approval {name} was deleted before it ended. `witnessbox audit show` says what was done.")


async def apply(
    sandbox: ResourceHandle[Sandbox], folder: str, digest: str | None, *, only_check: bool = False
) -> Change:
    """Write an approved change into a folder of this machine. With `only_check`, see whether a frozen one would fit."""
    from witnessbox.changes import transaction  # Imported here, as it is the only part that needs POSIX.

    if not await asyncio.to_thread(os.path.isdir, folder):
        raise NotFound(f"{folder!r} is not a folder of this machine. Name the one that was uploaded.")
    await sandbox.refresh()
    approved = [each.digest for each in sandbox.resource.status.approvals or () if each.phase.is_success]
    digest = approved[-1] if digest is None and approved else digest
    if digest is None or not (only_check or plain_digest(digest) in approved):
        message = f"{sandbox.name} has no such approved change. A second party runs `witnessbox approve` first."
        raise InputRefused(message, "NotApproved")
    change = await read(sandbox, digest)
    try:
        with failures_raised():
            await asyncio.to_thread(
                transaction.check if only_check else transaction.apply, folder, patch.parse(change.patch)
            )
    except SandboxViolation as violation:
        raise ApprovalRefused(str(violation), violation.reason) from None
    return change


async def _from_the_store(sandbox: ResourceHandle[Sandbox], digest: str) -> bytes:
    from witnessbox.client.store.reader import expected_space
    from witnessbox.policy.store import layout

    reader = await expected_space(sandbox.connection)
    text = b"".join([piece async for piece in reader.stream(layout.patch_stream(sandbox.uid, digest), 0)])
    if patch.digest_of(text) != digest:
        message = f"The store no longer has all of the change {digest}. Its author runs `witnessbox diff` again."
        raise ClusterError(message, Reason.NOT_STORED)
    return text


async def _message_annotation(sandbox: ResourceHandle[Sandbox], message: str | None) -> dict[str, str | None]:
    """Without a message, that of the frozen change stays. One whose change was applied or discarded is removed."""
    if message is not None:
        with failures_raised():
            return {names.MESSAGE_ANNOTATION: commit_message.normalised(message) or None}
    await sandbox.refresh()
    return {} if sandbox.resource.status.change else {names.MESSAGE_ANNOTATION: None}


async def _request(
    sandbox: ResourceHandle[Sandbox], annotation: str, more: Mapping[str, str | None], prefix: str = ""
) -> None:
    """Asks for a freeze or a reset by setting an annotation, and waits for the operator's answer in status."""

    def answer(resource: Sandbox) -> Answer | None:
        """The answer to the latest request. If another client asked after us, that answer serves us too."""
        last = resource.status.last_freeze if annotation == names.FREEZE_ANNOTATION else resource.status.last_reset
        latest = resource.metadata.annotations.get(annotation, "")[: names.MAX_REQUEST_LENGTH]
        return last if last and last.request == latest else None

    await sandbox.patch({"metadata": {"annotations": {annotation: prefix + secrets.token_hex(8), **more}}})
    with request_stays("The request"):
        answered = answer(await sandbox.until(answer, is_request=True))
    if answered and answered.reason:
        raise error_for(answered.message or "", answered.reason)


async def _approval_for(sandbox: ResourceHandle[Sandbox], digest: str, seconds: float) -> Manifest:
    """Builds a ChangeApproval. It checks nothing, because the operator decides and gives the reason for a refusal."""
    status, (user, groups) = sandbox.resource.status, await sandbox.connection.caller()
    listed = (status.plan.sandbox_class if status.plan else {}).get("approvers", {}).get("groups", ())
    owner = {"apiVersion": names.API_VERSION, "kind": Sandbox.kind, "name": sandbox.name, "uid": sandbox.uid}
    return {
        "apiVersion": names.API_VERSION,
        "kind": ChangeApproval.kind,
        "metadata": {"generateName": f"{sandbox.name[:50].rstrip('.')}-", "ownerReferences": [owner]},
        "spec": {
            "sandboxName": sandbox.name,
            "sandboxUID": sandbox.uid,
            "planDigest": status.plan_digest or _NO_PLAN,
            "changeDigest": digest,
            "actions": status.change.actions if status.change else ["modify"],
            "approver": user,
            "approverGroups": [group for group in groups if group in listed],
            "expiresAt": (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ"),
        },
    }


def _outcome(approval: ChangeApproval) -> Approval:
    status, name = approval.status, approval.metadata.name
    condition = (status.conditions or [])[0]
    if status.phase is None or not status.phase.is_success:
        raise (ApprovalRefused if status.phase is ApprovalPhase.REFUSED else ClusterError)(
            condition.message, condition.reason
        )
    return Approval(
        name, approval.spec.change_digest, status.phase is ApprovalPhase.APPLIED, status.commit, condition.message
    )


def plain_digest(text: str) -> str:
    digest = text.strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise InputRefused(f"{text!r:.100} is not a change's digest. Give all 64 digits that `witnessbox diff` prints.")
    return digest
