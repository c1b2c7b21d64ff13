"""Every reason that status or a client's error can give. The table in the docs is generated from this."""

from enum import Enum, StrEnum


class Outlook(Enum):
    PROGRESS = "progress"
    WAITING = "waits"
    REFUSED = "refused"  # The input must change.
    FAILED = "failed"


class Reason(StrEnum):
    outlook: Outlook
    meaning: str

    def __new__(cls, value: str, outlook: Outlook = Outlook.FAILED, meaning: str = "") -> "Reason":
        reason = str.__new__(cls, value)
        reason._value_, reason.outlook, reason.meaning = value, outlook, meaning
        return reason

    STARTING = "Starting", Outlook.PROGRESS, "The pod waits its turn, or is being made, started or proven."
    PROVEN = "Proven", Outlook.PROGRESS, "Every required guard was observed from inside the pod."
    RUNNING = "Running", Outlook.PROGRESS, "User code was allowed to start."
    PASSED = "Passed", Outlook.PROGRESS, "At least one witness passed, and none failed."
    SKIPPED = "Skipped", Outlook.PROGRESS, "No witness passed or failed."
    CACHED = "Cached", Outlook.PROGRESS, "A setup step was not run, as the cache had its files."
    DRY_RUN = "DryRun", Outlook.PROGRESS, "A dry run met no refusal. Nothing was started."
    COMPLETED = "Completed", Outlook.PROGRESS, "A Sandbox's command exited 0."
    VALID = "Valid", Outlook.PROGRESS, "A WitnessCheck's class accepts each of its legs."
    SUSPENDING = "Suspending", Outlook.PROGRESS, "A Sandbox's files are being saved, or its pod is being removed."
    SUSPENDED = "Suspended", Outlook.PROGRESS, "A Sandbox has no pod, as its spec asks. Its files are in the store."
    IDLE = "Idle", Outlook.PROGRESS, "A Sandbox was suspended at its `idleTimeout`. The next call resumes it."
    RESUMING = "Resuming", Outlook.PROGRESS, "A suspended Sandbox is getting a new pod, and its files."
    RESTARTING = "Restarting", Outlook.PROGRESS, "A Sandbox's container was killed. It restarts with its files."
    SAVING = "Saving", Outlook.PROGRESS, "A snapshot is being taken."
    SAVED = "Saved", Outlook.PROGRESS, "The store has all of a snapshot."
    CHECKING = "Checking", Outlook.PROGRESS, "An approval was consumed, and waits for the class's `requiredChecks`."
    APPLYING = "Applying", Outlook.PROGRESS, "An approval was consumed, and its change is on its way to the source."
    APPLIED = "Applied", Outlook.PROGRESS, "The claim or the branch has the approved change."
    APPROVED = "Approved", Outlook.PROGRESS, "A change to an uploaded folder waits for `witnessbox apply`."

    QUOTA_EXCEEDED = "QuotaExceeded", Outlook.WAITING, "A ResourceQuota has no room for the pod yet."
    UNSCHEDULABLE = "Unschedulable", Outlook.WAITING, "No node can take the pod, or a claim is missing."
    IMAGE_PULL_FAILED = "ImagePullFailed", Outlook.WAITING, "The image cannot be pulled. Ends after `imagePullTimeout`."
    POD_NOT_STARTING = "PodNotStarting", Outlook.WAITING, "The pod cannot be set up, as when a Secret is missing."
    POD_UNREACHABLE = "PodUnreachable", Outlook.WAITING, "The operator or the gateway has no connection to the pod."
    NODE_NOT_READY = "NodeNotReady", Outlook.WAITING, "The pod's node is down, cut off or deleted."
    GATEWAY_UNAVAILABLE = "GatewayUnavailable", Outlook.WAITING, "No gateway is ready, so nothing can be proven."
    NETWORK_NOT_ISOLATED = (
        "NetworkNotIsolated",
        Outlook.WAITING,
        "The pod reached the canary, which its NetworkPolicy forbids. Ends after `proofTimeout`.",
    )
    NETWORK_NOT_PROVEN = (
        "NetworkNotProven",
        Outlook.WAITING,
        "A control of the network proof failed, so silence proves nothing. Ends after `proofTimeout`.",
    )
    ADMISSION_POLICY_MISSING = (
        "AdmissionPolicyMissing",
        Outlook.WAITING,
        "The chart's admission policy is not in force.",
    )
    AUDIT_UNAVAILABLE = (
        "AuditUnavailable",
        Outlook.WAITING,
        "The AuditRecord is refused, or the audit budget is used up.",
    )
    CREDENTIAL_UNAVAILABLE = "CredentialUnavailable", Outlook.WAITING, "The gateways have no value for a credential."
    WAITING_FOR_UPLOAD = "WaitingForUpload", Outlook.WAITING, "The pod is proven, and its workspace has not arrived."
    WAITING_FOR_SNAPSHOT = "WaitingForSnapshot", Outlook.WAITING, "The snapshot in `fromSnapshot` is still being taken."

    CLASS_NOT_FOUND = "ClassNotFound", Outlook.REFUSED, "The SandboxClass does not exist."
    CLASS_NOT_ALLOWED = "ClassNotAllowed", Outlook.REFUSED, "The class's selector leaves this namespace out."
    REQUESTER_REQUIRED = (
        "RequesterRequired",
        Outlook.REFUSED,
        "The class needs a verified requester, and there is none.",
    )
    LIMIT_EXCEEDED = "LimitExceeded", Outlook.REFUSED, "The spec asks for more than the class allows."
    INVALID_SPEC = "InvalidSpec", Outlook.REFUSED, "A path or a size in the spec cannot work."
    INVALID_CAPSULE = "InvalidCapsule", Outlook.REFUSED, "A capsule file is malformed or past a limit."
    NOTHING_SELECTED = "NothingSelected", Outlook.REFUSED, "The capsule path or a filter matches nothing."
    NOTHING_DEFERRED = "NothingDeferred", Outlook.REFUSED, "`replayOf` names no run with a deferral on record."
    CHECK_NOT_FOUND = "CheckNotFound", Outlook.REFUSED, "There is no such WitnessCheck, or it has no such leg."
    SNAPSHOT_NOT_FOUND = "SnapshotNotFound", Outlook.REFUSED, "The namespace has no such snapshot, or it has failed."
    STORE_NOT_DURABLE = "StoreNotDurable", Outlook.REFUSED, "A suspension needs a store that outlives its pod."
    CRITERION_RESERVED = "CriterionReserved", Outlook.REFUSED, "The criterion belongs to a WitnessCheck."
    INVALID_WORKSPACE = "InvalidWorkspace", Outlook.REFUSED, "Files to copy are unsafe, unreadable or too large."
    INVALID_ENVIRONMENT = "InvalidEnvironment", Outlook.REFUSED, "A Secret or ConfigMap value cannot be a variable."
    ACCESS_DENIED = "AccessDenied", Outlook.REFUSED, "The gateway or the pod turned a client's request down."
    COMMAND_DENIED = "CommandDenied", Outlook.REFUSED, "A command is outside `allowedCommands`."
    INVALID_RECORD = "InvalidRecord", Outlook.REFUSED, "A record for `append_jsonl` is not one small JSON object."
    NOT_FOUND = "NotFound", Outlook.REFUSED, "A client named a file or a process that does not exist."
    FILE_ERROR = "FileError", Outlook.REFUSED, "The sandbox's file system refused a client's request."
    TOO_MANY_COMMANDS = "TooManyCommands", Outlook.REFUSED, "A Sandbox runs as many commands as it may at once."
    CONNECTION_REFUSED = "ConnectionRefused", Outlook.REFUSED, "Nothing listens on a forwarded port."
    CHANGE_TOO_LARGE = "ChangeTooLarge", Outlook.REFUSED, "The staged edits are past a limit of a change."
    INVALID_CHANGE = "InvalidChange", Outlook.REFUSED, "A patch is damaged, or does not match its digest."
    SANDBOX_NOT_FOUND = "SandboxNotFound", Outlook.REFUSED, "An approval or a snapshot names no Sandbox that exists."
    SANDBOX_REPLACED = "SandboxReplaced", Outlook.REFUSED, "An approval is for an earlier Sandbox of that name."
    SANDBOX_NOT_READY = "SandboxNotReady", Outlook.REFUSED, "The Sandbox of an approval or a snapshot is not running."
    APPROVER_NOT_ALLOWED = "ApproverNotAllowed", Outlook.REFUSED, "The approver is the requester, or is not listed."
    ALREADY_CONSUMED = "AlreadyConsumed", Outlook.REFUSED, "Another approval was used for that change."
    PLAN_MISMATCH = "PlanMismatch", Outlook.REFUSED, "The Sandbox's `planDigest` is not the approved one."
    NOTHING_STAGED = "NothingStaged", Outlook.REFUSED, "The Sandbox has no frozen change."
    DIGEST_MISMATCH = "DigestMismatch", Outlook.REFUSED, "The frozen change is not the approved one."
    ACTION_SET_MISMATCH = "ActionSetMismatch", Outlook.REFUSED, "The change has other actions than the approval."
    CHECK_FAILED = "CheckFailed", Outlook.REFUSED, "A required check did not pass on the change, or could not run."
    WITHDRAWN = "Withdrawn", Outlook.REFUSED, "An approval was deleted while its required checks ran."
    CHANGE_IN_PROGRESS = "ChangeInProgress", Outlook.REFUSED, "A freeze or reset came while required checks ran."
    PATH_NOT_ALLOWED = "PathNotAllowed", Outlook.REFUSED, "A write would reach a link, `.git`, or a read-only place."
    TARGET_CHANGED = "TargetChanged", Outlook.REFUSED, "The source is not what the change was made against."

    WITNESS_FAILED = "WitnessFailed", Outlook.FAILED, "A witness ended in FAIL, TIMEOUT or ERROR."
    EXITED_NON_ZERO = "ExitedNonZero", Outlook.FAILED, "A witness or a Sandbox's command exited non-zero."
    DECLARED = "Declared", Outlook.FAILED, "A witness's own output says FAIL, ERROR or SKIP."
    DEFERRED = "Deferred", Outlook.FAILED, "A witness put its evidence off as `environment-limited:`."
    CASES_FAILED = "CasesFailed", Outlook.FAILED, "A witness exited 0, and its JUnit report has a failure."
    CASES_SKIPPED = "CasesSkipped", Outlook.FAILED, "Every case of a witness was skipped, or it had none."
    SETUP_FAILED = "SetupFailed", Outlook.FAILED, "A setup step did not exit 0, or a background step ended."
    CLONE_FAILED = "CloneFailed", Outlook.FAILED, "git could not fetch the workspace."
    CANNOT_START = "CannotStart", Outlook.FAILED, "A witness or command lacks its program, language or code."
    RESULT_UNREADABLE = "ResultUnreadable", Outlook.FAILED, "A witness's JSON result or JUnit report cannot be read."
    TIMEOUT = "Timeout", Outlook.FAILED, "A witness or the run went past its `timeout`."
    EXPIRED = "Expired", Outlook.FAILED, "A Sandbox reached its `ttl`, or an approval its `expiresAt`."
    OUT_OF_MEMORY = "OutOfMemory", Outlook.FAILED, "The kernel killed a process at `resources.memory`."
    SCRATCH_FULL = "ScratchFull", Outlook.FAILED, "User code filled `resources.scratchSize`."
    UPLOAD_INTERRUPTED = "UploadInterrupted", Outlook.FAILED, "The client went away in mid-upload."
    GUARD_ABSENT = "GuardAbsent", Outlook.FAILED, "A required guard did not hold inside the pod."
    ISOLATION_FAILED = "IsolationFailed", Outlook.FAILED, "The full proof of `builtin: SandboxIsolation` did not hold."
    ISOLATION_LOST = "IsolationLost", Outlook.FAILED, "The isolation watch failed, so user code was killed."
    POLICY_CONFLICT = "PolicyConflict", Outlook.FAILED, "Another NetworkPolicy opens the pod, or its own was changed."
    POD_REJECTED = "PodRejected", Outlook.FAILED, "The cluster refused the pod, or it cannot fit a LimitRange."
    RUN_REJECTED = "RunRejected", Outlook.FAILED, "A scheduled run was refused, or its name is taken."
    POD_ALTERED = "PodAltered", Outlook.FAILED, "The admitted pod is not the pod that the operator asked for."
    EVICTED = "Evicted", Outlook.FAILED, "The pod was evicted or preempted."
    POD_LOST = "PodLost", Outlook.FAILED, "The pod was deleted or stopped, with the files in it."
    KEY_RETIRED = "KeyRetired", Outlook.FAILED, "The key that its pod has was taken out of the operator's Secret."
    UNINSTALLED = "Uninstalled", Outlook.FAILED, "Witnessbox was uninstalled before it ended."
    DELETED = "Deleted", Outlook.FAILED, "The resource was deleted before it ended."
    STOPPED = "Stopped", Outlook.FAILED, "A witness was killed because its run ended for another reason."
    CHANGE_NOT_STORED = "ChangeNotStored", Outlook.FAILED, "The cluster refused the ConfigMap of a frozen change."
    SNAPSHOT_FAILED = "SnapshotFailed", Outlook.FAILED, "A pod's files could not be saved."
    APPLY_FAILED = "ApplyFailed", Outlook.FAILED, "git or the file system could not take an approved change."
    APPLY_INTERRUPTED = "ApplyInterrupted", Outlook.FAILED, "The Sandbox ended while a change was being applied."
    UNSUPPORTED = "Unsupported", Outlook.FAILED, "The pod or a gateway is of an older version, which lacks a feature."
    STORE_UNAVAILABLE = "StoreUnavailable", Outlook.FAILED, "The store or its backend does not answer."
    STORE_QUOTA_EXCEEDED = "StoreQuotaExceeded", Outlook.FAILED, "A namespace has used its `store.namespaceQuota`."
    STORE_FULL = "StoreFull", Outlook.FAILED, "The store's volume has no room."
    OBJECT_DAMAGED = "ObjectDamaged", Outlook.FAILED, "Something in the store does not match its digest."
    NOT_STORED = "NotStored", Outlook.FAILED, "A log, an artifact or an event has expired, or never reached the store."
    ALREADY_STORED = "AlreadyStored", Outlook.FAILED, "The store refused to replace an archived record."
    OUTCOME_UNKNOWN = "OutcomeUnknown", Outlook.FAILED, "A client's request may have run, and its answer is lost."
    INTERNAL_ERROR = "InternalError", Outlook.FAILED, "A fault in Witnessbox."


def is_refusal(reason: str) -> bool:
    """Takes any text, because a newer operator may give a reason that this client does not know."""
    return any(known == reason and known.outlook is Outlook.REFUSED for known in Reason)
