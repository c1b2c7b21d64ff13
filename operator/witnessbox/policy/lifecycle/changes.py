"""What a Sandbox's sidecar must do next with the staged edits, and how its answer changes status."""

from dataclasses import dataclass, field
from datetime import datetime

from witnessbox.api import names
from witnessbox.api.change import Answer, ConsumedApproval, FrozenChange
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import approvals
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.pod_name import pod_name
from witnessbox.wire.messages.core import Message
from witnessbox.wire.messages.workspace import Applied, Apply, Freeze, Frozen, Reset


@dataclass(frozen=True)
class ChangeRequest:
    """Two are equal if they ask the same, so an answer can be matched with a later reading of the Sandbox."""

    message: Apply | Reset | Freeze
    sandbox: Sandbox = field(compare=False)
    annotation: str = ""  # The value that asked for a reset or a freeze.
    refusal: TerminalError | None = field(default=None, compare=False)  # If set, the sidecar need not be asked.


def next_request(sandbox: Sandbox, plan: Plan) -> ChangeRequest | None:
    status = sandbox.status
    if entry := approvals.applying(sandbox):
        return ChangeRequest(_apply(sandbox, entry), sandbox)
    # An applied change moves the baseline, so the sidecar must not repeat an answer from before it.
    baseline = len(status.approvals or ())
    refusal = _nothing_staged(plan) or _being_checked(sandbox)
    if value := _unanswered(sandbox, names.RESET_ANNOTATION, status.last_reset):
        reset = Reset(f"{value}/{baseline}", keep_ignored=value.startswith(names.KEEP_IGNORED_PREFIX))
        return ChangeRequest(reset, sandbox, value, refusal)
    if value := _unanswered(sandbox, names.FREEZE_ANNOTATION, status.last_freeze):
        message = sandbox.metadata.annotations.get(names.MESSAGE_ANNOTATION, "")
        freeze = Freeze(
            f"{value}/{baseline}", status.change.digest if status.change else "", message, may_be_large=True
        )
        return ChangeRequest(freeze, sandbox, value, refusal or _no_author(sandbox))
    return None


def settle(request: ChangeRequest, answer: Message | TerminalError, now: datetime) -> str | None:
    """Puts the answer into status. Returns the name of a patch's ConfigMap that is no longer needed, if any."""
    sandbox, status = request.sandbox, request.sandbox.status
    before = status.change
    answer = _being_checked(sandbox) or answer  # An approval may have come while the sidecar was at work.
    if entry := approvals.applying(sandbox):
        _settle_apply(sandbox, entry, answer)
    elif isinstance(answer, TerminalError):
        _answer(request, Answer(request=request.annotation, reason=answer.reason, message=answer.message))
    else:
        status.change = _frozen_change(sandbox, answer, now) if isinstance(answer, Frozen) and answer.counts else None
        _answer(request, Answer(request=request.annotation))
    return before.config_map if before and before.config_map not in map(status.patch_store, _kept(sandbox)) else None


def _kept(sandbox: Sandbox) -> set[str]:
    """Returns the digests of the patches that can still be read: the frozen one, and those that were approved."""
    status = sandbox.status
    approved = {entry.digest for entry in status.approvals or () if entry.phase.is_success}
    return approved | ({status.change.digest} if status.change else set())


def _settle_apply(sandbox: Sandbox, entry: ConsumedApproval, answer: Message | TerminalError) -> None:
    if isinstance(answer, TerminalError):
        approvals.fail(entry, answer)
        return
    assert isinstance(answer, Applied)
    assert sandbox.status.plan
    workspace = Plan.of(sandbox, sandbox.status.plan).workspace
    approvals.succeed(sandbox, entry, answer.commit, is_upload=bool(workspace and workspace.upload is not None))


def _answer(request: ChangeRequest, answer: Answer) -> None:
    if isinstance(request.message, Freeze):
        request.sandbox.status.last_freeze = answer
    else:
        request.sandbox.status.last_reset = answer


def _apply(sandbox: Sandbox, entry: ConsumedApproval) -> Apply:
    metadata = sandbox.metadata
    commit_message = (
        f"Apply a change from the sandbox {metadata.namespace}/{metadata.name}\n\n"
        f"Change-Digest: {entry.digest}\nPlan-Digest: {sandbox.status.plan_digest}\n"
        f"Approved-By: {' '.join(entry.approver.split())}\n"
        f"Witnessbox-Record: {pod_name(metadata.name, metadata.uid)}\n"
    )
    requester = metadata.annotations.get(names.REQUESTER_ANNOTATION, "")
    return Apply(entry.uid, entry.digest, commit_message, requester, entry.approver)


def has_unanswered(sandbox: Sandbox) -> bool:
    """Whether a freeze or a reset waits for its answer."""
    answers = {names.RESET_ANNOTATION: sandbox.status.last_reset, names.FREEZE_ANNOTATION: sandbox.status.last_freeze}
    return any(_unanswered(sandbox, *each) for each in answers.items())


def _unanswered(sandbox: Sandbox, annotation: str, last: Answer | None) -> str | None:
    value = sandbox.metadata.annotations.get(annotation, "")[: names.MAX_REQUEST_LENGTH]
    return value if value and not (last and last.request == value) else None


def _nothing_staged(plan: Plan) -> TerminalError | None:
    message = "The sandbox has no workspace.writablePaths or writableImagePaths, so nothing is staged."
    message += " Create one that has."
    return None if plan.staged_paths or plan.staged_image_copies else TerminalError(Reason.NOTHING_STAGED, message)


def _being_checked(sandbox: Sandbox) -> TerminalError | None:
    if entry := approvals.checking(sandbox):
        message = f"The change {entry.digest} is approved, and its required checks are running. Wait for their end."
        return TerminalError(Reason.CHANGE_IN_PROGRESS, message)
    return None


def _no_author(sandbox: Sandbox) -> TerminalError | None:
    message = f"A change needs an author. Put your user name in the annotation {names.REQUESTER_ANNOTATION}."
    has_author = sandbox.metadata.annotations.get(names.REQUESTER_ANNOTATION)
    return None if has_author else TerminalError(Reason.INVALID_SPEC, message)


def _frozen_change(sandbox: Sandbox, frozen: Frozen, now: datetime) -> FrozenChange:
    return FrozenChange.model_validate(
        {
            "digest": frozen.digest,
            "configMap": sandbox.status.new_patch_store(frozen.digest),
            "storedBytes": None if frozen.data else frozen.size,
            "actions": sorted(frozen.counts),
            "files": sum(frozen.counts.values()),
            "paths": frozen.paths,
            "frozenAt": now.replace(microsecond=0),
        }
    )
