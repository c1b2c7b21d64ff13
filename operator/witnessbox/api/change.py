"""What a Sandbox's status says about its staged edits."""

from typing import Annotated

from pydantic import StringConstraints

from witnessbox.api.base import Integer, Model
from witnessbox.api.check_leg import RequiredRun
from witnessbox.api.open_values import OpenEnum, known_values
from witnessbox.api.patterns import DIGEST
from witnessbox.api.times import Time

Digest = Annotated[str, StringConstraints(max_length=64, pattern=DIGEST)]
ChangeAction = Annotated[str, known_values("create", "modify", "delete")]


class ApprovalPhase(OpenEnum):
    APPLYING = "Applying"
    APPLIED = "Applied"
    APPROVED = "Approved"
    REFUSED = "Refused"
    FAILED = "Failed"

    @property
    def is_success(self) -> bool:
        return self in (ApprovalPhase.APPLIED, ApprovalPhase.APPROVED)


class FrozenChange(Model):
    digest: str
    """SHA-256 of the patch. The patch holds the paths, the modes, the ids of the old contents and the new contents."""
    config_map: str
    """The immutable ConfigMap that holds the patch, gzipped, or says that the store does. It goes with the Sandbox."""
    stored_bytes: Integer | None = None
    """The size of the patch, if that is too large for the ConfigMap and is in the store."""
    actions: list[ChangeAction]
    """What the patch does to files."""
    files: Integer
    """How many files the patch touches."""
    paths: list[str]
    """The paths of the first twenty of those files."""
    frozen_at: Time
    """When the change was frozen."""


class Answer(Model):
    request: str
    """The value of the annotation that this is the answer to."""
    reason: str | None = None
    """Why the request failed, as one word from the table of reasons. Unset if it succeeded."""
    message: str | None = None
    """Why the request failed, in a sentence."""


class ConsumedApproval(Model):
    name: str
    """The name of the ChangeApproval."""
    uid: str
    """The uid of the ChangeApproval."""
    approver: str
    """The user who approved."""
    digest: str
    """The digest of the change that was approved."""
    config_map: str | None = None
    """The ConfigMap of that change."""
    phase: ApprovalPhase
    """What became of the change, as in the ChangeApproval's status."""
    reason: str
    """Why it is in that phase, as one word from the table of reasons."""
    message: str
    """Why it is in that phase, in a sentence."""
    commit: str | None = None
    """The commit that was pushed, for a git workspace."""
    base_commit: str | None = None
    """The commit that the change was made on, for a git workspace."""
    checks: list[RequiredRun] | None = None
    """One run for each leg of the class's approvers.requiredChecks."""
