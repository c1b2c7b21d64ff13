"""Records outlast pruning and their namespace."""

import json

import pytest

from e2e.support.evidence import delete_namespace, name_of, printed, saved
from e2e.support.harness import shell, until
from e2e.support.old_records import plant, record_names
from e2e.support.people import Person

MISSING_CLASS = {"sandboxClassName": "missing"}


def listed(person, *flags):
    return {
        each["name"]: each["outcome"] for each in json.loads(printed(person, "audit", "list", "-o", "json", *flags))
    }


def decide(tenant, name, code, subject, **spec):
    dod = {"phase": "P1", "criterion": "X", "subject": subject}
    return tenant.record(tenant.start_run(shell(code), name=name, dod=dod, **spec))


@pytest.mark.slow
def test_a_pruned_record_is_still_listed_and_still_decides_its_gate(tenant, viewer, tmp_path):
    lacking = shell("true", requires={"env": ["TOKEN"]})
    pruned = [
        decide(tenant, "good", "echo passed", "a", metadata={"labels": {"team": "a"}}),
        decide(tenant, "was-good", "true", "b"),
        decide(tenant, "turned-bad", "false", "b"),
        tenant.record(tenant.start_run(lacking, name="deferred")),
    ]
    assert tenant.cli("replay", "deferred", "-e", "TOKEN=x").returncode == 0
    decide(tenant, "latest", "true", "c")
    for number in range(30):  # The test cluster keeps 30, and these are newer.
        plant(tenant, f"filler-{number}", -1)
    until(lambda: len(record_names(tenant)) == 31, lambda: record_names(tenant))
    assert not record_names(tenant) & set(map(name_of, pruned))
    tenant.delete("WitnessRun")

    assert (len(listed(viewer)), listed(viewer, "-l", "team in (a)")) == (36, {"good": "PASS"})
    assert "turned-bad" in printed(viewer, "audit", "show", "turned-bad")
    assert printed(viewer, "logs", "good") == "passed\n"
    for subject, code in (("a", 0), ("b", 1), ("never", 1)):
        printed(viewer, "verify-dod", "P1", "X", "--subject", subject, code=code)
    assert [each.state for each in viewer.client.records.ledger().entries] == ["closed"]
    assert printed(viewer, "audit", "verify").startswith("PASS  36 of 36 ")
    key = saved(viewer, tmp_path / "key.pem", "audit", "key")
    assert printed(viewer, "audit", "verify", "--key", key).startswith("PASS  36 records are genuine")


@pytest.mark.slow
def test_a_deleted_namespace_keeps_its_evidence_from_all_but_the_clusters_readers(tenant, author, tmp_path):
    decide(tenant, "earlier", "echo from earlier", "a")
    tenant.record(tenant.start_run(shell("true", requires={"env": ["TOKEN"]}), name="deferred"))
    live = tenant.start_run(shell("echo in the act; sleep 600"), name="live")
    until(lambda: "in the act" in author.cli("logs", "live").stdout, "its output")
    sandbox = author.client.sandboxes.create(name="dev")
    sandbox.commands.run(["rm", "-rf", "/scratch/traces"])
    key, uid = saved(author, tmp_path / "key.pem", "audit", "key"), tenant.admin.get("Namespace", tenant.namespace)

    delete_namespace(tenant)

    until(lambda: tenant.cli("audit", "list").returncode == 0, "its archive")
    until(lambda: len(listed(tenant)) == 4, lambda: listed(tenant))
    assert (listed(tenant)["earlier"], listed(tenant)["live"]) == ("PASS", "ERROR")
    assert printed(tenant, "logs", "earlier") == "from earlier\n"
    assert tenant.cli("logs", name_of(live)).stdout == "in the act\n"
    assert '"subject": "rm"' in printed(tenant, "audit", "events", "dev")
    assert "earlier" in listed(tenant, "-A", "--since", "1h", "-l", "dod.witnessbox.dev/P1.X")
    assert ["deferred" in printed(tenant, "ledger"), tenant.namespace in printed(tenant, "ledger", "-A")] == [
        True,
        False,
    ]
    export = saved(tenant, tmp_path / "export.jsonl", "audit", "export", "--signed")
    assert printed(tenant, "audit", "verify", "-f", export, "--key", key).startswith("PASS  4 records")

    # Whoever gets the name next starts with nothing, and no gate of theirs passes on the earlier result.
    tenant.admin.create("Namespace", tenant.namespace)
    tenant.record(tenant.start_run(shell("true"), name="new", sandbox=MISSING_CLASS))
    until(lambda: tenant.get("StoreToken", "witnessbox"), "a token")
    assert listed(tenant) == {"new": "ERROR"}
    printed(tenant, "verify-dod", "P1", "X", "--subject", "a", code=1)
    assert len(listed(tenant, "-n", uid["metadata"]["uid"])) == 4


@pytest.mark.parametrize("is_intact", [True, False])
def test_an_old_record_is_pruned_only_if_it_could_be_archived(tenant, is_intact):
    plant(tenant, "old", 90, **({} if is_intact else {"digest": "0" * 64}))
    plant(tenant, "control", 80)

    until(lambda: record_names(tenant) == (set() if is_intact else {"old"}), lambda: record_names(tenant))
    assert len(printed(tenant, "audit", "export").splitlines()) == 2


@pytest.mark.slow
def test_a_role_that_names_only_audit_records_keeps_its_gate(tenant, cluster_object, tmp_path):
    rules = [
        {
            "apiGroups": ["witnessbox.dev"],
            "resources": ["auditrecords", "sandboxes", "witnessruns"],
            "verbs": ["get", "list"],
        }
    ]
    pipeline = Person(tenant, name_of(cluster_object("ClusterRole", rules=rules)), tmp_path)
    decide(tenant, "good", "true", "a")

    for subject, code in (("a", 0), ("never", 1)):
        printed(pipeline, "verify-dod", "P1", "X", "--subject", subject, code=code)
    assert len(printed(pipeline, "audit", "export").splitlines()) == 1
    printed(pipeline, "ledger", "--fail-on-overdue")
    printed(pipeline, "logs", "good", code=3)
