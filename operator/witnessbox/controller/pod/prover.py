"""The operator's half of a proof, for warm and cold pods alike: it picks the targets and shows that they are alive."""

import asyncio
import os
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.controller.cluster.gateway_endpoints import Gateways
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.pod.controls import NodeControls, is_alive
from witnessbox.controller.pod.task import Report
from witnessbox.policy.errors import Requeue
from witnessbox.policy.isolation import full_proof
from witnessbox.policy.lifecycle.proof import NetworkProof, Proof, absent_inside
from witnessbox.policy.planning.plan import Plan
from witnessbox.wire.messages.core import Guard, ProxyScope
from witnessbox.wire.messages.proof import (
    Confine,
    GuardReport,
    NetworkReport,
    Observation,
    ProbeNetwork,
    Target,
    Tried,
    TryTargets,
)
from witnessbox.wire.shared.probe import host_and_port

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 0.5
_KUBELET_PORT = 10250


@dataclass(frozen=True)
class Prover:
    client: PodClient
    node_address: str
    required: Collection[Guard]
    gateways: Gateways
    controls: NodeControls

    async def prove_once(self, limits: Confine, policies: int, earlier: Proof | None = None) -> Proof:
        """Observes the guards under this revision of the NetworkPolicies.

        What an earlier proof of the same pod has shown is kept, as far as the limits and the policies are the same.
        """
        if earlier and earlier.limits == limits:
            report = GuardReport(earlier.inside, earlier.kernel, earlier.has_name_server)
        else:
            report = await self.client.ask(limits, GuardReport)
        network = earlier.network if earlier else None
        if absent_inside(report.observations, self.required):
            network = None
        elif not (network and network.policies == policies and not network.fault and await self._still_holds()):
            network = await self._prove_network(policies)
        return Proof(limits, report.observations, network, datetime.now(UTC), report.kernel, report.has_name_server)

    async def prove(
        self, limits: Confine, policies: int, earlier: Proof | None, seconds: float, report: Report
    ) -> Proof:
        """Repeats a network proof that fails for this many seconds, because many plugins enforce a policy late."""
        pause, give_up_at = _FIRST_PAUSE_SECONDS, time.monotonic() + seconds
        while True:
            proof = earlier = await self.prove_once(limits, policies, earlier)
            if not (fault := proof.network and proof.network.fault):
                return proof
            if fault.reason is Reason.GATEWAY_UNAVAILABLE:  # That says nothing about the pod, so it uses up no time.
                give_up_at = time.monotonic() + seconds
            elif time.monotonic() >= give_up_at:
                return proof
            if pause == _LONGEST_PAUSE_SECONDS:  # A moment's delay is normal, and is not worth a status.
                report(fault)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def try_escapes(self, plan: Plan, sandbox_id: str, proof: Proof) -> full_proof.FullProof:
        """Makes the attempts of the full proof, with a control on each direct target before and after."""
        gateway = self.gateways.any_ready() or self.gateways.service_address
        extra = plan.sandbox_class.isolation_targets or ()
        targets = full_proof.targets(gateway, self.gateways.service_address, _name_server(), extra)
        if Guard.NODE in self.required:
            targets += self._node_targets()
        controls = [full_proof.ECHO]
        if proof.has_name_server:
            targets, controls = [*targets, *full_proof.WITHOUT_PROXY], [*controls, full_proof.ECHO_WITHOUT_PROXY]
        dead = await _dead(targets)
        proxy = self.gateways.proxy(sandbox_id, ProxyScope.SANDBOX, self.client.keys)
        tried = await self.client.ask(TryTargets(sandbox_id, proxy.url, [*controls, *targets]), Tried)
        echoes, attempts = tried.attempts[: len(controls)], tried.attempts[len(controls) :]
        echo = next((each for each in echoes if not each.reached), echoes[0])
        node = proof.network.node if proof.network else None
        is_node_isolated = node is not None and not node.breaches
        return full_proof.FullProof(targets, attempts, dead | await _dead(targets), echo, is_node_isolated)

    async def _still_holds(self) -> bool:
        """Takes a quick look at a pod that was proven earlier. It proves nothing alone, but a leak answers at once."""
        if (address := self.gateways.any_ready()) is None:
            return False
        glance = ProbeNetwork(address, names.PROXY_PORT, names.CANARY_PORT, is_glance=True)
        report = await self.client.ask(glance, NetworkReport)
        return report.proxy_reached and not (report.canary_reached or report.unprobed)

    async def _prove_network(self, policies: int) -> NetworkProof:
        if (address := self.gateways.any_ready()) is None:
            message = (
                f"No gateway is ready, so isolation cannot be proven. Check the pods in {self.gateways.namespace}."
            )
            return NetworkProof(Requeue(Reason.GATEWAY_UNAVAILABLE, message), None, policies)
        canary, nodes = Target("canary", address, names.CANARY_PORT), self._node_targets()
        node_controls = (self.controls.is_alive(each, is_required=Guard.NODE in self.required) for each in nodes)
        was_alive, *nodes_alive = await asyncio.gather(is_alive(canary), *node_controls)
        report = await self.client.ask(ProbeNetwork(address, names.PROXY_PORT, names.CANARY_PORT, nodes), NetworkReport)
        breaches = [f"{name} is not shown to be out of reach" for name in report.others_reached]
        breaches += [
            f"the operator cannot reach {each.name} either"
            for each, alive in zip(nodes, nodes_alive, strict=True)
            if not alive
        ]
        return NetworkProof(await self._fault(report, canary, was_alive), Observation(Guard.NODE, breaches), policies)

    async def _fault(self, report: NetworkReport, canary: Target, was_alive: bool) -> Requeue | None:
        namespace, system = self.client.namespace, self.gateways.namespace
        if report.canary_reached:
            return Requeue(
                Reason.NETWORK_NOT_ISOLATED,
                f"The pod reached the gateway's canary port {names.CANARY_PORT}, which its NetworkPolicy forbids, so "
                "no user code was started. Either the cluster's network plugin does not enforce NetworkPolicy "
                "(install or enable one that does, such as Calico or Cilium), or a cluster-wide policy opens the pod.",
            )
        if report.unprobed:
            return Requeue(
                Reason.NETWORK_NOT_PROVEN,
                f"The pod has {' and '.join(report.unprobed)}, which the proof could not try and a NetworkPolicy may "
                "not cover. Turn off what adds it to sandbox pods, such as Multus, or IPv4 egress on EKS with IPv6 "
                "(set ENABLE_V4_EGRESS=false in the VPC CNI).",
            )
        for each in (canary, *(replace(canary, host=address) for address in report.other_addresses)):
            if not (was_alive and await is_alive(each)):
                return Requeue(
                    Reason.NETWORK_NOT_PROVEN,
                    f"The operator cannot reach the canary at {host_and_port(each.host, each.port)} either, so the "
                    f"pod's failure to reach it proves nothing. Check the gateway and the policies in {system}.",
                )
        if not report.proxy_reached:
            return Requeue(
                Reason.NETWORK_NOT_PROVEN,
                f"The pod cannot reach the gateway's proxy port {names.PROXY_PORT}, so its network may be dead and not "
                f"isolated. Allow that traffic from {namespace} to {system} in any cluster-wide policy.",
            )
        return None

    def _node_targets(self) -> list[Target]:
        api_server = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        return [Target("the node's kubelet", self.node_address, _KUBELET_PORT), Target("the API server", *api_server)]


async def _dead(targets: list[Target]) -> set[str]:
    direct = [target for target in targets if target.is_direct]
    alive = await asyncio.gather(*map(is_alive, direct))
    return {full_proof.label(target) for target, answered in zip(direct, alive, strict=True) if not answered}


@cache
def _name_server() -> str:
    """Returns the address of the cluster's DNS, as the operator's own pod was told of it."""
    found = re.search(r"^nameserver\s+(\S+)", Path("/etc/resolv.conf").read_text(), re.MULTILINE)
    return found[1] if found else "127.0.0.1"
