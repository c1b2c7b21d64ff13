"""Checking a witness's `requires` against its sandbox."""

import pytest

from unit.support.factories import plan_of, witness_run
from witnessbox.policy.lifecycle import pod_requests
from witnessbox.sandbox.witnesses.command import digest_of
from witnessbox.sandbox.witnesses.requirements import deferral
from witnessbox.wire.messages.core import Proxy
from witnessbox.wire.messages.job import Witness

EGRESS = [{"host": "*.example.org"}, {"host": "bücher.example", "ports": [8443]}, {"host": "2001:db8::1"}]
CLASS = {"limits": {"egress": EGRESS}, "extendedResources": {"a.example/gpu": 1, "a.example/tpu": 0}}


def unmet(allowed=None, **requires):
    run = witness_run(witnesses=[{"name": "a", "command": ["true"], "requires": requires}], sandbox={"egress": EGRESS})
    job = pod_requests.start(plan_of(run, **CLASS), Proxy(""), 0)
    return deferral(job.witnesses[0].requires, job, {"PATH": "/bin", "SET": "1", "EMPTY": ""}, "/", allowed)


@pytest.mark.parametrize("host", ["a.example.org", "A.Example.ORG.:443", "bücher.example:8443", "[2001:db8::1]:80"])
def test_a_host_that_egress_allows_is_met(host):
    assert unmet(egress=[host]) is None


@pytest.mark.parametrize("host", ["example.org", "a.example.org:22", "bücher.example:443", "192.0.2.1", "2001:db8::2"])
def test_any_other_host_is_not(host):
    assert unmet(egress=[host]).endswith("is not allowed")


def test_all_that_is_missing_is_named():
    wanted = {
        "commands": ["sh", "ls", "no-such"],
        "env": ["SET", "EMPTY"],
        "resources": ["a.example/gpu", "a.example/tpu"],
    }
    assert unmet(allowed=["/bin/sh -c"], **wanted) == (
        "environment-limited: the command ls is not in allowedCommands; the command no-such is not installed; "
        "the variable EMPTY is not set; the resource a.example/tpu is not provided"
    )


def test_the_junit_path_is_part_of_a_witnesss_digest():
    assert digest_of(Witness("a", command=["pytest"], junit="j.xml")) != digest_of(Witness("a", command=["pytest"]))
