"""Whether a ChangeApproval is consumed, and what became of it. The Sandbox's status is the ledger."""

from datetime import datetime
from fnmatch import fnmatchcase

from witnessbox.api import names
from witnessbox.api.change import ApprovalPhase, ConsumedApproval
from witnessbox.api.change_approval import ChangeApproval, ChangeApprovalSpec
from witnessbox.api.reasons import Outlook, Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import Approvers, SandboxClassSpec
from witnessbox.api.status import ConditionType, Phase
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle.conditions import kstatus

MAX_CONSUMED = 256
MAX_REQUIRED_RUNS = 512  # Status and the record list each, and must fit into etcd.
ON_ITS_WAY = "The change is on its way to the source."
_MAX_MESSAGE_LENGTH = 500
INTERRUPTED = TerminalError(
    Reason.APPLY_INTERRUPTED,
    "The sandbox ended before it said whether the change was applied. Look at the source. A claim that was left in "
    "between is rolled back by the next Sandbox with writablePaths on it.",
)


def consume(approval: ChangeApproval, sandbox: Sandbox | None, now: datetime) -> ConsumedApproval:
    """Adds the approval to the Sandbox's status, or raises the first refusal that needs no look at the source."""
    spec, sandbox = approval.spec, _live_sandbox(approval.spec, sandbox)
    status, again = sandbox.status, "Review `witnessbox diff` again, and approve the digest that it prints."
    _check_approver(spec, sandbox)
    if now >= spec.expires_at:
        raise TerminalError(Reason.EXPIRED, f"The approval expired at {spec.expires_at.isoformat()}. Approve again.")
    for earlier in status.approvals or ():
        if earlier.digest == spec.change_digest and earlier.phase not in (ApprovalPhase.REFUSED, ApprovalPhase.FAILED):
            raise TerminalError(
                Reason.ALREADY_CONSUMED, f"The approval {earlier.name} was used for this change already."
            )
    if spec.plan_digest != status.plan_digest:
        raise TerminalError(
            Reason.PLAN_MISMATCH, f"The sandbox's plan, egress or commands are not the approved ones. {again}"
        )
    if status.change is None:
        raise TerminalError(
            Reason.NOTHING_STAGED, "The sandbox has no frozen change. Its author runs `witnessbox diff`."
        )
    if spec.change_digest != status.change.digest:
        raise TerminalError(
            Reason.DIGEST_MISMATCH, f"The frozen change is {status.change.digest}, not this one. {again}"
        )
    if set(spec.actions) != set(status.change.actions):
        message = f"The change would {' and '.join(status.change.actions)} files. List exactly that in spec.actions."
        raise TerminalError(Reason.ACTION_SET_MISMATCH, message)
    entry = ConsumedApproval(
        name=approval.metadata.name,
        uid=approval.metadata.uid,
        approver=spec.approver,
        digest=spec.change_digest,
        config_map=status.change.config_map,
        phase=ApprovalPhase.APPLYING,
        reason=Reason.APPLYING,
        message=ON_ITS_WAY,
        base_commit=head_of(sandbox),
    )
    if required := approvers_of(sandbox).required_checks:
        entry.reason, entry.message = Reason.CHECKING, f"The change must first pass: {', '.join(required)}."
    status.approvals = [*(status.approvals or ()), entry]
    return entry


def entry_of(approval: ChangeApproval, sandbox: Sandbox | None) -> ConsumedApproval | None:
    entries = (sandbox and sandbox.status.approvals) or ()
    return next((entry for entry in entries if entry.uid == approval.metadata.uid), None)


def applying(sandbox: Sandbox) -> ConsumedApproval | None:
    """The approval whose change may now be written to the source."""
    entry = unfinished(sandbox)
    return entry if entry and entry.reason == Reason.APPLYING else None


def checking(sandbox: Sandbox) -> ConsumedApproval | None:
    """The approval that waits for its required checks."""
    entry = unfinished(sandbox)
    return entry if entry and entry.reason == Reason.CHECKING else None


def interrupt(sandbox: Sandbox) -> None:
    """Ends the unfinished approval of a sandbox that has ended."""
    if entry := checking(sandbox):
        message = "The sandbox ended before the required checks did, and only its pod can push. Give it a longer ttl."
        fail(entry, TerminalError(Reason.SANDBOX_NOT_READY, message))
    elif entry := unfinished(sandbox):
        fail(entry, INTERRUPTED)


def approvers_of(sandbox: Sandbox) -> Approvers:
    frozen = sandbox.status.plan.sandbox_class if sandbox.status.plan else {}
    return SandboxClassSpec.model_validate(frozen).approvers or Approvers()


def succeed(sandbox: Sandbox, entry: ConsumedApproval, commit: str | None, *, is_upload: bool) -> None:
    sandbox.status.change, entry.commit = None, commit
    if is_upload:
        entry.phase, entry.reason = ApprovalPhase.APPROVED, Reason.APPROVED
        entry.message = f"Run `witnessbox apply {sandbox.metadata.name} DIR` where the uploaded folder is."
    else:
        entry.phase, entry.reason = ApprovalPhase.APPLIED, Reason.APPLIED
        entry.message = f"The change was pushed as {commit}." if commit else "The change was written to the claim."


def fail(entry: ConsumedApproval, error: TerminalError) -> None:
    entry.phase, entry.reason, entry.message = phase_of(error), error.reason, error.message[:_MAX_MESSAGE_LENGTH]


def phase_of(error: TerminalError) -> ApprovalPhase:
    is_refusal = error.reason.outlook is Outlook.REFUSED or error.reason is Reason.EXPIRED
    return ApprovalPhase.REFUSED if is_refusal else ApprovalPhase.FAILED


def report(
    approval: ChangeApproval, phase: ApprovalPhase, reason: str, message: str, now: datetime, commit: str | None = None
) -> None:
    status, generation = approval.status, approval.metadata.generation
    not_ready = ConditionType.RECONCILING if phase is ApprovalPhase.APPLYING else ConditionType.STALLED
    state = ConditionType.READY if phase.is_success else not_ready
    status.phase, status.commit, status.observed_generation = phase, commit, generation
    status.conditions = kstatus(status.conditions, state, reason, message, generation, now)


def unfinished(sandbox: Sandbox) -> ConsumedApproval | None:
    return next((entry for entry in sandbox.status.approvals or () if entry.phase is ApprovalPhase.APPLYING), None)


def head_of(sandbox: Sandbox) -> str | None:
    """The commit that the next change is made on: the last one that was pushed, or else the one that was cloned."""
    pushed = [entry.commit for entry in sandbox.status.approvals or () if entry.commit]
    cloned = sandbox.status.workspace.commit if sandbox.status.workspace else None
    return pushed[-1] if pushed else cloned


def _live_sandbox(spec: ChangeApprovalSpec, sandbox: Sandbox | None) -> Sandbox:
    name, way_out = spec.sandbox_name, "Its frozen patch can still be saved with `witnessbox diff -o patch`."
    if sandbox is None:
        raise TerminalError(
            Reason.SANDBOX_NOT_FOUND, f"There is no Sandbox {name} here. Check the name and the namespace."
        )
    if sandbox.metadata.uid != spec.sandbox_uid:
        raise TerminalError(
            Reason.SANDBOX_REPLACED, f"{name} is another Sandbox than the approved one. Review it anew."
        )
    if sandbox.status.phase is not Phase.RUNNING or sandbox.metadata.deletion_timestamp:
        raise TerminalError(
            Reason.SANDBOX_NOT_READY, f"{name} is not running, and only its pod can apply a change. {way_out}"
        )
    if len(sandbox.status.approvals or ()) >= MAX_CONSUMED:
        raise TerminalError(Reason.SANDBOX_NOT_READY, f"{name} has consumed its {MAX_CONSUMED} approvals. {way_out}")
    if sum(len(entry.checks or ()) for entry in sandbox.status.approvals or ()) >= MAX_REQUIRED_RUNS:
        raise TerminalError(Reason.SANDBOX_NOT_READY, f"{name} has had its {MAX_REQUIRED_RUNS} checks. {way_out}")
    return sandbox


def _check_approver(spec: ChangeApprovalSpec, sandbox: Sandbox) -> None:
    approvers = approvers_of(sandbox)
    if spec.approver == sandbox.metadata.annotations.get(names.REQUESTER_ANNOTATION) and not approvers.allow_requester:
        raise TerminalError(
            Reason.APPROVER_NOT_ALLOWED,
            f"{spec.approver} requested this sandbox, and a change needs a second party. Ask someone else, or use a "
            "class with approvers.allowRequester.",
        )
    is_user = any(fnmatchcase(spec.approver, pattern) for pattern in approvers.users or ())
    is_member = set(spec.approver_groups or ()) & set(approvers.groups or ())
    if not (is_user or is_member or (approvers.users is None and approvers.groups is None)):
        listed = ", ".join([*(approvers.users or ()), *(f"the group {group}" for group in approvers.groups or ())])
        message = f"{spec.approver} is not among the class's approvers ({listed or 'nobody'}). Ask one of them."
        raise TerminalError(Reason.APPROVER_NOT_ALLOWED, message)
