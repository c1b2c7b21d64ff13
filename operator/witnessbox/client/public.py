"""The SDK: all that `witnessbox` exports."""

from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.gate import Gate
from witnessbox.attestation.verification import Verification
from witnessbox.client.audit.deferrals import Ledger, LedgerEntry
from witnessbox.client.audit.records import Record
from witnessbox.client.checks.check_run import AsyncCheckRun
from witnessbox.client.client import AsyncClient
from witnessbox.client.errors import (
    ApprovalRefused,
    ArchiveUnavailable,
    ClusterError,
    CommandFailed,
    CommandTimeout,
    FileError,
    InputRefused,
    NotFound,
    OperatorUnavailable,
    OutcomeUnknown,
    SandboxEnded,
    SandboxViolation,
    WaitTimeout,
    WitnessboxError,
)
from witnessbox.client.models import CommandResult, Output, ProcessInfo, Usage
from witnessbox.client.runs.live_output import LiveOutput
from witnessbox.client.runs.manifest_file import read_manifest
from witnessbox.client.runs.run import AsyncRun, UploadInfo
from witnessbox.client.sandboxes.changes import Approval, Change, ChangedFile
from witnessbox.client.sandboxes.files import FileInfo
from witnessbox.client.sandboxes.port_forward import AsyncPortForward
from witnessbox.client.sandboxes.process import AsyncProcess
from witnessbox.client.sandboxes.sandbox import AsyncSandbox
from witnessbox.client.sandboxes.snapshots import Snapshot
from witnessbox.client.sync.api import CheckRun, Client, PortForward, Process, Run, Sandbox

__all__ = [
    "Approval",
    "ApprovalRefused",
    "ArchiveUnavailable",
    "AsyncCheckRun",
    "AsyncClient",
    "AsyncPortForward",
    "AsyncProcess",
    "AsyncRun",
    "AsyncSandbox",
    "AuditEvent",
    "Change",
    "ChangedFile",
    "CheckRun",
    "Client",
    "ClusterError",
    "CommandFailed",
    "CommandResult",
    "CommandTimeout",
    "FileError",
    "FileInfo",
    "Gate",
    "InputRefused",
    "Ledger",
    "LedgerEntry",
    "LiveOutput",
    "NotFound",
    "OperatorUnavailable",
    "OutcomeUnknown",
    "Output",
    "PortForward",
    "Process",
    "ProcessInfo",
    "Record",
    "Run",
    "Sandbox",
    "SandboxEnded",
    "SandboxViolation",
    "Snapshot",
    "UploadInfo",
    "Usage",
    "Verification",
    "WaitTimeout",
    "WitnessboxError",
    "read_manifest",
]
