"""What managed platforms and policy engines do to a pod on its way in, re-created with a real webhook."""

import pytest

from e2e.support.harness import message, outcome, restricted_pod, results, sandbox_container, shell
from e2e.support.webhooks import install_webhook

pytestmark = pytest.mark.slow

FILES = {"files": {"a": "b"}}


def admitted(tenant, owner_name):
    """An ordinary pod with this owner, as the webhook leaves it."""
    owner = {"apiVersion": "v1", "kind": "Pod", "name": owner_name, "uid": "0"}
    spec = restricted_pod(tenant.cluster.images.runner, ["true"])
    pod = {"metadata": {"name": "ordinary", "ownerReferences": [owner]}, "spec": spec}
    return tenant.request("POST", tenant.url("Pod"), json=pod, params={"dryRun": "All"})


def test_known_injectors_leave_a_sandbox_alone_and_a_class_opts_out_of_others(
    tenant, cluster_object, new_class, tmp_path
):
    platforms = {"aks": "aks", "ambient": "ambient", "agent": "agent", "opted-out": "agent"}
    install_webhook(tenant, cluster_object, tmp_path, platforms)
    opting_out = new_class(podAnnotations={"example.org/agent": "off"})

    runs = {name: tenant.start_run(shell("true"), name=name) for name in ("aks", "agent")}
    runs["opted-out"] = tenant.start_run(shell("true"), name="opted-out", sandbox={"sandboxClassName": opting_out})
    in_mesh = tenant.run(shell("true"), name="ambient", dryRun=True)["status"]["dryRun"]["pod"]
    runs = {name: tenant.ended(run) for name, run in runs.items()}

    assert "HTTPS_PROXY" in str(admitted(tenant, "aks"))
    assert outcome(runs["aks"]) == outcome(runs["opted-out"]) == ("PASS", "Passed")
    assert "ambient.istio.io/redirection" in admitted(tenant, "ambient")["metadata"]["annotations"]
    assert "ambient.istio.io/redirection" not in in_mesh["metadata"]["annotations"]
    assert outcome(runs["agent"]) == ("ERROR", "PodAltered")
    assert "podAnnotations" in message(runs["agent"])


def test_on_autopilot_each_failure_names_the_setting_that_cures_it(tenant, cluster_object, new_class, tmp_path):
    platforms = dict.fromkeys(("no-disk", "disk"), "autopilot")
    platforms |= dict.fromkeys(("lowered", "guaranteed"), "autopilot_without_bursting")
    install_webhook(tenant, cluster_object, tmp_path, platforms)
    size = {"cpu": "100m", "memory": "128Mi"}
    with_disk = new_class(requests={"ephemeralStorage": "9Gi"})
    guaranteed = new_class(
        defaults={"resources": size}, requests=size, helperResources={"requests": size, "limits": size}
    )

    def start(name, script, class_name="default"):
        sandbox = {"sandboxClassName": class_name, "workspace": FILES}
        return tenant.start_run(shell(script, timeout="80s"), name=name, sandbox=sandbox)

    # The pod that asks for disk fills it first, and must outlive the other.
    fill = "head -c 64M /dev/zero > /scratch/big; echo filled"
    roomy = tenant.sandbox(
        "disk", sandboxClassName=with_disk, workspace=FILES, command=["sh", "-c", f"{fill}; sleep 600"]
    )
    tenant.logged(roomy, "filled")
    runs = [start("no-disk", f"{fill}; sleep 600"), start("lowered", "true"), start("guaranteed", "cat a", guaranteed)]
    no_disk, lowered, exact = (tenant.ended(run, 120) for run in runs)

    assert outcome(no_disk) == ("ERROR", "Evicted")
    assert "requests.ephemeralStorage" in message(no_disk)
    assert tenant.refresh(roomy)["status"]["phase"] == "Running"
    limits = sandbox_container(tenant.pod_of(roomy)["spec"])["resources"]["limits"]
    assert limits["ephemeral-storage"] == str(3 * 2**30 + 64 * 2**20)
    assert outcome(lowered) == ("ERROR", "PodAltered")
    assert "requests that are as high as the limits" in message(lowered)
    assert outcome(exact) == ("PASS", "Passed"), message(exact)


def test_an_image_that_kyverno_spells_out_and_pins_runs_and_no_other_does(tenant, cluster, cluster_object, tmp_path):
    name = tenant.namespace
    cluster.tag_image(cluster.images.busybox, f"docker.io/library/{name}:3.12")
    digest = tenant.run(shell("true"), sandbox={"image": f"{name}:3.12"})["status"]["scope"]["imageDigest"]
    cluster.tag_image(cluster.images.busybox, f"docker.io/library/{name}@{digest}")
    rewritten = {"pinned": f"docker.io/{name}:3.12@{digest}", "other": f"docker.io/{name}:3.13@{digest}"}
    patches = {
        owner: [{"op": "replace", "path": "/spec/containers/0/image", "value": image}]
        for owner, image in rewritten.items()
    }
    install_webhook(tenant, cluster_object, tmp_path, patches)

    runs = [tenant.start_run(shell("echo ran"), name=owner, sandbox={"image": f"{name}:3.12"}) for owner in rewritten]
    pinned, other = map(tenant.ended, runs)

    assert outcome(pinned) == ("PASS", "Passed"), message(pinned)
    assert results(pinned)["check"]["stdout"] == "ran\n"
    assert outcome(other) == ("ERROR", "PodAltered")
