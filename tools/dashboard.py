"""Builds the Grafana dashboard. Each row answers one question, and the helpers below the rows write the PromQL."""

import json
from collections.abc import Iterator
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as look
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from witnessbox.api.dod import ISOLATION_CRITERION, ISOLATION_PHASE

_Panel = stat.Panel | timeseries.Panel | bargauge.Panel | table.Panel

_SOURCE = look.DataSourceRef(type_val="prometheus", uid="${datasource}")
_TENANT = 'tenant=~"$tenant"'
_PROOF = f'{_TENANT}, phase="{ISOLATION_PHASE}", criterion="{ISOLATION_CRITERION}"'
_NEUTRAL = "text"
_VERDICT_COLOURS = {"PASS": "green", "SKIP": "blue", "FAIL": "orange", "ERROR": "red"}
_ISOLATION = {0: ("FAILED", "red"), 1: ("NOT PROVEN", "orange"), 2: ("STALE", "orange"), 3: ("PROVEN", "green")}


def dashboard_json(max_proof_age_hours: int) -> str:
    board = (
        dashboard.Dashboard("Witnessbox")
        .uid("witnessbox")
        .tags(["witnessbox"])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .variables(list(_variables(str(max_proof_age_hours))))
    )
    for question, panels in _rows().items():
        board.with_row(dashboard.Row(question))
        for panel in panels:
            board.with_panel(panel.datasource(_SOURCE))
    built = board.build()
    for number, each in enumerate(built.panels, 1):
        each.id_val = number
    return json.dumps(built, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"


def _variables(hours: str) -> Iterator[Any]:
    yield dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    yield (
        dashboard.QueryVariable("tenant")
        .label("Namespace")
        .description("Narrows every panel but those about the servers, which belong to no namespace.")
        .datasource(_SOURCE)
        .query('label_values({__name__=~"witnessbox_.+", tenant!=""}, tenant)')
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".*")  # Also what the proxy refused a caller that is no sandbox.
        .current(model.VariableOption(text="All", value="$__all"))
    )
    yield (
        dashboard.TextBoxVariable("max_proof_age_hours")
        .label("Hours until a proof is stale")
        .default_value(hours)
        .current(model.VariableOption(text=hours, value=hours))
    )


def _rows() -> dict[str, list[_Panel]]:
    return {
        "At a glance": _glance(),
        "Is isolation proven?": _isolation(),
        "What is running?": _running(),
        "Do long sessions last?": _sessions(),
        "What was blocked?": _blocked(),
        "What failed?": _failed(),
        "Do the checks pass?": _checks(),
        "What is deferred?": _deferred(),
        "Is evidence kept?": _evidence(),
        "How fast do sandboxes start?": [*_speed(), *_pools()],
    }


def _glance() -> list[_Panel]:
    result = f"min({_of_leader('dod_result', _PROOF)})"
    # `or` takes the first operand that has a value. So PROVEN needs a leader, a recent proof and no failed proof.
    state = (
        f"{result} == 0 or 3 * ({result} and {_proof_age()} < $max_proof_age_hours * 3600) or 2 * {result} or vector(1)"
    )
    return [
        _tile("Isolation", state, "PROVEN: no namespace's latest proof failed, and the newest is not stale.")
        .mappings([_named(_ISOLATION)])
        .thresholds(_steps("orange"))
        .color_mode(look.BigValueColorMode.BACKGROUND),
        _tile("Running", _sandboxes('phase="Running"'), "Sandboxes and WitnessRuns, now."),
        _tile(
            "Blocked",
            _count("audit_events_total", 'action=~"BLOCKED|DENIED"'),
            "Blocked or denied attempts in the time range, those of isolation proofs too.",
        ),
        _tile("Failed runs", _count("runs_total", 'verdict=~"FAIL|ERROR"'), "In the time range.", alarm="orange"),
        _tile("Deferred", _deferrals("open"), "Open entries in the ledger."),
        _tile("Start, p95", f"{_quantile(0.95, 'startup', '$__range')} >= 0", "To user code, in the time range.")
        .unit("s")
        .decimals(1),
    ]


def _isolation() -> list[_Panel]:
    return [
        _tile("Newest proof", _proof_age(), "Its age, whatever its result.", height=7).unit("s"),
        _by_reason(
            "Ended for lack of isolation",
            _count("isolation_failures_total", by="reason"),
            "Sandboxes whose own check failed, in the time range.",
        ),
        _results("dod", {"tenant": "Namespace", "phase": "Phase", "criterion": "Criterion"})
        .title("Latest DoD results")
        .description(f"{ISOLATION_CRITERION} is the isolation proof.")
        .span(12),
    ]


def _running() -> list[_Panel]:
    return [
        _graph(
            "Sandboxes and runs",
            {"{{kind}} {{phase}}": _sandboxes('phase=~"Pending|Running"', by="kind, phase")},
            "short",
        ),
        _graph("Waits for quota", {"waits": _per_minute("quota_waits_total")}, "cpm", width=6),
        _graph(
            "Servers",
            {
                "leaders": "sum(witnessbox_leader) or vector(0)",
                "standbys": "sum(1 - witnessbox_leader) or vector(0)",
                "gateways": "count(witnessbox_egress_connections) or vector(0)",
            },
            "short",
            width=6,
        ),
    ]


def _sessions() -> list[_Panel]:
    suspended = f"sum(max by (tenant) ({_of_leader('tenant_suspended_sandboxes', _TENANT)}))"
    restarts = "Sandboxes that lost all processes, usually for lack of memory, in the time range."
    return [
        _tile("Suspended", f"{suspended} or 0 * max(witnessbox_leader == 1)", "Sandboxes without a pod.", height=7),
        _tile("Restarts", _count("sandbox_restarts_total"), restarts, alarm="orange", height=7),
        _graph(
            "Suspensions and snapshots",
            {
                "{{event}}": _per_minute("suspensions_total", by="event"),
                "snapshots {{result}}": _per_minute("snapshots_total", by="result"),
            },
            "cpm",
            width=10,
        ),
        _graph("Setup cache", {"{{result}}": _per_minute("cached_steps_total", by="result")}, "cpm", width=6),
    ]


def _blocked() -> list[_Panel]:
    return [
        _by_reason(
            "Blocked by the proxy",
            "(" + _count("egress_decisions_total", 'action="BLOCKED"', by="reason") + ") > 0",
            "In the time range. The AuditRecords name the hosts.",
        ),
        _graph("Proxy decisions", {"{{action}}": _per_minute("egress_decisions_total", by="action")}, "cpm", width=8),
        _graph(
            "Proxy traffic",
            {"{{direction}}": _per_second("egress_bytes_total", by="direction")},
            "Bps",
            width=8,
        ),
        _graph(
            "Credentials used",
            {"{{credential}}": _per_minute("credential_uses_total", by="credential")},
            "cpm",
            width=24,
        ),
    ]


def _failed() -> list[_Panel]:
    runs = _graph("Runs by verdict", {"{{verdict}}": _per_minute("runs_total", by="verdict")}, "cpm", width=8)
    for verdict, colour in _VERDICT_COLOURS.items():
        runs.override_by_name(verdict, [model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})])
    tiles = [
        ("Incomplete records", "audit_records_incomplete_total", "AuditRecords closed with a gap, in the time range."),
        ("Dropped events", "audit_events_dropped_total", "Events that a full record only counted, in the time range."),
    ]
    retries = "round(sum(increase(witnessbox_reconcile_errors_total[$__range])))"
    oldest = "teardown_oldest_seconds"
    teardown = f"max({_of_leader(f'tenant_{oldest}', _TENANT)}) or 0 * max({_of_leader(oldest)})"
    return [
        runs,
        *(_tile(title, _count(counter), meaning, alarm="orange", height=7) for title, counter, meaning in tiles),
        _tile("Reconcile errors", retries, "Steps that were retried in the time range, in any namespace.", "orange", 7),
        _tile("Oldest teardown", teardown, "Of those under way.", height=7)
        .unit("s")
        .thresholds(_steps(_NEUTRAL, (300, "red"))),
    ]


def _checks() -> list[_Panel]:
    stalled = (
        f"sum(1 - max by (tenant, check) ({_of_leader('check_ready', _TENANT)})) or 0 * max(witnessbox_leader == 1)"
    )
    columns = {"tenant": "Namespace", "check": "Check", "leg": "Leg", "ref": "Ref"}
    return [
        _tile("Stalled checks", stalled, "WitnessChecks that cannot run.", alarm="red", height=7),
        _results("check", columns)
        .title("Latest check results")
        .description("The ref `base` is the template's own, and `any` includes pull requests.")
        .span(20),
    ]


def _deferred() -> list[_Panel]:
    by_tenant = f"max by (tenant) ({_of_leader('deferrals_open', _TENANT)})"
    return [
        _tile("Overdue", _deferrals("overdue"), "Open entries that are past their replayBy.", alarm="red", height=7),
        _graph("Open deferrals", {"{{tenant}}": by_tenant}, "short", width=20),
    ]


def _evidence() -> list[_Panel]:
    used = f"max by (tenant, area) ({_series('store_used_bytes', _TENANT)})"
    return [
        _tile("Store", "max(witnessbox_store_up)", "Whether it and its backend answer an operator.", height=7)
        .mappings([_named({0: ("DOWN", "red"), 1: ("UP", "green")})])
        .thresholds(_steps(_NEUTRAL)),
        _tile("Not archived", "max(witnessbox_unarchived_records)", "Closed records, in any namespace.", "orange", 7),
        _tile(
            "Output not stored",
            _count("output_not_stored_total"),
            "Logs and artifacts that are not whole, in the time range. Their records say why.",
            alarm="orange",
            height=7,
        ),
        _graph("Stored", {"{{tenant}} {{area}}": used}, "bytes"),
    ]


def _speed() -> list[_Panel]:
    return [
        _graph(
            title, {f"p{share}": _quantile(share / 100, step, "$__rate_interval") for share in (50, 95)}, "s"
        ).show_points(look.VisibilityMode.ALWAYS)  # A single start would draw no line.
        for title, step in (("Start", "startup"), ("Teardown", "teardown"))
    ]


def _pools() -> list[_Panel]:
    sizes = {
        f"{{{{tenant}}}} {{{{class}}}} {state}": f"max by (tenant, class) ({_of_leader(f'warm_pods_{state}', _TENANT)})"
        for state in ("ready", "wanted")
    }
    return [
        _graph("Warm pools", sizes, "short"),
        _graph("Starts, warm or why not", {"{{reason}}": _per_minute("starts_total", by="reason")}, "cpm"),
    ]


def _series(name: str, matchers: str) -> str:
    return f"witnessbox_{name}{{{matchers}}}" if matchers else f"witnessbox_{name}"


def _of_leader(gauge: str, matchers: str = "") -> str:
    """A gauge as the leader reports it. A standby reports zero because it does not know the value.

    During a failover two replicas can seem to lead, so take a `max` before you sum these. Prometheus's own label
    `namespace` tells one installation from another.
    """
    return f"{_series(gauge, matchers)} and on (job, instance) witnessbox_leader == 1"


def _sum(by: str) -> str:
    return f"sum by ({by}) " if by else "sum"


def _or_zero(expression: str, name: str, matchers: str, by: str) -> str:
    """An idle namespace has no series. That means zero only while the cluster-wide metric `name` is scraped."""
    return f"{expression} or 0 * {_sum(by)}({_series(name, matchers)})"


def _of_tenants(name: str, matchers: str = "") -> str:
    """The series of the chosen namespaces, from a cluster-wide metric's twin."""
    return _series(f"tenant_{name}", f"{_TENANT}, {matchers}" if matchers else _TENANT)


def _count(counter: str, matchers: str = "", by: str = "") -> str:
    """A counter's increase over the time range. Each process counts from zero, so the sum is taken after the
    increase."""
    return _or_zero(f"round({_sum(by)}(increase({_of_tenants(counter, matchers)}[$__range])))", counter, matchers, by)


def _per_second(counter: str, by: str = "") -> str:
    return _or_zero(f"{_sum(by)}(rate({_of_tenants(counter)}[$__rate_interval]))", counter, "", by)


def _per_minute(counter: str, by: str = "") -> str:
    return f"60 * ({_per_second(counter, by)})"


def _quantile(share: float, step: str, window: str) -> str:
    buckets = _of_tenants(f"{step}_duration_seconds_bucket")
    return f"histogram_quantile({share}, sum by (le) (rate({buckets}[{window}])))"


def _proof_age() -> str:
    return f"time() - max({_of_leader('dod_verified_timestamp_seconds', _PROOF)})"


def _sandboxes(phases: str, by: str = "") -> str:
    of_tenants = _of_leader("tenant_sandboxes", f"{_TENANT}, {phases}")
    zero = f"0 * {_sum(by)}({_of_leader('sandboxes', phases)})"
    return f"{_sum(by)}(max by (tenant, kind, phase) ({of_tenants})) or {zero}"


def _deferrals(state: str) -> str:
    """The number of deferrals. A namespace without any has no series, which means zero only while there is a leader."""
    return f"sum(max by (tenant) ({_of_leader(f'deferrals_{state}', _TENANT)})) or 0 * max(witnessbox_leader == 1)"


def _now(expression: str, ref: str = "A") -> prometheus.Dataquery:
    """An instant query. With a range query, Grafana would show the last value long after its source is gone."""
    return prometheus.Dataquery().ref_id(ref).expr(expression).instant()


def _steps(base: str, *steps: tuple[float, str]) -> dashboard.ThresholdsConfig:
    levels = [model.Threshold(value, colour) for value, colour in ((None, base), *steps)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)


def _named(values: dict[int, tuple[str, str]]) -> model.ValueMap:
    return model.ValueMap({str(value): model.ValueMappingResult(*shown) for value, shown in values.items()})


def _last() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["last"])


def _tile(title: str, expression: str, meaning: str, alarm: str = _NEUTRAL, height: int = 4) -> stat.Panel:
    """A panel with one number. Grafana also uses the base colour when there is no data, so that is never green."""
    return (
        stat.Panel()
        .title(title)
        .description(meaning)
        .span(4)
        .height(height)
        .with_target(_now(expression))
        .reduce_options(_last())
        .graph_mode(look.BigValueGraphMode.NONE)
        .no_value("No data")
        .thresholds(_steps(_NEUTRAL, (1, alarm)))
    )


def _by_reason(title: str, expression: str, meaning: str) -> bargauge.Panel:
    return (
        bargauge.Panel()
        .title(title)
        .description(meaning)
        .span(8)
        .height(7)
        .with_target(_now(expression).legend_format("{{reason}}"))
        .display_name("${__field.labels.reason}")  # Without this, a single bar has no name.
        .reduce_options(_last())
        .orientation(look.VizOrientation.HORIZONTAL)
        .display_mode(look.BarGaugeDisplayMode.BASIC)
        .min(0)
        .thresholds(_steps(_NEUTRAL, (1, "orange")))
    )


def _graph(title: str, lines: dict[str, str], unit: str, width: int = 12) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(look.LegendDisplayMode.LIST)
    panel = timeseries.Panel().title(title).span(width).height(7).unit(unit).min(0).fill_opacity(10)
    for ref, (name, expression) in zip("ABC", lines.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(ref).expr(expression).legend_format(name).range())
    return panel.legend(legend.placement(look.LegendPlacement.BOTTOM))


def _results(kind: str, labels: dict[str, str]) -> table.Panel:
    """A table of results and their ages. `labels` gives the title of each other column."""
    each = f"by ({', '.join(labels)})"
    result = f"min {each} ({_of_leader(f'{kind}_result', _TENANT)})"
    age = f"time() - max {each} ({_of_leader(f'{kind}_verified_timestamp_seconds', _TENANT)})"
    titles = {**labels, "Value #A": "Result", "Value #B": "Age"}
    columns = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate(titles)},
        "renameByName": titles,
    }
    verdicts = [
        model.DynamicConfigValue("mappings", [_named({0: ("FAIL", "red"), 1: ("PASS", "green")})]),
        model.DynamicConfigValue("custom.cellOptions", {"type": "color-text"}),
    ]
    return (
        table.Panel()
        .height(7)
        .targets([_now(query, ref).format(PromQueryFormat.TABLE) for ref, query in (("A", result), ("B", age))])
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=columns))
        .override_by_name("Result", verdicts)
        .override_by_name("Age", [model.DynamicConfigValue("unit", "s")])
        .sort_by([common.TableSortByFieldState().display_name("Result")])
    )
