"""Compares the pod that the API server holds with the pod that was asked for.

Everything asked for must be there, and anything more must be known to be harmless. A field that a later Kubernetes
adds is therefore refused until it is listed here, and never trusted by accident.
"""

from collections.abc import Iterator
from typing import Any

from witnessbox.api.base import amount
from witnessbox.api.names import AMBIENT_MESH_LABEL, SANDBOX_CONTAINER, SANDBOX_LABEL
from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.isolation.image_references import is_same_image

Manifest = dict[str, Any]

# Defaults of the API server, and what schedulers, LimitRanges, RuntimeClasses and OpenShift add. `[]` is any item.
_MAY_BE_ADDED = {
    *("nodeName", "schedulerName", "schedulingGates", "priority", "preemptionPolicy", "overhead", "readinessGates"),
    *("serviceAccount", "serviceAccountName", "topologySpreadConstraints", "nodeSelector"),
    *("runtimeClassName", "securityContext.fsGroup", "securityContext.fsGroupChangePolicy"),
    "securityContext.seLinuxChangePolicy",
    *("[].resizePolicy", "[].terminationMessagePolicy"),
}
_MAY_CHANGE = {
    "affinity",
    "tolerations",
    "imagePullSecrets",
    "[].imagePullPolicy",  # The admission plugin AlwaysPullImages overwrites it.
    "[].resources.requests.cpu",
    "[].resources.requests.memory",
    "[].resources.requests.ephemeral-storage",
    "[].resources.limits.ephemeral-storage",  # Each volume has a limit of its own.
}
_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"  # The API server copies appArmorProfile into this.
_EXTRA_NETWORKS = "k8s.v1.cni.cncf.io/networks"  # Asks for further networks, which no NetworkPolicy covers.
_WEBHOOK_REMEDY = (
    f"Exclude pods that have the label {SANDBOX_LABEL} from it, or put its opt-out into the class's podLabels or "
    "podAnnotations."
)
_LIMITS_REMEDY = (
    "Some platforms, such as GKE Autopilot, set limits to the requests or round them up. There, give the class "
    "defaults.resources and helperResources that the platform accepts, and requests that are as high as the limits."
)


def check_admitted(wanted: Manifest, admitted: Manifest) -> None:
    """Raises TerminalError if the admitted pod differs from the wanted one in a way that is not known to be
    harmless."""
    if changes := list(differences(wanted, admitted)):
        remedy = _LIMITS_REMEDY if all(".resources.limits." in each for each in changes) else _WEBHOOK_REMEDY
        raise TerminalError(
            Reason.POD_ALTERED,
            f"The pod is not the one that Witnessbox asked for: {'; '.join(changes[:5])}. A mutating webhook is the "
            f"usual cause. {remedy}",
        )


def still_wanted(wanted: Manifest, running: Manifest) -> Manifest:
    """What to compare a pod with after it has passed `check_admitted` once.

    Only its label, images and ephemeral containers are checked again. The rest is taken from the running pod, because
    an upgraded operator may build pods differently.
    """
    images = {container["name"]: container["image"] for container in wanted["spec"]["containers"]}
    containers = [{**each, "image": images.get(each["name"], each["image"])} for each in running["spec"]["containers"]]
    return {
        "metadata": {"labels": {SANDBOX_LABEL: wanted["metadata"]["labels"][SANDBOX_LABEL]}},
        "spec": {**running["spec"], "containers": containers, "ephemeralContainers": []},
    }


def differences(wanted: Manifest, admitted: Manifest) -> Iterator[str]:
    """Yields a phrase for each difference that is not known to be harmless."""
    # Pods of version 0.1.0 lack the mesh's label. If a mesh does capture a pod, the network proof shows it.
    labels = {AMBIENT_MESH_LABEL: wanted["metadata"]["labels"].get(AMBIENT_MESH_LABEL)}
    labels |= admitted["metadata"].get("labels", {})
    for key, value in wanted["metadata"]["labels"].items():
        if labels.get(key) != value:
            yield f"the label {key} was changed"
    for key, value in admitted["metadata"].get("annotations", {}).items():
        if key == _EXTRA_NETWORKS or (key.startswith(_APPARMOR) and value != _apparmor_annotation(wanted)):
            yield f"the annotation {key} was added"
    for kind in (*_CONTAINER_LISTS, "volumes"):
        yield from _named_items(kind, wanted["spec"].get(kind, []), admitted["spec"].get(kind, []))
    rest = [
        {key: value for key, value in pod["spec"].items() if key not in (*_CONTAINER_LISTS, "volumes")}
        for pod in (wanted, admitted)
    ]
    yield from _compare("", "spec", *rest)


def _named_items(kind: str, wanted: list[Manifest], admitted: list[Manifest]) -> Iterator[str]:
    wanted_items, admitted_items = ({item["name"]: item for item in items} for items in (wanted, admitted))
    for name in {**wanted_items, **admitted_items}:
        yield from _compare("[]", f"spec.{kind}[{name}]", wanted_items.get(name), admitted_items.get(name))


def _compare(rule: str, where: str, wanted: Any, admitted: Any) -> Iterator[str]:
    """Compares one field. `rule` is its path as the tables above spell it, and `where` is its path for messages."""
    if wanted == admitted or rule in _MAY_CHANGE or (wanted is None and rule in _MAY_BE_ADDED):
        return
    if rule == "securityContext.seLinuxOptions" and admitted.keys() == {"level"}:
        return  # OpenShift adds a level. An SELinux type, role or user could lift the confinement.
    if wanted is None or admitted is None:
        yield f"{where} was {'added' if wanted is None else 'removed'}"
    elif rule == "nodeSelector":
        if not wanted.items() <= admitted.items():
            yield f"{where} was changed"
    elif isinstance(wanted, dict) and isinstance(admitted, dict):
        for key in {**wanted, **admitted}:
            yield from _compare(f"{rule}.{key}".lstrip("."), f"{where}.{key}", wanted.get(key), admitted.get(key))
    elif not _is_as_good(rule, where, wanted, admitted):
        yield f"{where} was changed"


def _is_as_good(rule: str, where: str, wanted: Any, admitted: Any) -> bool:
    if rule == "restartPolicy":  # As in the pods of version 0.1.0. Such a sandbox ends when its container is killed.
        return bool(admitted == "Never")
    if rule == "[].image":
        return is_same_image(wanted, admitted)
    if rule == "[].securityContext.capabilities.drop":
        return set(wanted) <= set(admitted)
    if rule.startswith("[].resources.limits.") and f"[{SANDBOX_CONTAINER}]" not in where:
        return amount(wanted) <= amount(admitted)  # A helper runs no user code, so it may get more.
    if rule.startswith("[].resources.") or rule.endswith(".sizeLimit"):
        return amount(wanted) == amount(admitted)
    return False


def _apparmor_annotation(pod: Manifest) -> str:
    profile = pod["spec"]["securityContext"].get("appArmorProfile", {})
    return f"localhost/{profile['localhostProfile']}" if "localhostProfile" in profile else "runtime/default"
