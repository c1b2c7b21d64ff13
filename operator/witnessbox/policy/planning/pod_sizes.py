"""The requests and limits of a sandbox pod's containers: what the plan asks for, fitted into the LimitRanges."""

from collections.abc import Sequence
from dataclasses import dataclass

from witnessbox.api.names import SANDBOX_CONTAINER, WORKSPACE_CONTAINER
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import Requests, SandboxClassSpec
from witnessbox.api.sandbox_spec import Resources
from witnessbox.api.status import LimitRangeBound
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.planning import limit_ranges
from witnessbox.policy.planning.limit_ranges import CONTAINER, CPU, DISK, MEMORY, POD, Allowance, Size

_MIB = 2**20
_LOG_BYTES = 64 * _MIB  # The kubelet counts a container's logs as its disk, and by default keeps 50Mi of them.
_LEAST_LIMITS = {CPU: 10, MEMORY: 32 * _MIB, DISK: _MIB}
_SANDBOX_REQUESTS = {CPU: 10, MEMORY: 64 * _MIB}
_HELPER_REQUESTS = {CPU: 5, MEMORY: 16 * _MIB}
_HELPER_LIMITS = {CPU: 1000, MEMORY: 256 * _MIB}


@dataclass(frozen=True)
class PodSizes:
    sandbox_class: SandboxClassSpec
    resources: Resources
    bounds: Sequence[LimitRangeBound]
    has_sidecar: bool
    init_containers: Sequence[str]
    disk_bytes: int  # What the pod's volumes can hold together.

    def by_container(self) -> dict[str, dict[str, dict[str, str]]]:
        """Returns each container's `resources`, by its name. They fit the bounds unless `check` raises."""
        found: dict[str, dict[str, dict[str, str]]] = {}
        for resource in self._sized_resources():
            running = {SANDBOX_CONTAINER: self._sandbox(resource)}
            running |= {WORKSPACE_CONTAINER: self._helper(resource)} if self.has_sidecar else {}
            init = {name: self._helper(resource) for name in self.init_containers}
            limit_ranges.fit([*running.values()], [*init.values()], *self._allowances(resource))
            unit = "m" if resource == CPU else ""
            for name, size in (running | init).items():
                resources = found.setdefault(name, {"limits": {}, "requests": {}})
                resources["limits"][resource] = f"{size.limit}{unit}"
                resources["requests"][resource] = f"{size.request}{unit}"
        return found

    def check(self, field: str) -> None:
        """Raises TerminalError if the pod cannot be made to fit. `field` is where the spec has `resources`."""
        for resource in (CPU, MEMORY):
            if self._helper(resource).limit < (least := _LEAST_LIMITS[resource]):
                raise TerminalError(
                    Reason.INVALID_SPEC,
                    f"The class's helperResources.limits.{resource} is too little. "
                    f"Ask an administrator to raise it to at least {_quantity(resource, least)}.",
                )
        for resource in self._sized_resources():
            room, size = self._room(resource), self._sandbox(resource)
            if not room or (size.least_limit is None and size.limit not in room):
                raise TerminalError(Reason.POD_REJECTED, self._refusal(field, resource, size.limit, room))

    def _sized_resources(self) -> list[str]:
        # Disk is left out unless someone cares: a request for it lowers the number of sandboxes that a node takes.
        is_requested = (self.sandbox_class.requests or Requests()).ephemeral_storage is not None
        return [CPU, MEMORY, *([DISK] if is_requested or any(each.resource == DISK for each in self.bounds) else [])]

    def _sandbox(self, resource: str) -> Size:
        if resource == DISK:
            request = _given(self.sandbox_class.requests, DISK, _LOG_BYTES)
            return Size(request, self.disk_bytes + _LOG_BYTES, _LEAST_LIMITS[DISK])
        request = _given(self.sandbox_class.requests, resource, _SANDBOX_REQUESTS[resource])
        return Size(request, _given(self.resources, resource, 0))

    def _helper(self, resource: str) -> Size:
        if resource == DISK:
            return Size(_LOG_BYTES, _LOG_BYTES, _LEAST_LIMITS[DISK])
        wanted = self.sandbox_class.helper_resources
        request = _given(wanted and wanted.requests, resource, _HELPER_REQUESTS[resource])
        return Size(
            request, _given(wanted and wanted.limits, resource, _HELPER_LIMITS[resource]), _LEAST_LIMITS[resource]
        )

    def _allowances(self, resource: str) -> tuple[Allowance, Allowance]:
        return Allowance.of(self.bounds, CONTAINER, resource), Allowance.of(self.bounds, POD, resource)

    def _room(self, resource: str) -> range:
        return limit_ranges.room_for_first(int(self.has_sidecar), _LEAST_LIMITS[resource], *self._allowances(resource))

    def _refusal(self, field: str, resource: str, limit: int, room: range) -> str:
        rules = limit_ranges.describe(self.bounds, resource)
        is_shared = self.has_sidecar and any(each.type == POD for each in self.bounds)
        beside = " beside the workspace sidecar" if is_shared else ""
        if not room:
            return f"No sandbox fits this namespace{beside}, because {rules}. Ask an administrator to change that."
        advice = f"at least {_quantity(resource, room[0])}"
        if limit > room[-1]:
            advice = f"at most {_quantity(resource, room[-1])}"
        return (
            f"{field}.resources.{resource}: {_quantity(resource, limit)} does not fit{beside}, because {rules}. "
            f"Ask for {advice}, or ask an administrator to change the class's defaults or the LimitRange."
        )


def _given(amounts: object, resource: str, default: int) -> int:
    """Reads a resource from a model that may be absent, or may leave it unset."""
    quantity = getattr(amounts, resource.replace("-", "_"), None)
    return default if quantity is None else int(limit_ranges.in_units(resource, quantity))


def _quantity(resource: str, units: int) -> str:
    if resource == CPU:
        return f"{units}m"
    return str(units) if units % _MIB else f"{units // _MIB}Mi"
