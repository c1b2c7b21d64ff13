"""A class's podLabels, podAnnotations and lowPortsSysctl."""

import pytest

from e2e.support.harness import events, message, outcome, python, results, shell, until
from e2e.support.pools import Pool, start_of
from e2e.support.refusals import refusing_sysctls

pytestmark = pytest.mark.slow

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"


def consolidate(tenant):
    """Evict, as Karpenter does to empty a node, every sandbox pod that has not opted out. Return their names."""
    pods = [each["metadata"] for each in tenant.sandbox_pods()]
    names = {each["name"] for each in pods if each["annotations"].get(DO_NOT_DISRUPT) != "true"}
    for name in names:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        tenant.request("POST", f"{tenant.url('Pod', name)}/eviction", json=eviction)
    return names


def test_a_pools_pods_follow_the_class_and_only_those_with_work_hold_their_node(tenant):
    with Pool.open(tenant, podLabels={"team": "a"}) as pool:
        (first,) = pool.full()
        pool.edit(podLabels={"team": "b"}, podAnnotations={"example.org/owner": "b"})
        until(lambda: first not in pool.pods(), "the old pod to go")
        pool.full()
        warm = tenant.reaches(tenant.sandbox(**pool.sandbox()), "Running")
        cold = tenant.reaches(tenant.sandbox(**pool.sandbox(resources={"cpu": "500m"})), "Running")

        assert [start_of(each)[0] for each in (warm, cold)] == ["Warm", "Cold"]
        for metadata in (tenant.pod_of(each)["metadata"] for each in (warm, cold)):
            assert (metadata["labels"]["team"], metadata["annotations"]["example.org/owner"]) == ("b", "b")
        waiting = set(pool.full())
        assert consolidate(tenant) == waiting


def test_a_policy_that_selects_a_classs_label_is_a_conflict_before_any_pod_is_made(tenant, new_class):
    opening = {"podSelector": {"matchLabels": {"team": "a"}}, "policyTypes": ["Egress"], "egress": [{}]}
    tenant.create("NetworkPolicy", "team-a", spec=opening)
    labels = [{"team": "a"}, {"team": "b"}, {"witnessbox.dev/sandbox": "warm"}]

    runs = [tenant.start_run(shell("true"), sandbox={"sandboxClassName": new_class(podLabels=each)}) for each in labels]
    selected, other, forged = map(tenant.ended, runs)

    assert (outcome(selected), "podName" in selected["status"]) == (("ERROR", "PolicyConflict"), False)
    assert outcome(other) == ("PASS", "Passed")
    assert outcome(forged) == ("ERROR", "InvalidSpec")
    assert "podLabels of class" in message(forged)


LOOKUP = """
import socket
try:
    socket.getaddrinfo("kubernetes.default.svc.cluster.local", 443)
except socket.gaierror:
    print("failed")
# That the kernel refuses the query is what spares a resolver its timeout.
with socket.socket(type=socket.SOCK_DGRAM) as query:
    query.settimeout(30)
    query.connect(("127.0.0.53", 53))
    query.send(bytes(12) + b"\\1a\\0\\0\\1\\0\\1")
    try:
        query.recv(512)
        print("answered")
    except ConnectionRefusedError:
        print("refused")
"""


def test_where_sysctls_are_refused_the_refusal_names_the_setting_and_that_works(tenant, cluster, new_class):
    with refusing_sysctls(tenant):
        refused = tenant.run(shell("true"))
        run = tenant.run(python(LOOKUP), sandbox={"sandboxClassName": new_class(lowPortsSysctl=False)})

    assert outcome(refused) == ("ERROR", "PodRejected")
    assert "lowPortsSysctl: false" in message(refused)
    assert outcome(run) == ("PASS", "Passed"), message(run)
    assert any("DNS lookups" in each for each in run["status"]["scope"]["notClaimed"])
    # containerd 2, which kind has, opens the low ports by itself. The supervisor's name server then works as ever.
    is_recorded = bool(events(tenant.record(run), "BLOCKED"))
    assert results(run)["check"]["stdout"].split() == ["failed", "answered" if is_recorded else "refused"]
    assert cluster.is_kind or not is_recorded
    assert run["status"]["egressWithoutProxy"] is is_recorded
