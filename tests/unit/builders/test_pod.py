import json
import re

import pytest

from unit.support.factories import RUNNER, UID, bounds_of, plan_of, pod_of, sandbox, secret_env, volume, witness_run
from witnessbox.builders.namespace import network_policy, resource_quota
from witnessbox.builders.pod import build_pod
from witnessbox.policy.pod_name import pod_name
from witnessbox.wire.shared.pod_layout import Listener

OPEN = {"images": ["*"], "secretNames": ["*"], "claimNames": ["*"], "egress": [{"host": "*"}]}
WRITABLE, ACCOUNTS = ["/dev/shm", "/scratch", "/tmp", "/var/tmp"], ["/etc/passwd", "/etc/group"]


def spec_of(**spec):
    return pod_of(sandbox(**spec), limits=OPEN)["spec"]


def by_name(spec):
    return {each["name"]: each for each in (*spec.get("initContainers", ()), *spec["containers"])}


def mounts(container, read_only):
    return [each["mountPath"] for each in container["volumeMounts"] if each.get("readOnly", False) == read_only]


def volumes(spec):
    return {each.pop("name"): each for each in spec["volumes"]}


@pytest.mark.parametrize("name", ["a", "7", "a.b.c", "a" * 63, "a" * 64, "a" * 253, "a" * 47 + ".b"])
def test_a_pod_name_is_a_host_name_of_its_own(name):
    assert re.fullmatch(r"wbx-[a-z0-9]([-a-z0-9]{0,46}[a-z0-9])?-[0-9a-f]{10}", pod_name(name, "uid"))
    assert pod_name(name, "uid") != pod_name(name, "another uid")


@pytest.mark.parametrize(
    ("image", "policy", "expected"),
    [
        (RUNNER, "Always", {"sandbox": "Always", "workspace": "Always"}),
        ("other", "OnFailure", {"install": "OnFailure", "prepare": None, "sandbox": None, "workspace": "OnFailure"}),
        (RUNNER, None, {"sandbox": None, "workspace": None}),
    ],
)
def test_the_runners_pull_policy_is_for_the_runner_alone(image, policy, expected):
    plan = plan_of(sandbox(image=image, workspace={"upload": {}}), limits=OPEN)
    spec = build_pod(plan, dict.fromkeys(Listener, ""), "sandboxes", policy)["spec"]

    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    assert {each["name"]: each.get("imagePullPolicy") for each in containers} == expected


def test_every_container_is_locked_down():
    spec = spec_of(image="other", workspace={"upload": {}})
    assert spec["securityContext"] == {
        "runAsNonRoot": True,
        "runAsUser": UID,
        "runAsGroup": UID,
        "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}],
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    assert (spec["automountServiceAccountToken"], spec["enableServiceLinks"]) == (False, False)
    assert (spec["restartPolicy"], spec["dnsPolicy"], spec["priorityClassName"]) == ("OnFailure", "None", "sandboxes")
    assert spec["dnsConfig"] == {"nameservers": ["127.0.0.53"]}
    locked = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    containers = [*spec["initContainers"], *spec["containers"]]
    assert [(each["name"], each["image"], each["securityContext"]) for each in containers] == [
        ("install", RUNNER, locked),
        ("prepare", "other", locked),
        ("sandbox", "other", locked),
        ("workspace", RUNNER, locked),
    ]
    assert [each["command"][-1] for each in containers[2:]] == ["supervisor-hash", "workspace-hash"]


def test_only_a_class_that_says_so_drops_the_sysctl():
    kept, dropped = (pod_of(sandbox(), lowPortsSysctl=value)["spec"] for value in (True, False))
    assert kept == spec_of()
    del kept["securityContext"]["sysctls"]
    kept["dnsConfig"]["options"] = [{"name": "timeout", "value": "0"}]
    assert dropped == kept


@pytest.mark.parametrize("class_spec", [{"subPathMounts": False}, {"runtimeClassName": "kata"}])
def test_without_sub_path_mounts_the_plainest_pod_has_one_container(class_spec):
    spec = pod_of(sandbox(), **class_spec)["spec"]
    (container,) = spec["containers"]
    assert "initContainers" not in spec
    assert (mounts(container, False), mounts(container, True)) == (["/tmp", "/var/tmp", "/dev/shm", "/scratch"], [])
    assert "subPath" not in json.dumps(spec)
    assert volumes(spec)["dev-shm"] == {"emptyDir": {"medium": "Memory", "sizeLimit": "67108864"}}


@pytest.mark.parametrize(
    ("spec", "ranges", "order"),
    [
        ({}, [], "workspace+hook sandbox"),
        ({}, [{"max": {"cpu": "4"}}], "workspace+hook sandbox"),
        ({}, [{"type": "Pod", "max": {"cpu": "1"}}], "prepare sandbox"),
        ({"workspace": {"upload": {}}}, [{"type": "Pod", "max": {"cpu": "4"}}], "workspace+hook sandbox"),
        ({"image": "other"}, [], "install prepare sandbox"),
        ({"writableImagePaths": ["/opt"]}, [], "prepare sandbox workspace"),
    ],
)
def test_one_helper_prepares_the_folders_before_the_sandbox_is_created(spec, ranges, order):
    containers = by_name(pod_of(sandbox(**spec), bounds=bounds_of(*ranges), limits=OPEN)["spec"])
    assert [name + "+hook" * ("lifecycle" in each) for name, each in containers.items()] == order.split()


@pytest.mark.parametrize(
    ("resources", "in_memory"), [(None, ["dev-shm"]), ({"tmpSize": "8Mi"}, ["tmp", "var-tmp", "dev-shm"])]
)
def test_tmp_is_on_disk_unless_it_is_given_a_size(resources, in_memory):
    assert [name for name, each in volumes(spec_of(resources=resources)).items() if "Memory" in str(each)] == in_memory


def test_a_tenants_text_stays_out_of_the_pod():
    env = [{"name": "TENANT_A", "value": "TENANT"}, secret_env("TENANT_B")]
    contents = {"env": env, "workspace": {"files": {"TENANT": "TENANT"}}}
    box = sandbox(command=["TENANT"], **contents)
    box.metadata.labels = box.metadata.annotations = {"TENANT": "TENANT"}
    run = witness_run(sandbox=contents, capsules={"path": "TENANT"}, witnesses=[{"name": "TENANT", "command": ["x"]}])
    pods = [pod_of(owner, limits=OPEN) for owner in (box, run)]
    assert "TENANT" not in json.dumps(pods)
    assert pods[0]["spec"] == pods[1]["spec"]


def test_the_owner_controls_the_pod():
    metadata = pod_of(witness_run())["metadata"]
    assert (metadata["namespace"], metadata["labels"]["witnessbox.dev/sandbox"]) == ("team", "owner-uid")
    (owner,) = metadata["ownerReferences"]
    assert (owner["kind"], owner["name"], owner["uid"], owner["controller"]) == (
        "WitnessRun",
        "demo",
        "owner-uid",
        True,
    )


def test_class_settings_reach_the_pod():
    profiles = {
        "seccompProfile": {"type": "Localhost", "localhostProfile": "strict.json"},
        "appArmorProfile": {"type": "RuntimeDefault"},
    }
    scheduling = {"nodeSelector": {"a": "b"}, "tolerations": [{"key": "c"}], "affinity": {"nodeAffinity": {}}}
    direct = {"runtimeClassName": "gvisor", "imagePullSecrets": [{"name": "registry"}]}
    spec = pod_of(
        sandbox(resources={"cpu": "0.5"}),
        **profiles,
        **direct,
        scheduling=scheduling,
        limits={"ttl": "2h"},
        requests={"cpu": 4, "memory": "1Mi"},
        extendedResources={"example.org/gpu": 1},
    )["spec"]
    assert spec.items() >= {**direct, **scheduling, "activeDeadlineSeconds": 7260}.items()
    assert spec["securityContext"].items() >= profiles.items()
    assert spec["containers"][0]["resources"] == {
        "limits": {"cpu": "500m", "memory": "536870912", "example.org/gpu": "1"},
        "requests": {"cpu": "500m", "memory": "1048576", "example.org/gpu": "1"},
    }


@pytest.mark.parametrize(
    ("paths", "writable", "read_only"),
    [([], [], ["/work"]), (["out", "a/b"], ["/work/a/b", "/work/out"], ["/work"]), (["."], ["/work"], [])],
)
def test_only_writable_paths_of_the_workspace_are_writable(paths, writable, read_only):
    container = by_name(spec_of(workspace={"upload": {}, "writablePaths": paths}))["sandbox"]
    assert (mounts(container, False), mounts(container, True)) == ([*WRITABLE, *writable], [*ACCOUNTS, *read_only])


@pytest.mark.parametrize("source", [{"configMap": {"name": "a"}}, {"persistentVolumeClaim": {"claimName": "a"}}])
def test_only_the_sidecar_sees_the_source(source):
    sidecar, container = spec_of(workspace=source)["containers"]
    assert (mounts(container, True), mounts(sidecar, True)) == ([*ACCOUNTS, "/work"], ["/.witnessbox-source"])


@pytest.mark.parametrize(("secret", "credential"), [(None, []), ("deploy-key", ["/.witnessbox-credential"])])
def test_a_repository_and_its_credential_are_the_sidecars_alone(secret, credential):
    spec = spec_of(image="other", workspace={"git": {"url": "https://git.example.org/a", "secretName": secret}})
    *others, sidecar = by_name(spec).values()
    assert (mounts(sidecar, False), mounts(sidecar, True)) == (["/.witnessbox-work", "/.witnessbox-source"], credential)
    assert not {"source", "credential"} & {each["name"] for other in others for each in other["volumeMounts"]}
    assert "deploy-key" not in json.dumps([*others, sidecar])
    assert not spec.get("shareProcessNamespace")
    assert volumes(spec).get("credential") == (secret and {"secret": {"secretName": secret, "defaultMode": 0o444}})


def test_a_claim_is_listed_once_and_read_only():
    workspace = {"persistentVolumeClaim": {"claimName": "a"}}
    spec = spec_of(workspace=workspace, volumes=[volume("/x", "a"), volume("/y", "b"), volume("/z", "a")])
    claims = [each["persistentVolumeClaim"] for each in spec["volumes"] if "persistentVolumeClaim" in each]
    assert claims == [{"claimName": "a", "readOnly": True}, {"claimName": "b", "readOnly": True}]
    assert mounts(by_name(spec)["sandbox"], True) == [*ACCOUNTS, "/work", "/x", "/y", "/z"]


def test_referenced_values_arrive_as_files():
    optional = {"name": "C", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "c", "optional": True}}}
    spec = spec_of(env=[{"name": "A"}, secret_env("B"), optional])
    assert volumes(spec)["env"]["projected"]["sources"] == [
        {"secret": {"name": "sandbox-token", "items": [{"key": "token", "path": "1"}]}},
        {"configMap": {"name": "settings", "optional": True, "items": [{"key": "c", "path": "2"}]}},
    ]


def test_the_network_policy_opens_only_the_servers_ports():
    def peer(component):
        labels = {"app.kubernetes.io/name": "witnessbox", "app.kubernetes.io/component": component}
        namespace = {"matchLabels": {"kubernetes.io/metadata.name": "system"}}
        return {"namespaceSelector": namespace, "podSelector": {"matchLabels": labels}}

    def ports(*numbers):
        return [{"protocol": "TCP", "port": number} for number in numbers]

    assert network_policy("team", "system")["spec"] == {
        "podSelector": {"matchExpressions": [{"key": "witnessbox.dev/sandbox", "operator": "Exists"}]},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": [peer("operator"), peer("gateway")], "ports": ports(61700, 61701)}],
        "egress": [{"to": [peer("gateway")], "ports": ports(3128)}],
    }


def test_the_quota_leaves_neighbours_alone():
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": ["sandboxes"]}
    quota = resource_quota("team", {"pods": "5"}, "sandboxes")
    assert quota["spec"] == {"hard": {"pods": "5"}, "scopeSelector": {"matchExpressions": [scope]}}
