"""What the doctor makes of each fault of a platform, and the remedy that it names."""

import json

import pytest

from witnessbox.api.audit_record import RecordedWatch
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import Limits, SandboxClassSpec
from witnessbox.api.status import FrozenPlan, Guards
from witnessbox.checkup.doctor.class_checks import judge_private_ranges, judge_warm_pods, ranges_open_to_tenants
from witnessbox.checkup.doctor.finding import Finding, combined, failed, not_checked, passed
from witnessbox.checkup.doctor.probe import TrialRun, further_image
from witnessbox.checkup.doctor.probe_checks import guard_remedy, judge_failure, judge_watch
from witnessbox.checkup.doctor.tenancy import judge_disk, judge_rights
from witnessbox.client.errors import ClusterError
from witnessbox.policy.planning.pool_size import Sizing
from witnessbox.policy.remedies import with_remedy

NO_SECCOMP = "privileges (no seccomp profile is in force)"


def class_with(**fields):
    return SandboxClassSpec.model_validate(fields)


def assert_finding(finding, state, words):
    assert finding.state == state
    assert words in (finding.observed if state == "PASS" else finding.remedy)


@pytest.mark.parametrize(
    ("parts", "whole"),
    [
        ([passed("A."), passed(""), passed("B.")], passed("A. B.")),
        ([passed("A."), not_checked("B.", "Ask.")], not_checked("B.", "Ask.")),
        ([not_checked("A.", "Ask."), failed("B.", "Mend."), failed("C.", "Mend.")], failed("A. B. C.", "Ask. Mend.")),
    ],
)
def test_a_check_is_as_bad_as_its_worst_part(parts: list[Finding], whole):
    assert combined(*parts) == whole


@pytest.mark.parametrize(
    ("reason", "message", "remedy"),
    [
        (Reason.POD_REJECTED, with_remedy("The cluster refused the pod. No sysctls."), "lowPortsSysctl: false"),
        (Reason.POD_REJECTED, "1Gi does not fit the LimitRange a. Ask for less.", "defaults.resources"),
        (Reason.POD_LOST, with_remedy("It exited: setuid 200000000: invalid argument."), "sandboxes.uidRange"),
        (Reason.POD_NOT_STARTING, with_remedy("It cannot start: unmapped uid"), "sandboxes.uidRange"),
        (Reason.POD_NOT_STARTING, "It cannot start: no such handler", "kubectl get events -n team"),
        (Reason.NETWORK_NOT_PROVEN, "It has v4if0 (192.0.2.2). Set ENABLE_V4_EGRESS=false.", "ENABLE_V4_EGRESS"),
        (Reason.UNSCHEDULABLE, "0/1 nodes are available. Preemption does not help.", "runtimeClassName"),
        (Reason.IMAGE_PULL_FAILED, "Not found.", "global.imageRegistry"),
        (Reason.ACCESS_DENIED, "It was turned down.", "rbac.clientSubjects"),
        (Reason.STARTING, "The pod is starting.", "--timeout"),
        ("OfALaterVersion", "Something new.", "docs/reference/status.md"),
    ],
)
def test_a_failed_probe_has_its_remedy_once(reason, message, remedy):
    finding = judge_failure(TrialRun(["true"], 1, error=ClusterError(message, reason)), "team")

    assert_finding(finding, "FAIL", remedy)
    assert finding.observed.startswith(f"{reason}: {message[:9]}")
    assert remedy not in finding.observed


@pytest.mark.parametrize(
    ("message", "absent", "required", "named", "not_named"),
    [
        (NO_SECCOMP, ["privileges", "landlock"], None, ["requireSeccomp: false"], "requiredGuards"),
        (
            NO_SECCOMP,
            ["privileges", "supervisor", "landlock", "connectionLog"],
            None,
            ["requireSeccomp: false", "requiredGuards: [network, filesystem, privileges, processes]"],
            "landlock",
        ),
        ("node (...)", ["node"], ["network", "node"], ["requiredGuards: [network]"], "requireSeccomp"),
        ("filesystem (/run/secrets is writable)", ["filesystem"], None, ["runtime mounts"], "requiredGuards"),
        ("privileges (it is in the root group)", ["privileges"], None, ["profiles"], "require"),
    ],
)
def test_only_what_a_runtime_may_lack_is_proposed_for_waiving(message, absent, required, named, not_named):
    remedy = guard_remedy(message, Guards(held=[], absent=absent), class_with(requiredGuards=required))

    assert [each for each in named if each not in remedy] == []
    assert not_named not in remedy


@pytest.mark.parametrize(
    ("watch", "required", "state", "words"),
    [
        ({"periods": [{"start": "a", "end": "b"}]}, None, "PASS", "every 1.5 s"),
        ({"periods": [{"start": "a", "end": "b"}], "lostAt": "c"}, None, "FAIL", "network plugin"),
        ({"periods": []}, None, "FAIL", "gateways"),
        (None, None, "FAIL", "runnerImage"),
        (None, ["filesystem"], "FAIL", "requiredGuards"),
        (None, [], "FAIL", "requiredGuards"),
    ],
)
def test_a_pod_passes_only_if_an_attempt_of_its_watch_counted(watch, required, state, words):
    recorded = watch and RecordedWatch.model_validate({"intervalMs": 1500, **watch})

    assert_finding(judge_watch(recorded, class_with(requiredGuards=required)), state, words)


@pytest.mark.parametrize(
    ("image", "listed", "further"),
    [
        ("runner", None, None),
        ("runner", ["runner", "team/*", "python:3.1[23]", "go:1.2?"], None),
        ("runner", ["team/*", "python:3.12", "node:22"], "python:3.12"),
        ("python:3.12", ["node:22"], None),
    ],
)
def test_a_second_probe_is_made_only_to_try_an_image_other_than_the_runner(image, listed, further):
    sandbox_class = {"limits": {"images": listed}}
    plan = FrozenPlan(image=image, runner_image="runner", uid=1, resources={}, sandbox_class=sandbox_class)

    assert further_image(plan) == further


@pytest.mark.parametrize(("limit", "state"), [(None, "PASS"), ("3136Mi", "PASS"), ("1Gi", "FAIL"), ("500M", "FAIL")])
def test_a_pods_disk_must_outlast_its_scratch(limit, state):
    limits = {"ephemeral-storage": limit} if limit else {}
    pod = {"spec": {"containers": [{"name": "workspace"}, {"name": "sandbox", "resources": {"limits": limits}}]}}

    assert_finding(judge_disk(pod, "1Gi"), state, "admitted" if state == "PASS" else "requests.ephemeralStorage")


def test_a_role_that_does_not_aggregate_gets_an_entry_for_the_chart():
    unaggregated = judge_rights("ann", "team", ["create sandboxes"], may_create_pods=True).remedy
    unbound = judge_rights("ann", "team", ["create sandboxes"], may_create_pods=False).remedy

    entry = json.loads(unaggregated.partition("rbac.bindings: ")[2])
    assert entry == {"role": "edit", "namespaces": ["team"], "subjects": [{"kind": "User", "name": "ann"}]}
    assert unbound.endswith("--clusterrole edit --user ann")


@pytest.mark.parametrize(
    ("hosts", "is_open"), [([], False), (["mirror.example.org"], False), (["*.example.org"], True), (["*"], True)]
)
def test_private_ranges_matter_where_a_tenant_may_choose_the_host(hosts, is_open):
    limits = Limits.model_validate({"egress": [{"host": each} for each in hosts], "privateRanges": ["10.0.0.0/8"]})

    assert ranges_open_to_tenants(limits) == (["10.0.0.0/8"] if is_open else [])


@pytest.mark.parametrize(
    ("ranges", "found", "state", "words"),
    [
        (["10.9.0.0/16", "fd00:9::/64"], {"other nodes": ["10.2.0.1"]}, "PASS", "for pods, other nodes."),
        (["10.9.0.0/16"], {"other nodes": None}, "PASS", "for pods. Not checked, as only an administrator"),
        (["10.9.0.0/16"], {"Services": None}, "NOT CHECKED", "addresses of Services"),
        (["10.0.0.0/8"], {"Services": None}, "FAIL", "10.0.0.0/8 covers pods (10.1.0.5)"),
        (["10.9.0.0/16", "fd00::/8"], {}, "FAIL", "fd00::/8 covers pods (fd00:1::5)"),
        (["10.2.0.1"], {"other nodes": ["10.2.0.9", "10.2.0.1"]}, "FAIL", "covers other nodes (10.2.0.1)"),
    ],
)
def test_private_ranges_are_compared_with_each_kind_of_address_that_was_found(ranges, found, state, words):
    finding = judge_private_ranges(ranges, {"pods": ["10.1.0.5", "fd00:1::5"], **found})

    assert (finding.state, words in finding.observed) == (state, True), finding


def status_with(**conditions):
    return {"phase": "Running", "conditions": [{"type": kind, "status": value} for kind, value in conditions.items()]}


@pytest.mark.parametrize(
    ("ready", "containers_ready", "gates", "node_ready", "state", "ending"),
    [
        ("True", "True", [], "True", "PASS", "1 of 2, none on a node that is known to be down."),
        ("True", "True", [], None, "PASS", "what their nodes report."),
        ("False", "False", [], "True", "PASS", "down."),
        ("False", "True", [{"conditionType": "example.org/gate"}], "True", "PASS", "down."),
        ("False", "True", [], None, "FAIL", "not Ready: b."),
        ("True", "True", [], "False", "FAIL", "not Ready: b."),
        ("True", "True", [], "Unknown", "FAIL", "not Ready: b."),
    ],
)
def test_a_sick_node_shows_in_its_warm_pod_or_in_the_node(ready, containers_ready, gates, node_ready, state, ending):
    status = status_with(Ready=ready, ContainersReady=containers_ready)
    placed = {"containers": [], "nodeName": "b", "readinessGates": gates}
    pods = [{"spec": placed, "status": status}, {"spec": {"containers": []}}]
    nodes = node_ready and [{"metadata": {"name": "b"}, "status": status_with(Ready=node_ready)}]

    finding = judge_warm_pods(pods, Sizing(2, 2, 300, 3600), nodes)

    assert (finding.state, finding.observed.endswith(ending)) == (state, True), finding
