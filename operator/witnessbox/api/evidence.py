"""What a witness requires, the deferrals and replays that follow when it is missing, and a run's artifacts."""

from typing import Annotated

from pydantic import Field, StringConstraints

from witnessbox.api.base import Duration, Integer, Model, Name, ObjectName, Path
from witnessbox.api.patterns import DATE

Names = Annotated[list[Name], Field(max_length=16)]
# Text and not a date, so that a record's digest never changes. The format makes the API server refuse 30 February.
Day = Annotated[
    str,
    StringConstraints(max_length=10, pattern=DATE),
    Field(json_schema_extra={"format": "date"}),
]


class Requirements(Model):
    commands: Names | None = None
    """Programs that must be on the witness's PATH after the setup steps, and that allowedCommands must allow."""
    env: Names | None = None
    """Variables that must be set and not empty. Take one from a Secret with `optional: true`."""
    credentials: Names | None = None
    """Credentials that the sandbox must have. The run then goes on without one that its class or the gateways lack."""
    egress: Names | None = None
    """Hosts that the sandbox's egress must allow, each as HOST or HOST:PORT. No connection is made to check this."""
    resources: Names | None = None
    """Extended resources that the class must provide, such as nvidia.com/gpu."""


class DeferralTerms(Model):
    owner: Name | None = None
    """Who is responsible for replaying the deferred witnesses."""
    replay_sandbox_class_name: ObjectName | None = None
    """The class in which `witnessbox replay` runs the deferred witnesses."""
    replay_by: Day | None = None
    """The last day for the replay, in UTC, such as "2027-01-31". After it the deferral is overdue. Unset: never
    overdue."""
    summary: str | None = Field(None, min_length=1, max_length=256)
    """What is still to be shown. Default: a line that names the witness and its deferred cases."""


class TestCases(Model):
    total: Integer
    """How many test cases the report has."""
    failed: Integer
    """How many of them had a failure or an error."""
    skipped: Integer
    """How many of them were skipped."""
    deferred: Integer | None = None
    """How many of the skipped cases gave `environment-limited:` as their reason."""
    first_deferred: str | None = None
    """The name of the first deferred case."""
    other_skips: str | None = None
    """A digest of the names of the other skipped cases. A replay uses it to show that it skipped no further ones."""


class Deferred(Model):
    witness: str
    """The witness's name."""
    capsule: str | None = None
    """The id of the witness's capsule. Unset for an inline witness."""
    digest: str
    """The witness's digest, which identifies it in the ledger."""
    reason: str
    """The reason that the witness gave, which contains `environment-limited:`. Several reasons have a line each."""
    cases: TestCases | None = None
    """The counts from the witness's JUnit report."""


class Deferral(DeferralTerms, Deferred):
    """A deferred witness, with the terms for its replay."""


class Replay(Model):
    run: str
    """The name of the run that deferred the witnesses."""
    record: str
    """The name of that run's AuditRecord."""
    witnesses: list[str]
    """The digests of the witnesses that that run deferred."""
    cases: dict[str, TestCases] | None = None
    """The JUnit counts of those witnesses that had a report, by digest."""
    closes: list[str] | None = None
    """The digests of those witnesses that passed in this replay with nothing deferred. Set only in the record."""


class Artifacts(Model):
    paths: list[Path] = Field(min_length=1, max_length=32)
    """Files and folders in /scratch or /work, absolute or relative to where witnesses start."""
    hold_for: Duration | None = None
    """How long the pod stays after the run has ended, so that the artifacts can be fetched from it. The store gets
    them in any case, so it may be 0s. Cannot exceed the class's limits.ttl. Default: 5m."""


class Artifact(Model):
    path: str
    """The absolute path in the pod."""
    name: str
    """The path that it gets below the folder that it is fetched into."""
    files: Integer = 0
    """How many files it has. Links are left out."""
    bytes: Integer = 0
    """The total size of those files."""
    digest: str | None = None
    """The SHA-256 of a file, or a digest over a folder's files. Unset if it could not be collected."""
    problem: str | None = None
    """Why it could not be collected."""
