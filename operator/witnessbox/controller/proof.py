"""The operator's half of the network proof: it picks the target, and shows that the target is alive."""

import asyncio
from collections.abc import Callable

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.controller.gateways import Gateways, host_and_port
from witnessbox.controller.link import Link
from witnessbox.policy.obstacles import Waiting
from witnessbox.wire.messages import NetworkReport, ProbeNetwork

_CONTROL_SECONDS = 2
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 0.5


async def prove_network(
    link: Link, gateways: Gateways, patience: float, waiting: Callable[[Waiting], None]
) -> Waiting | None:
    """Many plugins enforce a policy late, so it tries for `patience` seconds. Returns what is wrong in the end."""
    clock, pause = asyncio.get_running_loop().time, _FIRST_PAUSE_SECONDS
    give_up_at = clock() + patience
    while fault := await _attempt(link, gateways):
        if fault.reason is Reason.GATEWAY_UNAVAILABLE:
            give_up_at = clock() + patience
        elif clock() >= give_up_at:
            return fault
        if pause == _LONGEST_PAUSE_SECONDS:  # A moment's delay is normal, and worth no warning.
            waiting(fault)
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
    return None


async def _attempt(link: Link, gateways: Gateways) -> Waiting | None:
    address, namespace = gateways.any_ready(), link.ref.namespace
    if address is None:
        return Waiting(
            Reason.GATEWAY_UNAVAILABLE,
            f"No gateway is ready, so isolation cannot be proven. Check the pods in {gateways.namespace}.",
        )
    alive_before = await _canary_answers(address)
    report = await link.ask(ProbeNetwork(address, names.PROXY_PORT, names.CANARY_PORT), NetworkReport)
    if report.canary_reached:
        return Waiting(
            Reason.NETWORK_NOT_ISOLATED,
            f"The pod reached the gateway's canary port {names.CANARY_PORT}, which its NetworkPolicy forbids, so no "
            "user code was started. Either the cluster's network plugin does not enforce NetworkPolicy (install or "
            "enable one that does, such as Calico or Cilium), or another policy opens the pod's egress (see "
            f"`kubectl get networkpolicy -n {namespace}`).",
        )
    if not (alive_before and await _canary_answers(address)):
        return Waiting(
            Reason.NETWORK_NOT_PROVEN,
            f"The operator cannot reach the canary at {host_and_port(address, names.CANARY_PORT)} either, so the "
            f"pod's failure to reach it proves nothing. Check the gateway and the policies in {gateways.namespace}.",
        )
    if not report.proxy_reached:
        return Waiting(
            Reason.NETWORK_NOT_PROVEN,
            f"The pod cannot reach the gateway's proxy port {names.PROXY_PORT}, so its network may be dead and not "
            f"isolated. Allow that traffic from {namespace} to {gateways.namespace} in any cluster-wide policy.",
        )
    return None


async def _canary_answers(address: str) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(address, names.CANARY_PORT), _CONTROL_SECONDS)
    except OSError:
        return False
    writer.close()
    return True
