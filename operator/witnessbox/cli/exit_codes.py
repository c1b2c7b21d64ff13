"""What a pipeline sees."""

from enum import IntEnum

from witnessbox.api.reasons import is_refusal
from witnessbox.api.status import ConditionType
from witnessbox.api.witness_run import Verdict, WitnessRunStatus


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    REFUSED = 2
    CLUSTER = 3

    @classmethod
    def of(cls, status: WitnessRunStatus) -> "ExitCode":
        if status.verdict in (Verdict.PASS, Verdict.SKIP):
            return cls.OK
        if status.verdict is Verdict.FAIL:
            return cls.FAILED
        ready = status.condition(ConditionType.READY)
        return cls.REFUSED if ready and is_refusal(ready.reason) else cls.CLUSTER
