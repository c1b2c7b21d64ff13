"""Which credentials a sandbox gets, for how long, and what it waits for."""

import pytest

from unit.support.factories import plan_of, sandbox, witness_run
from witnessbox.api.sandbox_class import SandboxClassSpec
from witnessbox.api.witness_run import WitnessResult
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import pod_requests, transitions
from witnessbox.policy.planning import credentials
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.wire.messages.core import Proxy, Rule
from witnessbox.wire.messages.gateway import Offer

OFFER = Offer(["old", "new"], ["tokens/a"])
LIMITED = [{"host": "example.org", "methods": ["GET"]}]


def credential(name, **fields):
    source = {"name": "tokens", "key": name}
    return {
        "name": name,
        "env": name.upper(),
        "secretKeyRef": source,
        "hosts": [{"host": f"{name}.example.org"}],
        **fields,
    }


CLASS = {"credentials": [credential("a"), credential("b")], "limits": {"egress": [{"host": "*"}]}}


def running(owner, **class_spec):
    plan = plan_of(owner, **{**CLASS, **class_spec})
    owner.status.pod_uid = "pod"
    transitions.follow_spec(plan, "gateway", OFFER)
    return plan


@pytest.mark.parametrize(
    ("spec", "defined", "words"),
    [
        (
            {"sandbox": {"credentials": ["c"]}},
            CLASS["credentials"],
            r"no credential c\. Choose one of its credentials \(a, b\)",
        ),
        ({"setup": [{"command": ["true"], "credentials": ["c"]}]}, [], r"setup\[0\]\.credentials: .* \(none\)"),
        (
            {"sandbox": {"credentials": ["a"], "env": [{"name": "A"}]}},
            [credential("a")],
            "sets A, and so does spec.sandbox.env",
        ),
        (
            {"sandbox": {"credentials": ["a", "b"]}},
            [credential("a"), credential("b", env="A")],
            "so does the credential a",
        ),
        ({"sandbox": {"credentials": ["a"]}}, [credential("a", header="Host")], "cannot travel in Host"),
        ({"sandbox": {"credentials": ["a"]}}, [credential("a", hosts=[{"host": "a/b"}])], "the class's credential a"),
    ],
)
def test_refusals(spec, defined, words):
    with pytest.raises(TerminalError, match=words):
        plan_of(witness_run(**spec), credentials=defined)


@pytest.mark.parametrize(
    ("required", "offer", "granted"),
    [([], OFFER, "abc"), (["a", "b", "c"], OFFER, "a"), (["a", "b", "c"], None, "ab")],
)
def test_only_one_that_a_witness_requires_may_be_missing(required, offer, granted):
    witness = {"name": "w", "command": ["true"], "requires": {"credentials": required}}
    request = SpecView.of(witness_run(witnesses=[witness], sandbox={"credentials": ["a", "b", "c"]}))
    assert credentials.granted(request, SandboxClassSpec.model_validate(CLASS), offer) == list(granted)


@pytest.mark.parametrize(
    ("spec", "offer", "reason"),
    [
        ({"credentials": ["a"]}, None, "GatewayUnavailable"),
        ({"egress": LIMITED}, Offer([], []), "GatewayUnavailable"),
        ({"credentials": ["b"]}, OFFER, "CredentialUnavailable"),
    ],
)
def test_it_waits_for_what_the_gateways_lack(spec, offer, reason):
    credentials.require_offer(plan_of(sandbox(egress=[{"host": "example.org"}]), **CLASS), offer)
    with pytest.raises(Requeue) as caught:
        credentials.require_offer(plan_of(sandbox(**spec), **CLASS), offer)
    assert caught.value.reason == reason


def test_a_sandbox_gets_a_ca_when_it_needs_one_and_keeps_it_while_that_exists():
    plan = running(owner := sandbox(egress=[{"host": "example.org"}]))
    trusted = [owner.status.proxy_ca]
    owner.spec = sandbox(egress=LIMITED).spec
    for offer in (None, OFFER, Offer(["new", "newer"], []), Offer(["newest"], [])):
        transitions.follow_spec(plan, "gateway", offer)
        trusted.append(owner.status.proxy_ca)
    assert trusted == [None, None, "new", "new", "newest"]


def test_removing_the_list_does_not_bring_the_classs_default():
    plan = running(owner := sandbox(credentials=["a"]), defaults={"credentials": ["b"]})
    assert pod_requests.allow(plan).egress == [Rule("a.example.org", [443])]
    owner.spec = sandbox().spec
    transitions.follow_spec(plan, "gateway", OFFER)
    assert (owner.status.credentials, pod_requests.injections_now(plan)) == ([], [])


def test_a_steps_placeholder_is_its_own_and_ends_with_it():
    step = {"command": ["true"], "credentials": ["a"]}
    plan = running(run := witness_run(setup=[step, step]))
    expected = [[each.placeholders["A"]] for each in pod_requests.start(plan, Proxy(""), 0).setup]
    granted = []
    for passed in range(3):
        run.status.setup = [WitnessResult(name="step", verdict="PASS")] * passed
        granted.append([each.placeholder for each in pod_requests.injections_now(plan)])
    assert (granted, expected[0] != expected[1], pod_requests.must_close_egress(plan)) == ([*expected, []], True, True)
