"""What the API server refuses by itself, from the CRDs' schemas and rules."""

import pytest

from e2e.support.harness import Rejected, reason, shell

TRUE = shell("true")
NO_POD = {"sandboxClassName": "missing"}


def cloning(url):
    return {"workspace": {"git": {"url": url}}}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({}, "there is nothing to run"),
        ({"witnesses": [{"name": "a"}]}, "set exactly one of command, code"),
        ({"witnesses": [{**TRUE, "command": ["true"]}]}, "set exactly one of command, code"),
        ({"witnesses": [{"name": "a", "code": "1"}]}, "code and language go together"),
        ({"witnesses": [TRUE], "dod": {"phase": "P9", "criterion": "SANDBOX_ISOLATION"}}, "is reserved for builtin"),
        ({"witnesses": [TRUE], "sandbox": {"workspace": {"git": {"url": "https://a:b@example.org/"}}}}, "git.url"),
        ({"witnesses": [TRUE], "sandbox": cloning("git@example.org:a.git")}, "git.url.*write an http or https URL"),
        ({"witnesses": [TRUE], "sandbox": cloning("https://example.org\u00a0/a")}, "git.url.*such as a no-break space"),
        ({"witnesses": [{"name": "a", "builtin": "SandboxIsolaton"}]}, 'builtin.*supported values: "SandboxIsolation"'),
        ({"witnesses": [TRUE, TRUE]}, "Duplicate value"),
        ({"witnesses": [TRUE], "timeout": "soon"}, "spec.timeout"),
        ({"witnesses": [TRUE], "sandbox": {"resources": {"memory": "1GB"}}}, "spec.sandbox.resources.memory"),
        ({"witnesses": [TRUE], "sandbox": {"command": ["true"]}}, 'unknown field "spec.sandbox.command"'),
        ({"witnesses": [TRUE], "sandbox": {"workspace": {}}}, "set exactly one of files, configMap"),
        ({"witnesses": [TRUE], "sandbox": {"env": [{"name": "A", "valueFrom": {}}]}}, "exactly one of secretKeyRef"),
    ],
)
def test_a_malformed_run_is_refused_with_the_cause(tenant, spec, cause):
    with pytest.raises(Rejected, match=cause):
        tenant.create("WitnessRun", spec=spec)


def test_a_run_cannot_be_changed(tenant):
    run = tenant.start_run(TRUE, sandbox=NO_POD)

    with pytest.raises(Rejected, match="a WitnessRun cannot be changed"):
        tenant.patch(run, {"spec": {"timeout": "1h"}})


def test_a_sandboxs_ttl_can_be_changed_and_its_pod_cannot(tenant):
    sandbox = tenant.sandbox(**NO_POD, command=["true"])

    for change in ({"command": ["false"]}, {"command": None}, {"image": "other"}, {"resources": {"pids": 9}}, None):
        with pytest.raises(Rejected, match="cannot be changed; create a new Sandbox"):
            tenant.patch(sandbox, {"spec": change})
    assert tenant.patch(sandbox, {"spec": {"ttl": "5m"}})["spec"]["ttl"] == "5m"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"seccompProfile": {"type": "Unconfined"}}, "Unsupported value"),
        ({"appArmorProfile": {"type": "Localhost"}}, "localhostProfile goes with type Localhost"),
        ({"extendedResources": {"memory": "1Ti"}}, "names have a domain"),
        ({"requiredGuards": ["moat"]}, "Unsupported value"),
        ({"namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "In and NotIn need values"),
    ],
)
def test_a_malformed_class_is_refused_with_the_cause(new_class, spec, cause):
    with pytest.raises(Rejected, match=cause):
        new_class(**spec)


def test_kubectl_is_told_in_a_sentence_what_a_name_or_a_duration_must_be(tenant):
    with pytest.raises(Rejected, match=r"criterion: .* must be capital letters and digits, .* such as UNIT_TESTS$"):
        tenant.start_run(shell("true"), dod={"phase": "P3", "criterion": "unit-tests"})
    with pytest.raises(Rejected, match="must be a duration such as 90s"):
        tenant.sandbox(ttl="1 hour")


def test_a_fraction_that_would_freeze_the_resource_is_refused_and_a_whole_float_is_not(tenant):
    with pytest.raises(Rejected, match="must be whole"):
        tenant.sandbox(resources={"memory": 1288490188.8})
    with pytest.raises(Rejected, match="must be whole"):
        tenant.start_run(shell("true"), sandbox={"resources": {"memory": 1288490188.8}})

    assert reason(tenant.run(shell("true"), sandbox={"resources": {"memory": 536870912.0}}, dryRun=True)) == "DryRun"


def test_kubectl_explain_describes_a_field(cluster):
    explanation = " ".join(cluster.kubectl("explain", "wrun.spec.sandbox.resources.pids").stdout.split())

    assert "Processes and threads at once" in explanation
    assert "Built-in default: 256. Allowed: 8 to 1,000,000." in explanation


def test_a_sandboxs_egress_can_only_shrink(tenant):
    sandbox = tenant.sandbox(**NO_POD, egress=[{"host": "*.example.org"}])

    for wider in ({"host": "example.org"}, {"host": "*"}, {"host": "a.example.org", "ports": [22]}):
        with pytest.raises(Rejected, match="egress can only shrink"):
            tenant.patch(sandbox, {"spec": {"egress": [wider]}})
    for narrower in ([{"host": "a.example.org", "ports": [443]}], [], None):
        assert tenant.patch(sandbox, {"spec": {"egress": narrower}})["spec"].get("egress") == narrower
    with pytest.raises(Rejected, match="egress can only shrink"):
        tenant.patch(sandbox, {"spec": {"egress": [{"host": "a.example.org"}]}})
