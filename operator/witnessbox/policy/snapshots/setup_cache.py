"""The keys of cached setup steps, and what must be done next about their cache."""

from collections.abc import Sequence
from dataclasses import dataclass

from witnessbox.api.witness_run import WitnessRun
from witnessbox.policy.digests import canonical, sha256
from witnessbox.policy.planning import paths
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.wire.messages.snapshot import HideWorkspace
from witnessbox.wire.shared import pod_layout


@dataclass(frozen=True)
class LookUp:
    """Hide the workspace, and restore the result of as many steps as the cache has."""


@dataclass(frozen=True)
class Save:
    step: int


@dataclass(frozen=True)
class Show:
    step: int


Task = LookUp | Save | Show


def next_task(run: WitnessRun, passed: int, shown: int | None) -> Task | None:
    """Returns what must come before the next step, given how many have passed and which was last shown its files.

    The outcome of a Save is in status before the next Show. So no new operator can save files that the key lacks.
    """
    count, entries = len(SpecView.of(run).cached_steps), run.status.setup_cache
    if not count or passed > count:
        return None
    if entries is None:
        return LookUp()
    if passed < reused_steps(run):
        return None
    if passed and not (entries[passed - 1].digest or entries[passed - 1].problem):
        return Save(passed - 1)
    return None if shown == passed else Show(passed)


def reused_steps(run: WitnessRun) -> int:
    return sum(each.reused for each in run.status.setup_cache or ())


def hiding(plan: Plan) -> HideWorkspace:
    steps = SpecView.of(plan.owner).cached_steps
    patterns = [[paths.workspace_path(each, "") for each in step.cache.files or ()] for step in steps if step.cache]
    volume = pod_layout.WORK_VOLUME if plan.frozen.prepared else pod_layout.BASELINE
    return HideWorkspace([["*" if each == "." else each for each in step] for step in patterns], f"{volume}/hidden")


def keys(plan: Plan, image_digest: str, architecture: str, file_digests: Sequence[str]) -> list[str]:
    """Returns a key for each cached step. It covers all that the step can see, and the key of the step before."""
    request, frozen = SpecView.of(plan.owner), plan.frozen
    sandbox = {
        "check": request.check.name if request.check else None,
        "className": request.class_name,
        "class": {key: value for key, value in frozen.sandbox_class.items() if key != "warmPools"},
        "image": [image_digest, architecture, frozen.runner_image],
        "env": [each.to_json() for each in plan.env],
        "egress": [each.to_json() for each in frozen.egress or ()],
        "credentials": frozen.credentials,
        "allowedCommands": frozen.allowed_commands,
        # A step that is starved can leave less than it should, and still exit 0.
        "resources": frozen.resources.to_json(),
        "folders": [plan.workspace is not None, plan.writable_paths, plan.image_paths, plan.working_dir],
    }
    found = [sha256(canonical(sandbox))]
    for step, files in zip(request.cached_steps, file_digests, strict=True):
        definition = step.model_dump(mode="json", include={"command", "egress", "credentials"})
        found.append(sha256(canonical({"after": found[-1], "step": definition, "files": files})))
    return found[1:]
