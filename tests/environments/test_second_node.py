"""A second node, on containerd 2. It is cordoned, cut off and mended, and switched off."""

import collections
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaos.counter import Counter
from e2e.support.harness import Kube, condition, message, outcome, reason, shell, until
from e2e.support.pools import Pool, start_of
from environments import checks
from environments.second_node import ONLY_THERE, RATHER_THERE, SecondNode
from witnessbox import ClusterError

pytestmark = pytest.mark.environment

FIRST, SECOND = "node", SecondNode.name
# It returns once the node is cut off, because the gateway's proxy then answers no more.
UNTIL_CUT_OFF = "while curl -sf -m 5 http://echo.witnessbox.internal >/dev/null; do sleep 0.5; done"


@pytest.fixture(scope="module", autouse=True)
def node(cluster):
    with SecondNode.joined() as joined:
        yield joined
    admin = Kube(cluster)
    assert [each["metadata"]["name"] for each in admin.list("Node")] == [FIRST]
    assert admin.list("Pod", fieldSelector=f"spec.nodeName={SECOND}") == []


@pytest.fixture
def there(cluster):
    """Starts work on the second node, and counts each execution of its code at a server on the first."""
    with Counter.open(cluster) as counter:
        sandbox_class = counter.home.admin.get("SandboxClass", counter.class_name)
        counter.home.admin.patch(sandbox_class, {"spec": {"scheduling": ONLY_THERE}})
        yield CountedWork(counter)


class CountedWork:
    def __init__(self, counter):
        self._counter = counter
        self._spec = {"sandboxClassName": counter.class_name, "egress": counter.egress}

    def run(self, tenant, name, script, **spec):
        witness = shell(self._counter.script(name, "check", script), timeout="5m")
        return self._begun(tenant.start_run(witness, name=name, sandbox=self._spec, **{"timeout": "10m", **spec}))

    def sandbox(self, tenant, name):
        command = ["sh", "-c", self._counter.script(name, "command", "sleep 900")]
        return self._begun(tenant.sandbox(name, command=command, **self._spec))

    def executions(self):
        return collections.Counter(subject for subject, _ in {(c.subject, c.execution) for c in self._counter.calls()})

    def _begun(self, resource):
        until(lambda: resource["metadata"]["name"] in self.executions(), f"{resource['metadata']['name']} to begin")
        return resource


def is_ready(tenant):
    return condition(tenant.admin.get("Node", SECOND))["status"] == "True"


def nodes_of_live_pods(pool):
    return [pod["spec"].get("nodeName") for pod in pool.pods().values() if "deletionTimestamp" not in pod["metadata"]]


def until_full_on(pool, name):
    def is_full():
        return nodes_of_live_pods(pool) == [name] * pool.size and pool.gauge("ready") == pool.size

    until(is_full, lambda: f"a full pool on {name}, and not {pool.gauge('ready')} on {nodes_of_live_pods(pool)}")


def test_every_guard_holds_on_containerd_2(cluster, new_class):
    report = checks.conformance(cluster, new_class(scheduling=ONLY_THERE))

    assert set(report["scope"]["guardsHeld"]) == checks.ALL_GUARDS
    assert report["scope"]["node"] == SECOND
    assert report["scope"]["runtime"].startswith("containerd://2.")


def test_a_pool_leaves_a_node_that_is_being_emptied(tenant, there):
    live = there.sandbox(tenant, "live")
    taints = tenant.admin.get("Node", SECOND)["spec"]["taints"]
    autoscaler = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
    for change in ({"unschedulable": True}, {"taints": [*taints, autoscaler]}):
        with Pool.open(tenant, scheduling=RATHER_THERE) as pool:
            until_full_on(pool, SECOND)
            changed = tenant.admin.patch(tenant.admin.get("Node", SECOND), {"spec": change})
            try:
                until_full_on(pool, FIRST)
                run = tenant.run(shell("true"), sandbox=pool.sandbox())
                assert message(tenant.refresh(live)) == "The sandbox is running."
            finally:
                tenant.admin.patch(changed, {"spec": {"unschedulable": False, "taints": taints}})
        assert (outcome(run)[0], start_of(run)[0], run["status"]["scope"]["node"]) == ("PASS", "Warm", FIRST)


def test_a_suspended_sandbox_survives_the_loss_of_its_node(node, tenant, author, new_class):
    sandbox = author.client.sandboxes.create(sandbox_class_name=new_class(scheduling=RATHER_THERE))
    sandbox.files.write("edit", "kept")
    assert sandbox.status.scope.node == SECOND
    sandbox.suspend()

    with node.cut_off():
        until(lambda: not is_ready(tenant), "the node to be seen as down")
        sandbox.resume()

        assert (sandbox.status.scope.node, sandbox.files.read("edit")) == (FIRST, "kept")
    until(lambda: is_ready(tenant), "the node to come back")


def test_warm_pods_on_a_node_that_is_cut_off_are_not_handed_out(node, tenant):
    with (
        Pool.open(tenant, size=3, scheduling=RATHER_THERE) as pool,
        Pool.open(tenant, scheduling=RATHER_THERE) as other,
    ):
        until_full_on(pool, SECOND)
        until_full_on(other, SECOND)
        stranded = set(pool.pods())
        with node.cut_off():
            cold = tenant.run(shell("true"), sandbox=pool.sandbox())
            until_full_on(pool, FIRST)
            until_full_on(other, FIRST)
            warm = tenant.run(shell("true"), sandbox=pool.sandbox())
            assert is_ready(tenant), "all this must come before Kubernetes notices, or it shows nothing"
            assert stranded <= set(pool.pods()), "no pod on that node was adopted, or forced away"
            # Its recovery from that ends the operator's suspicion, which would keep the next test's pods away.
            until(lambda: not is_ready(tenant), "Kubernetes to notice")
        until(lambda: not stranded & set(pool.pods()), "the pods to go once their node is back")

    for run, start in ((cold, ("Cold", "PoolEmpty")), (warm, ("Warm", "TakenFromPool"))):
        assert (outcome(run)[0], start_of(run), run["status"]["scope"]["node"]) == ("PASS", start, FIRST)
    assert f"the node {SECOND}" in cold["status"]["start"]["message"]


def test_a_node_that_is_cut_off_and_mended(node, tenant, author, there):
    kept, deleted = there.sandbox(tenant, "kept"), there.sandbox(tenant, "deleted")
    passing = there.run(tenant, "passing", UNTIL_CUT_OFF)
    failing = there.run(tenant, "failing", f"{UNTIL_CUT_OFF}; exit 1")
    with Pool.open(tenant, scheduling=RATHER_THERE) as unused, ThreadPoolExecutor() as background:
        until_full_on(unused, SECOND)
        late = there.run(tenant, "late", UNTIL_CUT_OFF, timeout="60s")
        with node.cut_off():
            deletion = background.submit(author.cli, "delete", "deleted")
            early = author.cli("exec", "kept", "--", "touch", "/scratch/ran")

            for resource in (kept, passing, failing):
                seen = tenant.reaches(resource, "NodeNotReady")
                assert (seen["status"]["phase"], f"node {SECOND} has stopped" in message(seen)) == ("Running", True)
            sandbox = author.client.sandboxes.connect("kept")
            for call in (lambda: sandbox.files.exists("ran"), sandbox.diff):
                with pytest.raises(ClusterError, match=f"node {SECOND} has stopped") as raised:
                    call()
                assert raised.value.reason == "NodeNotReady"
            until_full_on(unused, FIRST)

            deletion, late = deletion.result(), tenant.ended(late)
            assert condition(tenant.refresh(deleted), "PodRemoved")["status"] == "False"
            assert tenant.pod_of(deleted)["metadata"]["deletionTimestamp"]
            assert not any("closedAt" in each["spec"] for each in tenant.list("AuditRecord"))

    assert (early.returncode, "PodUnreachable" in early.stderr, f"node {SECOND}" in early.stderr) == (125, True, True)
    assert (deletion.returncode, deletion.stdout) == (3, ""), deletion.stderr
    waiting, error = deletion.stderr.splitlines()
    assert waiting.startswith("Waiting: ") and f"on the node {SECOND} has stopped" in waiting
    assert error.startswith("ERROR NodeNotReady: ") and "deletes the Node" in error

    # The isolation watch of each pod heard nothing from the gateway for a minute, and that ended none of them.
    assert condition(tenant.reaches(kept, "Running"), "Isolated")["status"] == "True"
    assert sandbox.commands.run("test -e /scratch/ran").exit_code == 1
    assert [outcome(tenant.retired(run)) for run in (passing, failing)] == [
        ("PASS", "Passed"),
        ("FAIL", "WitnessFailed"),
    ]
    late = tenant.retired(late)  # Its witness passed, where nobody could hear it in time.
    assert (outcome(late), condition(late, "PodRemoved")["status"]) == (("ERROR", "NodeNotReady"), "True")
    tenant.wait_gone(deleted)
    assert [tenant.record(each)["spec"]["complete"] for each in (passing, late, deleted)] == [True, False, False]
    assert there.executions() == dict.fromkeys(("kept", "deleted", "passing", "failing", "late"), 1)


@pytest.mark.parametrize("way_out", ["it boots again", "its Node is deleted"])
def test_a_node_that_is_switched_off(node, tenant, there, way_out):
    work = [there.run(tenant, "run", "sleep 200"), there.sandbox(tenant, "sandbox")]
    with node.switched_off():
        if way_out == "its Node is deleted":
            tenant.admin.delete("Node", SECOND)
            until(lambda: not tenant.sandbox_pods(), "Kubernetes to remove the node's pods", seconds=180)
    run, sandbox = map(tenant.retired, work)

    assert (run["status"]["verdict"], sandbox["status"]["phase"]) == ("ERROR", "Failed")
    assert {reason(run), reason(sandbox)} <= {"PodLost", "Evicted"}, (message(run), message(sandbox))
    assert [tenant.record(each)["spec"]["complete"] for each in work] == [False, False]
    assert tenant.sandbox_pods() == []
    there.run(tenant, "next", "true")
    assert there.executions() == {"run": 1, "sandbox": 1, "next": 1}
