"""Decides which changes in the cache call for a reconcile, and holds the state of each live resource."""

from collections.abc import Callable
from functools import partial

from witnessbox.api.owner import Owner
from witnessbox.api.sandbox import Sandbox
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.controller.workload.state import ReconcileState
from witnessbox.kube.api import Manifest
from witnessbox.policy.lifecycle import pod_status


class EventRouter:
    def __init__(self, cache: Cache, enqueue: Callable[[ObjectRef], None]) -> None:
        self.states: dict[ObjectRef, ReconcileState] = {}  # From the first reconcile until the release.
        self.enqueue = enqueue
        self._cache = cache
        for kind, owners in cache.owners.items():
            owners.listeners.append(partial(self._on_owner, kind))
        cache.pods.listeners.append(self._on_pod)
        cache.snapshots.listeners.append(self._on_snapshot)
        cache.policies.listeners.append(lambda _, policy, __: self.wake_all(policy["metadata"]["namespace"]))

    def wake(self, ref: ObjectRef) -> None:
        if state := self.states.get(ref):
            state.wake()
        else:
            self.enqueue(ref)

    def wake_all(self, namespace: str | None = None) -> None:
        for state in self.states.values():
            if namespace in (None, state.ref.namespace):
                state.wake()

    def on_open_record(self, ref: ObjectRef, is_deleted: bool) -> None:
        """Reconciles the owner of an open record that nothing looks after, as when its finalizer was forced away."""
        if is_deleted or ref not in self.states:
            self.wake(ref)

    def on_gateways(self) -> None:
        """A new gateway must be listed in every live record, and one that is stopping must hand over its events."""
        for state in self.states.values():
            state.trail.collect_soon()

    def on_audit_room(self) -> None:
        """A collection tells each supervisor whether it may start commands."""
        for state in self.states.values():
            state.trail.collect_soon()

    def on_node(self, node: str) -> None:
        for pod in self._cache.pods:
            if pod["spec"].get("nodeName") == node and (ref := ObjectRef.to_owner_of(pod["metadata"])):
                self.wake(ref)

    def catch_up(self, state: ReconcileState) -> None:
        """Asks for a reconcile if something changed while the state was locked, other than by the holder's writes."""
        cached = self._cache.owner(state.ref)
        version = cached["metadata"]["resourceVersion"] if cached else ""
        if state.ref in self.states and (state.has_changed or version != state.version):
            self.enqueue(state.ref)

    def _on_owner(self, kind: type[Owner], _old: Manifest | None, owner: Manifest, is_gone: bool) -> None:
        ref = ObjectRef.to(kind, owner["metadata"])
        state = self.states.get(ref)
        if state is None:
            if not is_gone:
                self.enqueue(ref)
        elif not state.lock.locked():
            self.enqueue(ref)

    def _on_snapshot(self, _old: Manifest | None, snapshot: Manifest, _is_gone: bool) -> None:
        """A Sandbox that has ended keeps its pod for the snapshot that it asked for."""
        sandbox = self._cache.owners[Sandbox].get(snapshot["metadata"]["namespace"], snapshot["spec"]["sandboxName"])
        state = self.states.get(ObjectRef.to(Sandbox, sandbox["metadata"])) if sandbox else None
        if state and state.awaited_snapshot:
            state.wake()

    def _on_pod(self, old: Manifest | None, pod: Manifest, is_gone: bool) -> None:
        if (ref := ObjectRef.to_owner_of(pod["metadata"])) is None:
            return
        state = self.states.get(ref)
        if state and (cause := pod_status.termination(pod, state.instance.restarts)):
            state.terminations.setdefault(pod["metadata"]["name"], cause)
        if is_gone:
            if state:
                state.wake()
        elif state and pod["metadata"]["uid"] in state.deleted_pods:
            return  # The operator has asked for its removal, and waits only for that.
        elif old is None or pod_status.has_news(old, pod):
            self.wake(ref)
