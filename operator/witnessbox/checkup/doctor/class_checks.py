"""Checks the SandboxClass: that the namespace may use it, what its private ranges open, and its warm pods."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address, ip_network

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import Limits, SandboxClass, SandboxClassSpec
from witnessbox.api.status import StartReason
from witnessbox.checkup.doctor.context import DoctorContext, attempted
from witnessbox.checkup.doctor.finding import Finding, combined, failed, failed_as_told, not_checked, passed
from witnessbox.kube.api import ApiError, Manifest
from witnessbox.kube.kinds import ENDPOINT_SLICES, NAMESPACES, NODES, PODS, SERVICES, ours
from witnessbox.policy.lifecycle import pod_status
from witnessbox.policy.network import egress
from witnessbox.policy.network.label_selectors import selects
from witnessbox.policy.planning.pool_size import Sizing
from witnessbox.policy.planning.warm_pools import ANOTHER_IS_REFUSED

# The addresses that were found, by whose they are. None stands for those that could not be read.
OwnAddresses = Mapping[str, Sequence[str] | None]

_OTHER_NODES, _API_SERVER = _FOR_ADMINISTRATORS = "other nodes", "the API server"
_MAX_NODES = 500


async def sandbox_class(context: DoctorContext) -> Finding:
    api, namespace, name = context.connection.api, context.connection.namespace, context.class_name
    classes = {each["metadata"]["name"]: each for each in (await api.get(ours(SandboxClass.plural).path()))["items"]}
    if name not in classes:
        return failed(
            f"There is no class {name!r}.", f"Create it, or give --class one of: {', '.join(classes) or 'none'}."
        )
    spec = SandboxClass.model_validate(classes[name]).spec
    if (selector := spec.namespace_selector) and not context.probe.sandbox_class:
        labels = (await api.get(NAMESPACES.path(name=namespace)))["metadata"].get("labels", {})
        if not selects(selector, labels):
            observed = f"{name} is only for namespaces that match {json.dumps(selector.to_json())}."
            return failed(observed, f"Choose another --class, or have an administrator label {namespace}.")
    parts = await asyncio.gather(attempted(_private_ranges(context, spec)), attempted(_warm_pods(context, spec)))
    return combined(passed(f"The class {name} is open to the namespace {namespace}."), *parts)


def ranges_open_to_tenants(limits: Limits) -> list[str]:
    """The private ranges in which a tenant may be able to choose an address, because it may choose a host's name."""
    has_wildcard = any("*" in rule.host for rule in egress.rules_of(limits.egress, "the class's limits.egress"))
    return (limits.private_ranges or []) if has_wildcard else []


def judge_private_ranges(ranges: Sequence[str], own: OwnAddresses) -> Finding:
    covered = []
    for owner, addresses in own.items():
        pairs = ((each, address) for address in addresses or () for each in ranges)
        if found := next((pair for pair in pairs if ip_address(pair[1]) in ip_network(pair[0], strict=False)), None):
            covered.append(f"{found[0]} covers {owner} ({found[1]})")
    if covered:
        return failed(
            f"The class's limits.egress has a wildcard, and in its limits.privateRanges {', '.join(covered)}. So a "
            "sandbox can reach into the cluster through the proxy.",
            "Narrow limits.privateRanges to the addresses that sandboxes need, or list each host in limits.egress.",
        )
    unread = [owner for owner, addresses in own.items() if addresses is None]
    if missing := [owner for owner in unread if owner not in _FOR_ADMINISTRATORS]:
        return not_checked(
            f"The class's limits.privateRanges could not be compared with the addresses of {', '.join(missing)}.",
            "That takes a probe that starts, and a dry run of a Service in the namespace. Mend what prevents them.",
        )
    compared = ", ".join(owner for owner in own if owner not in unread)
    rest = f" Not checked, as only an administrator may read them: {', '.join(unread)}." if unread else ""
    return passed(f"Its privateRanges cover none of the addresses found for {compared}.{rest}")


def judge_warm_pods(pods: Sequence[Manifest], sizing: Sizing, nodes: Sequence[Manifest] | None) -> Finding:
    """`nodes` are those of the pods, or None if the caller may not read Nodes."""
    sick = {pod["spec"]["nodeName"] for pod in pods if _is_on_silent_node(pod)}
    sick |= {node["metadata"]["name"] for node in nodes or () if _conditions(node).get("Ready") != "True"}
    if sick:
        return failed(
            f"The class has warm pods on nodes that are not Ready: {', '.join(sorted(sick))}.",
            "Have an administrator bring each node back, or switch it off and delete the Node, which removes its pods.",
        )
    for pod in pods:
        cause = pod_status.pending_reason(pod, datetime.now(UTC), pull_seconds=0)
        if cause and cause.reason is Reason.IMAGE_PULL_FAILED:
            return failed_as_told(cause.message, "Check the image in the class's warmPools.")
    size = sizing.fewest if sizing.fewest == sizing.most else f"a pool of {sizing.fewest} to {sizing.most}"
    running = sum(pod.get("status", {}).get("phase") == "Running" for pod in pods)
    rest = " Not checked, as only an administrator may read it: what their nodes report." if nodes is None else ""
    return passed(f"Warm pods that run: {running} of {size}, none on a node that is known to be down.{rest}")


async def _private_ranges(context: DoctorContext, spec: SandboxClassSpec) -> Finding:
    if not (ranges := ranges_open_to_tenants(spec.limits or Limits())):
        return passed("")
    return judge_private_ranges(ranges, await _own_addresses(context))


async def _own_addresses(context: DoctorContext) -> OwnAddresses:
    """Samples each kind of address. The role edit is enough for the first three."""
    api, pod = context.connection.api, (context.probe.pod or {}).get("status", {})
    own: dict[str, list[str] | None] = {
        "pods": [each["ip"] for each in pod.get("podIPs", ())] or None,
        "the probe's node": [each["ip"] for each in pod.get("hostIPs", ())] or None,
        **dict.fromkeys(("Services", *_FOR_ADMINISTRATORS)),
    }
    with suppress(ApiError):  # A dry run stores nothing, and is given an address from the Service range.
        spec = {"ports": [{"port": 80}], "ipFamilyPolicy": "PreferDualStack"}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": {"generateName": "checkup-"}, "spec": spec}
        created = await api.dry_run().create(SERVICES.path(context.connection.namespace), service)
        own["Services"] = created["spec"]["clusterIPs"]
    with suppress(ApiError):
        nodes = (await api.get(NODES.path(), {"limit": str(_MAX_NODES)}))["items"]
        entries = (entry for node in nodes for entry in node["status"].get("addresses", ()))
        own[_OTHER_NODES] = [each["address"] for each in entries if each["type"] in ("InternalIP", "ExternalIP")]
    with suppress(ApiError):
        front = (await api.get(SERVICES.path("default", "kubernetes")))["spec"]["clusterIPs"]
        endpoints = (await api.get(ENDPOINT_SLICES.path("default", "kubernetes")))["endpoints"] or ()
        own[_API_SERVER] = [*front, *(address for each in endpoints for address in each["addresses"])]
    return own


async def _warm_pods(context: DoctorContext, spec: SandboxClassSpec) -> Finding:
    api, namespace = context.connection.api, context.connection.namespace
    entries = [each for each in spec.warm_pools or () if each.namespace == namespace]
    if not (entries and (sizing := Sizing.of(entries)).most):
        return passed("")
    # No warm pod fits the probe. So the operator calls the pool empty only if it cannot plan the pool's pods at all.
    start = context.probe.status and context.probe.status.start
    if start and start.reason == StartReason.POOL_EMPTY:
        return failed("The class's warm pool makes no pods.", start.message.partition(". ")[2] or start.message)
    if start and (refusal := start.message.partition(ANOTHER_IS_REFUSED)[2].strip()):
        return failed("One of the class's warm pools makes no pods.", refusal)
    selector = {"labelSelector": f"{names.SANDBOX_LABEL}={names.NOT_ADOPTED}"}
    listed = (await api.get(PODS.path(namespace), selector))["items"]
    pods = [pod for pod in listed if _is_of_class(pod, context.class_name)]
    nodes = None
    with suppress(ApiError):
        node_names = {pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]}
        nodes = [node for name in node_names if (node := await api.find(NODES.path(name=name)))]
    return judge_warm_pods(pods, sizing, nodes)


def _is_of_class(pod: Manifest, class_name: str) -> bool:
    return any(owner["name"] == class_name for owner in pod["metadata"].get("ownerReferences", ()))


def _is_on_silent_node(pod: Manifest) -> bool:
    """When a node stops reporting, the control plane turns its pods' Ready off, and leaves their ContainersReady on."""
    conditions = _conditions(pod)
    is_marked = (conditions.get("Ready"), conditions.get("ContainersReady")) == ("False", "True")
    return is_marked and not pod["spec"].get("readinessGates")


def _conditions(manifest: Manifest) -> dict[str, str]:
    return {each["type"]: each["status"] for each in manifest.get("status", {}).get("conditions", ())}
