"""The two kinds that own a sandbox pod."""

from witnessbox.api.sandbox import Sandbox
from witnessbox.api.witness_run import WitnessRun

Owner = Sandbox | WitnessRun
OWNER_KINDS: tuple[type[Owner], ...] = (Sandbox, WitnessRun)
