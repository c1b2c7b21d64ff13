"""Selects scenarios, runs them, and collects their results in a report."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from witnessbox.api.status import Status
from witnessbox.checkup.conformance.lab import Connect, Lab, open_lab
from witnessbox.checkup.conformance.scenario import Evaluation, Scenario
from witnessbox.checkup.conformance.scenarios import (
    admission,
    allowlist,
    approvals,
    clean_state,
    credentials,
    filesystem,
    fresh_state,
    gate,
    inputs,
    isolation,
    json_lines,
    staging,
    surface,
)
from witnessbox.checkup.outcomes import describe
from witnessbox.client.errors import InputRefused

_MODULES = (filesystem, allowlist, staging, json_lines, surface, fresh_state, isolation, admission, inputs, approvals)
GROUPS = [module.GROUP for module in (*_MODULES, gate, credentials, clean_state)]
SCENARIOS = [scenario for group in GROUPS for scenario in group.scenarios]

_WAITS_IN_A_SCENARIO = 3  # A last resort. Each single wait has its own timeout, with a better message.
_MAX_OBSERVED_LENGTH = 600


@dataclass(frozen=True)
class Row:
    scenario: str
    expected: str
    observed: str
    result: str
    test: str


@dataclass(frozen=True)
class Report:
    server: str
    namespace: str
    class_name: str
    started_at: datetime
    seconds: float
    main_status: Status | None
    """The main sandbox's status. None if it did not start, or no chosen scenario uses it."""
    rows: list[Row]

    @property
    def failed(self) -> int:
        return sum(row.result != "PASS" for row in self.rows)


def choose(wanted: Sequence[str]) -> list[Scenario]:
    """Returns the scenarios with these ids or in these groups, or all of them if `wanted` is empty."""
    known = {group.name: group.scenarios for group in GROUPS} | {each.id: [each] for each in SCENARIOS}
    for name in wanted:
        if name not in known:
            groups = ", ".join(group.name for group in GROUPS)
            raise InputRefused(f"There is no scenario {name!r}. Give an id from a report's test column, or: {groups}.")
    return [each for each in SCENARIOS if not wanted or any(each in known[name] for name in wanted)]


async def run(
    connect: Connect, chosen: list[Scenario], class_name: str, timeout_seconds: float, say: Callable[[str], None]
) -> Report:
    started_at, start = datetime.now(UTC).replace(microsecond=0), time.monotonic()
    last = [each for each in chosen if each in clean_state.GROUP.scenarios]
    async with open_lab(connect, class_name, timeout_seconds) as lab:
        say(f"Running {len(chosen)} of {len(SCENARIOS)} scenarios in the namespace {lab.namespace}.")
        if last:  # An error here is reported later, by the scenario that uses the bystanders.
            await asyncio.gather(lab.once(clean_state.bystanders), return_exceptions=True)
        rows = await asyncio.gather(*(try_scenario(lab, each) for each in chosen if each not in last))
        rows += [await try_scenario(lab, each) for each in last]
    seconds = time.monotonic() - start
    return Report(lab.admin.api.server, lab.namespace, class_name, started_at, seconds, lab.main_status, rows)


async def try_scenario(lab: Lab, scenario: Scenario) -> Row:
    limit = asyncio.timeout(seconds := _WAITS_IN_A_SCENARIO * lab.timeout_seconds)
    try:
        async with limit:
            observed = await scenario.observe(lab)
    except Exception as error:
        cause = f"no end after {seconds:g} s" if limit.expired() else describe(error)
        observed = Evaluation(f"Could not be tried: {cause}", is_as_expected=False)
    text = observed.text[:_MAX_OBSERVED_LENGTH] + "..." * (len(observed.text) > _MAX_OBSERVED_LENGTH)
    return Row(scenario.title, scenario.expected, text, "PASS" if observed.is_as_expected else "FAIL", scenario.id)
