"""Finds out, without running it, whether a check's runs would be refused."""

from collections.abc import Mapping, Sequence

from witnessbox.api.check_leg import CheckReference
from witnessbox.api.names import DEFAULT_CLASS
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.api.status import LimitRangeBound
from witnessbox.api.witness_run import WitnessRun, WitnessRunSpec, WitnessRunStatus
from witnessbox.policy.checks.definition import Check, Manifest, names_of, naming
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.planning.freezing import freeze


def class_name_of(check: Check) -> str:
    sandbox = check.resource.spec.template.sandbox
    return (sandbox and sandbox.sandbox_class_name) or DEFAULT_CLASS


def validate(
    check: Check,
    checks: Sequence[Manifest],
    sandbox_class: SandboxClass | None,
    namespace_labels: Mapping[str, str],
    runner_image: str,
    bounds: Sequence[LimitRangeBound],
) -> None:
    """Raises TerminalError with the first problem. `checks` are all those of the namespace."""
    if len(owners := naming(criterion := str(check.resource.spec.dod), checks)) > 1:
        message = f"spec.dod: the checks {names_of(owners)} both name {criterion}, so its gate is shut. Change one."
        raise TerminalError(Reason.CRITERION_RESERVED, message)
    if sandbox_class is None:
        message = f'There is no class "{class_name_of(check)}". `kubectl get sandboxclasses` lists those that exist.'
        raise TerminalError(Reason.CLASS_NOT_FOUND, message)
    metadata = check.resource.metadata.model_copy(update={"annotations": {}})
    for leg in check.legs:
        spec = WitnessRunSpec(check=CheckReference(name=check.name, leg=leg))
        run = WitnessRun(metadata=metadata, spec=spec, status=WitnessRunStatus(check=check.resolve(spec)))
        try:
            freeze(run, sandbox_class, namespace_labels, runner_image, uid=0, bounds=bounds)
        except TerminalError as error:
            raise TerminalError(error.reason, f"A run of the leg {leg} would be refused. {error.message}") from error
