import pytest

from e2e.support.harness import message, outcome, python, reason, results, sandbox_container, shell

TRUE = shell("true")


def test_a_class_is_only_for_the_namespaces_that_it_selects(new_tenant, new_class):
    sandbox = {"sandboxClassName": new_class(namespaceSelector={"matchLabels": {"team": "a"}})}

    assert outcome(new_tenant(labels={"team": "a"}).run(TRUE, sandbox=sandbox)) == ("PASS", "Passed")
    assert outcome(new_tenant(labels={"team": "b"}).run(TRUE, sandbox=sandbox)) == ("ERROR", "ClassNotAllowed")


@pytest.mark.parametrize(
    ("spec", "refusal", "cause"),
    [
        ({"sandbox": {"sandboxClassName": "nope"}}, "ClassNotFound", 'there is no class "nope"'),
        ({"sandbox": {"resources": {"memory": "9Gi"}}}, "LimitExceeded", "limits.resources.memory of 8Gi"),
        ({"timeout": "25h"}, "LimitExceeded", "limits.ttl of 24h"),
        (
            {"sandbox": {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "prod", "key": "a"}}}]}},
            "LimitExceeded",
            "the Secret prod",
        ),
        (
            {"sandbox": {"workspace": {"persistentVolumeClaim": {"claimName": "prod"}}}},
            "LimitExceeded",
            "the claim prod",
        ),
        ({"sandbox": {"workspace": {"files": {"../a": ""}}}}, "InvalidSpec", '"../a"'),
        (
            {"sandbox": {"volumes": [{"mountPath": "/etc", "persistentVolumeClaim": {"claimName": "sandbox-a"}}]}},
            "InvalidSpec",
            "overlaps /etc",
        ),
    ],
)
def test_what_can_be_refused_without_a_pod_is(tenant, spec, refusal, cause):
    run = tenant.run(TRUE, **spec)

    assert outcome(run) == ("ERROR", refusal)
    assert cause in message(run)
    assert "podName" not in run["status"]


def test_defaults_fill_in_and_limits_bound_the_image(tenant, cluster, new_class):
    env = [{"name": "A", "value": "class"}, {"name": "B", "value": "class"}]
    defaults = {"image": cluster.images.busybox, "env": env, "command": ["sh", "-c", "echo $A $B; ulimit -u"]}
    name = new_class(defaults={**defaults, "resources": {"pids": 33}})

    sandbox = tenant.ended(tenant.sandbox(sandboxClassName=name, env=[{"name": "B", "value": "own"}]))
    assert sandbox["status"]["result"]["stdout"] == "class own\n33\n"
    assert sandbox["status"]["plan"]["image"] == cluster.images.busybox
    assert reason(tenant.ended(tenant.sandbox(sandboxClassName=name, image=cluster.images.runner))) == "LimitExceeded"


def test_every_field_of_resources_is_in_force(tenant):
    code = """
import glob, os, resource
def first(*paths):
    return next(open(path).read().split()[0] for path in paths if os.path.exists(path))
print(first("/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us"))
print(first("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"))
print(resource.getrlimit(resource.RLIMIT_NPROC)[1], resource.getrlimit(resource.RLIMIT_FSIZE)[1])
for folder in ("/tmp", "/var/tmp", "/dev/shm"):
    print(os.statvfs(folder).f_blocks * os.statvfs(folder).f_frsize)
"""
    resources = {"cpu": "0.5", "memory": "200Mi", "pids": 77, "tmpSize": "3Mi", "scratchSize": "5Mi"}
    seen = results(tenant.run(python(code), sandbox={"resources": resources}))["check"]["stdout"].split()

    assert list(map(int, seen)) == [50_000, 200 * 2**20, 77, 5 * 2**20, *[3 * 2**20] * 3]


def test_a_class_shapes_the_pod(tenant, cluster_object, new_class):
    runtime = cluster_object("RuntimeClass", handler="alternate", overhead={"podFixed": {"memory": "1Mi"}})
    linux = {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}
    node_affinity = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [linux]}]}
    }
    scheduling = {
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "example.org/untrusted", "operator": "Exists", "value": ""}],
        "affinity": {"nodeAffinity": node_affinity},
    }
    name = new_class(
        runtimeClassName=runtime["metadata"]["name"],
        scheduling=scheduling,
        imagePullSecrets=[{"name": "registry"}],
        requests={"cpu": "25m", "memory": "1Gi"},
    )

    spec = tenant.pod_of(tenant.reaches(tenant.sandbox(sandboxClassName=name), "Running"))["spec"]

    assert spec["runtimeClassName"] == runtime["metadata"]["name"]
    assert (spec["nodeSelector"], spec["affinity"]) == (scheduling["nodeSelector"], scheduling["affinity"])
    assert {"key": "example.org/untrusted", "operator": "Exists"} in spec["tolerations"]
    assert spec["imagePullSecrets"] == [{"name": "registry"}]
    assert sandbox_container(spec)["resources"]["requests"] == {"cpu": "25m", "memory": str(512 * 2**20)}


def test_devices_and_an_apparmor_profile_reach_a_pod_that_no_node_can_take(tenant, new_class):
    profile = {"type": "Localhost", "localhostProfile": "strict"}
    name = new_class(extendedResources={"example.org/widget": 2}, appArmorProfile=profile)

    sandbox = tenant.reaches(tenant.sandbox(sandboxClassName=name), "Unschedulable")

    assert "Insufficient example.org/widget" in message(sandbox)
    spec = tenant.pod_of(sandbox)["spec"]
    assert spec["securityContext"]["appArmorProfile"] == profile
    assert sandbox_container(spec)["resources"]["limits"]["example.org/widget"] == "2"


def test_uids_come_from_an_openshift_range_and_are_never_shared(new_tenant):
    tenant = new_tenant(annotations={"openshift.io/sa.scc.uid-range": "1000770000/2"})
    sandboxes = [tenant.sandbox(command=["sh", "-c", "id -u; sleep 600"]) for _ in range(2)]

    assert {tenant.logged(sandbox, "100077") for sandbox in sandboxes} == {"1000770000\n", "1000770001\n"}
    assert "uids" in message(tenant.reaches(tenant.sandbox(), "QuotaExceeded"))
