"""Other tests run beside this one. So each panel is asked about the test's own namespace."""

import re
import time
from datetime import datetime

import pytest

from e2e.credentials.conftest import api, class_name, site_fixture, value  # noqa: F401
from e2e.support.harness import ROOT, shell, until
from e2e.support.pools import Pool
from monitoring.prometheus import scraping
from monitoring.shipped import PANELS, RULES, number_shown_as, queries, rendered

PROOF = {"name": "isolation", "builtin": "SandboxIsolation"}
JOBS = {(f"witnessbox-{server}-metrics",) for server in ("operator", "gateway", "store")}


@pytest.fixture
def prometheus(tenant, tmp_path):
    (monitor,) = rendered("serviceMonitor.enabled=true")["ServiceMonitor"]
    with scraping(tenant.admin, monitor, tmp_path) as started:
        # What happens before a counter's first sample is no increase.
        until(lambda: started.values("max by (job) (up) == 1").keys() == JOBS, lambda: started.ask("targets"))
        yield started


@pytest.fixture
def pool(tenant):
    with Pool.open(tenant) as opened:
        yield opened


@pytest.mark.slow
def test_a_real_prometheus_fills_every_panel(tenant, prometheus, pool, operator, gateway, api, class_name):  # noqa: F811
    def shown(title, target=0):
        return prometheus.values(queries(title, tenant.namespace, "10m")[target])

    def await_isolation(text):
        until(lambda: shown("Isolation") == {(): number_shown_as("Isolation", text)}, lambda: shown("Isolation"))

    def alerts(name="WitnessboxProofFailed"):
        return prometheus.values(f'ALERTS{{alertname="{name}", tenant="{tenant.namespace}"}}')

    await_isolation("NOT PROVEN")
    assert shown("Deferred") == {(): 0}

    tenant.sandbox()
    proof = tenant.start_run(PROOF)
    mixed = tenant.start_run(
        shell("curl -s http://example.org/; exit 1", "blocked"),
        shell("true", "deferred", requires={"commands": ["ffmpeg"]}),
        dod={"phase": "P3", "criterion": "MEDIA"},
        deferral={"replayBy": "2020-01-31"},
    )
    template = {"sandbox": {"sandboxClassName": "none", "workspace": {"git": {"url": "https://example.org/app.git"}}}}
    check = {"template": {**template, "witnesses": [shell("true")]}, "dod": {"phase": "PR", "criterion": "CHECKS"}}
    tenant.create("WitnessCheck", "pr", spec=check)
    tenant.start_run(check={"name": "pr"})
    tenant.start_run(
        shell(f'curl -sf -H "Authorization: Bearer $TOKEN" https://{api.host}/v1/digest'),
        sandbox={"sandboxClassName": class_name, "credentials": ["api"]},
    )
    proof, _ = tenant.retired(proof), tenant.retired(mixed)

    exactly = {
        "Isolation": {(): number_shown_as("Isolation", "PROVEN")},
        "Latest DoD results": {
            ("SANDBOX_ISOLATION", "P2", tenant.namespace): 1,
            ("MEDIA", "P3", tenant.namespace): 0,
            ("CHECKS", "PR", tenant.namespace): 0,
        },
        "Stalled checks": {(): 1},
        "Latest check results": {("pr", "default", ref, tenant.namespace): 0 for ref in ("any", "base")},
        "Deferred": {(): 1},
        "Overdue": {(): 1},
        "Open deferrals": {(tenant.namespace,): 1},
        "Servers": {(): 1},
        "Store": {(): 1},
        "Running": {(): 1},
        "Warm pools": {(pool.name, tenant.namespace): 1},
    }
    until(lambda: all(shown(title) == exactly[title] for title in exactly), lambda: list(map(shown, exactly)))
    above_zero = {
        "Blocked": (),
        "Failed runs": (),
        "Start, p95": (),
        "Sandboxes and runs": ("Sandbox", "Running"),
        "Blocked by the proxy": ("HostNotAllowed",),
        "Credentials used": ("api",),
        "Proxy decisions": ("BLOCKED",),
        "Runs by verdict": ("FAIL",),
        "Teardown": (),
        "Stored": ("audit", tenant.namespace),
        "Starts, warm or why not": ("NoPool",),
    }
    for title, labels in above_zero.items():
        until(lambda title=title, labels=labels: shown(title).get(labels, 0) > 0, title)
    verified_at = datetime.fromisoformat(proof["status"]["dodResults"][0]["verifiedAt"]).timestamp()
    assert time.time() - 0.01 <= verified_at + shown("Newest proof")[()] <= time.time() + 0.01
    targets = [(title, target) for title, panel in PANELS.items() for target in range(len(panel["targets"]))]
    until(lambda: all(shown(*each) for each in targets), lambda: [each for each in targets if not shown(*each)])

    # A fallback in a query would hide a misspelt name.
    scraped = set(prometheus.ask("label/__name__/values"))
    named = set(re.findall(r"\b(?:witnessbox|process)_\w+", f"{PANELS} {RULES.read_text()}"))
    # A twin has no series until something is counted in it, but its server declares it.
    declared = operator.monitoring("metrics").text + gateway.monitoring("metrics").text
    assert {name for name in named - scraped if f"# TYPE {name} " not in declared} == set()
    ours = {re.sub("^witnessbox_|_(bucket|count|sum)$", "", name) for name in scraped if name.startswith("witnessbox_")}
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/operations/metrics.md").read_text()))
    assert {name.removeprefix("tenant_") for name in ours if not name.endswith("_created")} <= documented
    for title in ("Running", "Blocked", "Failed runs"):
        assert prometheus.values(queries(title, "an-idle-namespace", "10m")[0]) == {(): 0}, title
    assert not prometheus.values('ALERTS{alertname=~"WitnessboxNoGateway|WitnessboxGatewayDown"}')
    until(lambda: alerts("WitnessboxDeferralsOverdue"), "the alert of the overdue deferral")

    assert not alerts()
    tenant.create("NetworkPolicy", spec={"podSelector": {}, "ingress": [{}]})
    # Another reader of the metrics, who is likely to be first, must not hide the new series' increase.
    series = ("witnessbox_tenant_isolation_failures_total", "PolicyConflict", tenant.namespace)
    until(lambda: series in operator.metrics(), "the sandbox to be ended")
    until(lambda: shown("Ended for lack of isolation")["PolicyConflict",] > 0, "the panel to show that")
    tenant.run(PROOF)
    await_isolation("FAILED")
    until(alerts, "the alert")
