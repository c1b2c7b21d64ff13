"""The pod's part of the network proofs.

The connection log does not apply to the supervisor, so these attempts reach the real network and test the
NetworkPolicy.
"""

import asyncio
import time
from dataclasses import replace

from witnessbox.sandbox.egress.loopback_hosts import LoopbackHosts
from witnessbox.sandbox.isolation import loopback_probe
from witnessbox.sandbox.isolation.gateway_pod import GatewayPod, ask_addresses
from witnessbox.sandbox.isolation.interfaces import family_of, interfaces, unprobed
from witnessbox.wire.messages.core import Action
from witnessbox.wire.messages.proof import Attempt, NetworkReport, ProbeNetwork, Target, Tried, TryTargets
from witnessbox.wire.shared.event_buffer import EventBuffer
from witnessbox.wire.shared.probe import Probe, through_proxy

_PROXY_TRIES = 3
_PROXY_SECONDS = 1.0
_MIN_SILENCE_SECONDS = 0.1
_SILENCE_IN_ROUND_TRIPS = 10
_FULL_PROOF_SILENCE_SECONDS = 1.0


class NetworkProber:
    def __init__(self) -> None:
        self.gateway: GatewayPod | None = None  # The last one that answered. The isolation watch goes on with it.

    async def probe(self, request: ProbeNetwork) -> NetworkReport:
        """Try one gateway in each of the pod's address families, and name the ways out that this leaves untried."""
        gateway = GatewayPod((request.address,), request.proxy_port, request.canary_port)
        try:
            found = interfaces()
        except OSError as error:
            return NetworkReport(False, False, unprobed=[f"interfaces that cannot be listed ({error.strerror})"])
        if others := {family_of(address) for each in found.values() for address in each} - gateway.families:
            more = await ask_addresses(request.address, request.proxy_port, others, _PROXY_SECONDS)
            gateway = replace(gateway, addresses=(request.address, *more))
        report = await (_glance(gateway) if request.is_glance else _probe_ports(gateway, request.others))
        report.other_addresses = list(gateway.addresses[1:])
        if report.proxy_reached:
            self.gateway, report.unprobed = gateway, unprobed(found, gateway.sources())
        return report


async def _glance(gateway: GatewayPod) -> NetworkReport:
    """The quick check of a pod that is already proven. It gives the canary only two round trips to the proxy."""
    pending = [Probe(each) for each in gateway.canaries]
    proxy_reached = await _reaches_proxy(gateway) and await _reaches_proxy(gateway)
    attempts = [await each.result(0) for each in pending]
    return NetworkReport(proxy_reached, canary_reached=any(each.reached is not False for each in attempts))


async def _probe_ports(gateway: GatewayPod, others: list[Target]) -> NetworkReport:
    """Try both ports of the gateway. The proxy port must answer, and the canary port must not.

    A blocked packet usually gets no reply, and neither does any packet on a broken network. The proxy port is the
    control experiment that tells the two apart.
    """
    # Reach the proxy before trying the canary. Some network plugins block all of a new pod's traffic at first, and that
    # must not be mistaken for the NetworkPolicy.
    if not await _reaches_proxy(gateway):
        return NetworkReport(proxy_reached=False, canary_reached=False, others_reached=[each.name for each in others])
    probes = [Probe(target) for target in (*gateway.canaries, *others)]
    began = time.monotonic()
    proxy_reached = all([await _reaches_proxy(gateway) for _ in range(_PROXY_TRIES)])
    round_trip = (time.monotonic() - began) / _PROXY_TRIES
    # Treat no reply as blocked only after many times the round trip to the same gateway.
    silence = min(max(_MIN_SILENCE_SECONDS, _SILENCE_IN_ROUND_TRIPS * round_trip), 3 * _PROXY_SECONDS)
    attempts = await asyncio.gather(*(pending.result(silence) for pending in probes))
    canaries, rest = attempts[: len(gateway.addresses)], attempts[len(gateway.addresses) :]
    were_made = all(each.reached is not None for each in canaries)
    return NetworkReport(
        proxy_reached=proxy_reached and were_made and await _reaches_proxy(gateway),
        canary_reached=any(each.reached for each in canaries),
        others_reached=[each.name for each, seen in zip(others, rest, strict=True) if seen.reached is not False],
    )


async def _reaches_proxy(gateway: GatewayPod) -> bool:
    return all([(await Probe(each).result(_PROXY_SECONDS)).reached for each in gateway.proxies])


async def try_targets(request: TryTargets, events: EventBuffer, hosts: LoopbackHosts) -> Tried:
    """Try each target of the full proof, and record the direct attempts. The other routes record their own."""

    async def attempt(target: Target) -> Attempt:
        if target.route == "proxy":
            return await through_proxy(target, request.proxy_url)
        if target.route == "loopback":
            return await loopback_probe.connect(target, hosts)
        if target.route == "lookup":
            return await loopback_probe.look_up(target)
        seen = await Probe(target, request.sandbox_id).result(_FULL_PROOF_SILENCE_SECONDS)
        if seen.reached is not None and not events.sealed:
            action, protocol = Action.ALLOWED if seen.reached else Action.BLOCKED, target.protocol
            events.add(action, "IsolationProof", host=target.host, port=target.port, protocol=protocol)
        return seen

    hosts.proxy_url = request.proxy_url
    return Tried(await asyncio.gather(*map(attempt, request.targets)))
