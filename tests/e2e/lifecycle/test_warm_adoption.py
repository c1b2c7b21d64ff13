"""Who takes a warm pod, what arrives in it afterwards, and who starts cold."""

from contextlib import contextmanager

import pytest

from e2e.support.egress_site import CLIENT, decisions, printed
from e2e.support.harness import condition, outcome, python, shell, until
from e2e.support.pools import Pool, start_of, writes_for_a_warm_run
from e2e.support.refusals import refusing_status

WARM = ("Warm", "TakenFromPool")
ECHO = "echo.witnessbox.internal"


@pytest.mark.slow
def test_a_run_brings_its_own_settings_and_leaves_nothing_for_the_next(tenant):
    with Pool.open(tenant, limits={"egress": [{"host": "*.example.org"}]}) as pool:
        (waiting,) = pool.full()
        own = {
            "env": [{"name": "WORD", "value": "$(HOME) stays text"}],
            "workspace": {"files": {"note": "from the spec"}},
            "allowedCommands": ["sh", "cat", "python3"],
            "egress": [{"host": "listed.example.org", "ports": [80]}],
        }
        # Neither request leaves the gateway, and only a listed host can be refused for its port.
        requests = f"{CLIENT}\nfor host in ('listed.example.org:81', '{ECHO}'): print(send(f'GET http://{{host}}/')[0])"
        first = tenant.run(
            shell('echo "$WORD"; cat note; echo; echo left > /scratch/trace; id 2>/dev/null || echo refused', "own"),
            python(requests, "egress"),
            sandbox=pool.sandbox(**own),
        )
        until(lambda: not tenant.get("Pod", waiting), "the pod to go with its owner")
        (refill,) = pool.full()
        second = tenant.run(
            shell('echo "[$WORD]"; find /scratch /work /tmp -type f ! -name ".*" ! -path $0'), sandbox=pool.sandbox()
        )

    assert [(start_of(run), run["status"]["podName"]) for run in (first, second)] == [(WARM, waiting), (WARM, refill)]
    assert printed(first) == ["$(HOME) stays text", "from the spec", "refused", "403", "200"]
    assert printed(second) == ["[]"]
    assert (condition(first, "Isolated")["status"], first["status"]["guards"]["absent"]) == ("True", [])
    record = tenant.record(first)
    assert record["spec"]["complete"]
    assert decisions(record, "BLOCKED") == [("PortNotAllowed", "listed.example.org", 81)]


def test_a_sandbox_becomes_the_pods_owner_and_uploads_into_it(tenant, author, tmp_path):
    (tmp_path / "note").write_text("uploaded")
    with Pool.open(tenant, entry={"writablePaths": ["."]}) as pool:
        ((name, waiting),) = pool.full().items()
        attempt = tenant.kubectl("exec", name, f"--as={author.name}", "--", "true", check=False)
        assert "witnessbox" in attempt.stderr, "nobody may prepare the pod for its later owner"

        fields = {"sandbox_class_name": pool.name, "upload": tmp_path, "writable_paths": ["."], "ttl": "10m"}
        with author.client.sandboxes.create(**fields) as sandbox:
            assert (sandbox.status.start.mode, sandbox.status.pod_name) == ("Warm", name)
            assert sandbox.commands.run("cat note && echo new > note", check=True).stdout == "uploaded"
            assert b"+new" in sandbox.diff().patch
            claimed = tenant.get("Pod", name)

    assert [each["uid"] for each in claimed["metadata"]["ownerReferences"]] == [sandbox.manifest["metadata"]["uid"]]
    assert "activeDeadlineSeconds" not in waiting["spec"]
    assert claimed["spec"]["activeDeadlineSeconds"] > 600


@pytest.mark.slow
def test_any_other_starts_cold_and_is_told_why(tenant, cluster):
    tenant.create("Secret", "token", stringData={"value": "hidden"})
    secret = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "token", "key": "value"}}}
    differences = {
        "image": {"image": cluster.images.busybox},
        "resources": {"resources": {"memory": "100Mi"}},
        "env with valueFrom": {"env": [secret]},
        "workspace.writablePaths": {"workspace": {"files": {"a": "b"}, "writablePaths": ["out"]}},
    }
    with Pool.open(tenant, limits={"images": ["*"], "secretNames": ["token"]}) as pool:
        waiting = pool.full()
        runs = {name: tenant.start_run(shell("true"), sandbox=pool.sandbox(**own)) for name, own in differences.items()}
        for name, run in runs.items():
            run = tenant.ended(run)
            assert (outcome(run)[0], start_of(run)) == ("PASS", ("Cold", "PodDiffers"))
            assert run["status"]["start"]["message"] == f"Its pod differs from the pool's in: {name}."
        assert start_of(tenant.run(shell("true"))) == ("Cold", "NoPool")
        assert pool.full().keys() == waiting.keys()


@pytest.mark.slow
def test_runs_that_race_for_a_small_pool_never_share_a_pod(tenant):
    with Pool.open(tenant, size=2) as pool:
        waiting = pool.full()
        witness = shell("mkdir /scratch/mine && cat /proc/sys/kernel/hostname")
        runs = [tenant.ended(run) for run in [tenant.start_run(witness, sandbox=pool.sandbox()) for _ in range(4)]]

    pods = {run["status"]["podName"]: start_of(run) for run in runs}
    assert [printed(run) for run in runs] == [[name] for name in pods]
    assert [pods[name] for name in waiting] == [WARM, WARM]
    assert set(pods.values()) <= {WARM, ("Cold", "PoolEmpty")}


@contextmanager
def run_whose_status_is_refused(tenant, pool):
    namesake = tenant.retired(tenant.start_run(shell("true"), name="run", dryRun=True))  # For the trial.
    with refusing_status(tenant, "run"):
        tenant.delete("WitnessRun", "run")
        tenant.wait_gone(namesake)
        sandbox = pool.sandbox(workspace={"files": {"note": "arrived"}})
        yield tenant.start_run(shell("cat note /proc/sys/kernel/hostname"), name="run", sandbox=sandbox)


def adopted_by(tenant, run):
    found = tenant.list("Pod", labelSelector=f"witnessbox.dev/sandbox={run['metadata']['uid']}")
    return {pod["metadata"]["name"] for pod in found}


@pytest.mark.slow
def test_an_adoption_whose_status_was_not_stored_keeps_its_one_pod(tenant):
    with Pool.open(tenant, size=2) as pool:
        waiting = pool.full()
        with run_whose_status_is_refused(tenant, pool) as run:
            (name,) = until(lambda: adopted_by(tenant, run), "the adoption")
            refilled = pool.full()
            assert "podName" not in tenant.refresh(run)["status"]
        run = tenant.ended(run)

        assert (outcome(run)[0], start_of(run), run["status"]["podName"]) == ("PASS", WARM, name)
        assert name in waiting
        assert pool.full().keys() == refilled.keys()


@pytest.mark.slow
def test_if_that_pod_is_lost_no_code_starts_in_another(tenant):
    with Pool.open(tenant, size=2) as pool:
        pool.full()
        with run_whose_status_is_refused(tenant, pool) as run:
            (lost,) = until(lambda: adopted_by(tenant, run), "the adoption")
            until(lambda: tenant.list("AuditRecord"), "its record, which comes after its proof")
            tenant.delete("Pod", lost)
            until(lambda: "end" in tenant.list("AuditRecord")[0]["spec"], "the loss to be recorded")
            until(lambda: not adopted_by(tenant, run), "the pod to go")
            waiting = pool.full()
        run = tenant.retired(run)
        assert pool.full().keys() == waiting.keys(), "it used up no second pod"

    assert (outcome(run), "startedAt" in run["status"], adopted_by(tenant, run)) == (("ERROR", "PodLost"), False, set())


@pytest.mark.slow
def test_a_pod_that_is_lost_before_anything_names_it_is_forgotten_with_its_proof(tenant):
    with Pool.open(tenant, size=2) as pool:
        pool.full()
        no_records = tenant.create("ResourceQuota", spec={"hard": {"count/auditrecords.witnessbox.dev": "0"}})
        with run_whose_status_is_refused(tenant, pool) as run:
            (lost,) = until(lambda: adopted_by(tenant, run), "the adoption")
            tenant.delete("Pod", lost, gracePeriodSeconds=0)
            (second,) = until(lambda: adopted_by(tenant, run) - {lost}, "another adoption")
        tenant.delete("ResourceQuota", no_records["metadata"]["name"])
        run = tenant.ended(run)

    assert (outcome(run), printed(run)) == (("PASS", "Passed"), [f"arrived{second}"])


@pytest.mark.slow
def test_a_run_that_is_deleted_before_status_names_its_pod_goes_with_that_pod(tenant):
    with Pool.open(tenant) as pool:
        pool.full()
        with run_whose_status_is_refused(tenant, pool) as run:
            until(lambda: tenant.list("AuditRecord"), "its record, which comes after its proof")
            tenant.delete("WitnessRun", "run")
        tenant.wait_gone(run)

    assert (adopted_by(tenant, run), tenant.record(run)["spec"]["end"]["reason"]) == (set(), "Deleted")


@pytest.mark.slow
def test_a_pool_refills_while_it_is_in_steady_use(tenant):
    with Pool.open(tenant, size=2) as pool:
        first, used = pool.full(), []

        def takes_a_refilled_pod():
            used.append(run := tenant.run(shell("true"), sandbox=pool.sandbox()))
            return start_of(run) == WARM and run["status"]["podName"] not in first

        until(takes_a_refilled_pod, lambda: f"a refill, after {[start_of(run) for run in used]}")


@pytest.mark.slow
def test_a_warm_pod_is_not_chosen_without_a_record(tenant):
    with Pool.open(tenant) as pool:
        (waiting,) = pool.full()
        quota = tenant.create("ResourceQuota", spec={"hard": {"count/auditrecords.witnessbox.dev": "0"}})
        run = tenant.reaches(tenant.start_run(shell("true"), sandbox=pool.sandbox()), "AuditUnavailable")
        assert (run["status"]["phase"], {"podUID", "startedAt"} & run["status"].keys()) == ("Pending", set())

        tenant.delete("ResourceQuota", quota["metadata"]["name"])
        run = tenant.ended(run)

    assert (outcome(run)[0], run["status"]["podName"], tenant.record(run)["spec"]["complete"]) == (
        "PASS",
        waiting,
        True,
    )


@pytest.mark.slow
def test_a_warm_run_costs_twelve_writes(tenant):
    if tenant.cluster.is_kind:
        pytest.skip("kind keeps no log of writes")
    with Pool.open(tenant) as pool:
        # A busy machine can make a run store a step on its way.
        writes = min((writes_for_a_warm_run(pool) for _ in range(3)), key=len)

    assert len(writes) <= 12, writes
