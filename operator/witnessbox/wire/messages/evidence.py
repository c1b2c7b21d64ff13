"""Parts of messages: a witness's requirements, its test counts, and a run's artifacts."""

from dataclasses import field

from witnessbox.wire.messages.struct import Struct

DEFERRAL_PHRASE = "environment-limited:"


class Requires(Struct):
    commands: list[str] = field(default_factory=list)
    env: list[str] = field(default_factory=list)
    egress: list[str] = field(default_factory=list)  # HOST or HOST:PORT.
    resources: list[str] = field(default_factory=list)
    credentials: list[str] = field(default_factory=list)


class Cases(Struct):
    """The tally of a JUnit report, or of pytest's last line."""

    total: int = 0
    failed: int = 0
    skipped: int = 0
    first_failed: str = ""
    deferred: int = 0
    first_deferred: str = ""
    other_skips: str = ""  # A digest of the names of those that were skipped and not deferred.


class Case(Struct):
    """One test case of a JUnit report."""

    classname: str
    name: str
    seconds: float = 0.0
    problem: str = ""  # failure, error or skipped. Empty if it passed.
    message: str = ""
    text: str = ""


class Collected(Struct):
    """One of a run's artifacts, as the supervisor saw it after the last witness."""

    files: int = 0
    size: int = 0
    digest: str = ""
    problem: str = ""
