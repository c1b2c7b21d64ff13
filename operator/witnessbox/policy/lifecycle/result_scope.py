"""What a result covers, and what it does not."""

from collections.abc import Iterator

from witnessbox.api.owner import Owner
from witnessbox.api.scope import Scope
from witnessbox.api.status import Guards
from witnessbox.api.witness_run import Verdict
from witnessbox.policy.lifecycle.workload import workload_of
from witnessbox.wire.messages.core import Guard
from witnessbox.wire.shared import supervisor_breaches


def complete(owner: Owner) -> None:
    """Updates the scope's guards and its list of what is not claimed, from the rest of status."""
    if scope := owner.status.scope:
        guards = owner.status.guards
        scope.guards_held, scope.guards_absent = (guards.held, guards.absent) if guards else ([], [])
        scope.not_claimed = list(_not_claimed(owner, scope))


def _not_claimed(owner: Owner, scope: Scope) -> Iterator[str]:
    status, workload = owner.status, workload_of(owner)
    if scope.disposable:
        yield "how production behaves"
    if scope.durable_store is False and not workload.is_dry_run:
        yield "that its logs, artifacts and archived record last, as the store is not durable"
    if workload.is_dry_run:
        yield "anything that takes a pod: scheduling, the image, isolation, the workspace, capsules and witnesses"
    elif not (status.pod_uid or status.started_at):
        yield "anything about user code, as none was started"
    else:
        sandbox_class = status.plan.sandbox_class if status.plan else {}
        yield _kernel_exploit(scope, has_runtime_class=bool(sandbox_class.get("runtimeClassName")))
        if sandbox_class.get("requireSeccomp") is False:
            yield "a seccomp profile, which the class waives"
        if sandbox_class.get("lowPortsSysctl") is False:
            yield "a record of DNS lookups, which fail but may go unrecorded without the pod's sysctl"
        if status.guards and status.guards.absent:
            yield "what the absent guards would give"
            yield from _without_supervisor_guard(status.guards)
        if status.plan and status.plan.snapshot:
            yield "anything about a commit or a source, as user code may have changed any file of the snapshot"
        if status.instance:
            yield "these guards for its earlier pods, which the record lists with their own"
        yield "isolation on other nodes, by routes that were not tried, or at times when the pod was not watched"
    if results := workload.results:
        if unshown := sum(bool(result.deferral) or result.verdict is Verdict.SKIP for result in results):
            yield f"what {unshown} of {len(results)} witnesses skipped or deferred"
        yield "anything that the witnesses do not check"


def _kernel_exploit(scope: Scope, has_runtime_class: bool) -> str:
    """A RuntimeClass alone shows nothing, because it can be another name for the usual runtime."""
    if scope.has_own_kernel:
        return "safety from an exploit of the runtime that gives the pod its own kernel"
    return (
        f"safety from an exploit of the node's kernel, which the pod {'may share' if has_runtime_class else 'shares'}"
    )


def _without_supervisor_guard(guards: Guards) -> Iterator[str]:
    if Guard.SUPERVISOR not in guards.absent:
        return
    yield "that user code was ended on time or when isolation was lost, as it may be able to stop the supervisor"
    if not (guards.supervisor_breaches and supervisor_breaches.WITHOUT_CONTROL.issuperset(guards.supervisor_breaches)):
        yield "that results and events are true, as user code may be able to control the supervisor"
