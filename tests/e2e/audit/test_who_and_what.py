import json
from functools import partial

import pytest

from e2e.support.harness import Rejected, message, outcome, shell, until
from e2e.support.old_records import plant, record_names
from e2e.support.people import Person

REQUESTER = "witnessbox.dev/requester"
TRUE = [{"name": "a", "command": ["true"]}]


def test_a_record_names_its_verified_requester_or_none(tenant, author):
    run = author.client.runs.create(witnesses=TRUE)
    with author.client.sandboxes.create() as sandbox:
        assert sandbox.status.requester == author.name
    by_kubectl = tenant.run(shell("true"))

    requesters = [tenant.record(each)["spec"].get("requester") for each in (run.manifest, sandbox.manifest, by_kubectl)]
    assert requesters == [author.name, author.name, None]
    assert f"Requester:     {author.name}\n" in author.cli("audit", "show", run.name).stdout


def test_nobody_names_another_requester_or_claims_a_run_later(tenant, author):
    with pytest.raises(Rejected, match="only to your own name"):
        tenant.start_run(shell("true"), metadata={"annotations": {REQUESTER: author.name}})
    named, unnamed = author.client.runs.create(witnesses=TRUE).manifest, tenant.start_run(shell("true"))
    for run, requester in ((named, None), (named, "alice"), (unnamed, author.name)):
        answer = author.request(
            "PATCH",
            tenant.url("WitnessRun", run["metadata"]["name"]),
            {"Content-Type": "application/merge-patch+json"},
            json={"metadata": {"annotations": {REQUESTER: requester}}},
        )
        assert "is set when a run is created" in answer.json()["message"]


def test_a_class_can_insist_on_a_requester(tenant, author, new_class):
    insisting = new_class(requireRequester=True)

    refused = tenant.run(shell("true"), sandbox={"sandboxClassName": insisting})

    assert outcome(refused) == ("ERROR", "RequesterRequired")
    assert "kubectl auth whoami" in message(refused)
    assert author.cli("run", "--no-workspace", "--class", insisting, "--", "true").returncode == 0


@pytest.mark.slow
def test_labels_select_records_and_never_pass_for_anothers(tenant, tmp_path):
    labels = {"team": "a", "app.kubernetes.io/instance": "shop", "dod.witnessbox.dev/P1.FORGED": "true"}
    annotations = {"example.org/pr": "7", "kubectl.kubernetes.io/last-applied-configuration": "secret"}
    labelled = tenant.start_run(shell("false"), name="mine", metadata={"labels": labels, "annotations": annotations})
    tenant.record(tenant.start_run(shell("true"), name="other"))
    record, viewer = tenant.record(labelled), Person(tenant, "view", tmp_path)

    assert record["spec"]["metadata"] == {
        "labels": {"team": "a", "app.kubernetes.io/instance": "shop"},
        "annotations": {"example.org/pr": "7"},
    }
    assert not set(labels) & set(record["metadata"]["labels"])

    def listed(*flags, by=viewer):
        return [
            (each["name"], each["outcome"]) for each in json.loads(by.cli("audit", "list", "-o", "json", *flags).stdout)
        ]

    assert listed("-l", "app.kubernetes.io/instance in (shop, x)", "--since", "1h") == [("mine", "FAIL")]
    assert listed("-l", "!team") == [("other", "PASS")]
    assert listed("-A", "-l", f"witnessbox.dev/sandbox={labelled['metadata']['uid']}", by=tenant) == [("mine", "FAIL")]
    written = viewer.cli("audit", "report", "--html", str(tmp_path / "page.html"), "-l", "team=a")
    assert (written.returncode, '"name":"mine"' in (tmp_path / "page.html").read_text()) == (0, True)


@pytest.mark.slow
def test_refused_runs_do_not_push_real_results_out(tenant):
    real = tenant.record(tenant.start_run(shell("true"), dod={"phase": "P1", "criterion": "X", "subject": "good"}))

    names = partial(record_names, tenant)

    for index in range(40):  # The test cluster keeps 30, and the criterion's latest result.
        dod = {"phase": "P1", "criterion": "X", "subject": f"other-{index}"}
        tenant.start_run(shell("true"), sandbox={"sandboxClassName": "missing"}, dod=dod)
    for run in tenant.list("WitnessRun"):
        tenant.retired(run)

    until(lambda: len(names()) == 31, names)
    assert real["metadata"]["name"] in names()


def test_the_results_of_released_records_are_told_apart_by_subject(tenant):
    names = partial(record_names, tenant)

    plant(tenant, "latest", 1, "PASS", subject="c")
    # An open record is never pruned, so what hides its PASS from a gate must stay too.
    plant(tenant, "open-pass", 90, "PASS", subject="a", is_closed=False)
    plant(tenant, "hides-it", 80, "FAIL", subject="a")
    plant(tenant, "unrelated", 70, "FAIL", subject="b")
    until(lambda: names() == {"latest", "open-pass", "hides-it"}, names)


@pytest.mark.parametrize("command", [("audit", "export"), ("audit", "list"), ("ledger", "--fail-on-overdue")])
def test_a_namespace_that_does_not_exist_is_an_error(tenant, command):
    assert tenant.cli(*command).returncode == 0
    missing = tenant.cli(*command, "-n", f"{tenant.namespace}-typo")
    assert (missing.returncode, "There is no namespace" in missing.stderr) == (2, True)
