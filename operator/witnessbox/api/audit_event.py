"""An audit event, as status and the AuditRecord hold it."""

from witnessbox.api.base import Integer, Model


class AuditEvent(Model):
    """One thing that happened in or to a sandbox, or several identical ones."""

    timestamp: str
    """When it happened, by the clock of its source."""
    sandbox_id: str
    """The uid of the Sandbox or WitnessRun."""
    source: str
    """Who reported it: operator, supervisor, or gateway/POD/PROCESS."""
    sequence: Integer
    """Its number among the events of this source and sandbox, from 1."""
    action: str
    """BLOCKED or ALLOWED for a connection; else DENIED, EXECUTED, APPROVED, APPLIED, CREATED, CHANGED or DELETED."""
    reason: str
    """One word that says why it happened, or what kind of thing it is about."""
    destination_host: str | None = None
    """For a connection, the host name or address that it was for."""
    destination_port: Integer | None = None
    """For a connection, the port that it was for."""
    protocol: str | None = None
    """For a connection, TCP or UDP."""
    subject: str | None = None
    """The witness, program, path or object that it is about."""
    credential: str | None = None
    """For a request that the gateway read, the name of the credential that it used or tried to use."""
    method: str | None = None
    """For such a request, its method."""
    rule: str | None = None
    """For such a request, the rule that allowed it, or the rules that it did not fit. Never its path."""
    command_digest: str | None = None
    """For a command, the SHA-256 of its line. Arguments are joined as a shell would quote them."""
    command: str | None = None
    """The command's line, if the class has recordCommandLines. The record keeps 1 KiB of it, and the store 128 KiB."""
    count: Integer = 1
    """How many identical occurrences this event stands for."""
    last_timestamp: str | None = None
    """When the last occurrence happened, if there were several."""
