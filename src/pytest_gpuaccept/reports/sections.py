"""A run's results, group by group."""

from dataclasses import dataclass

from pytest_gpuaccept.core.record import Case, Measurement, Run
from pytest_gpuaccept.reports import tables
from pytest_gpuaccept.reports.states import case_state, group_states


@dataclass(frozen=True)
class Section:
    # Empty for what belongs to no check.
    group: str
    state: str
    # Those that failed or were waived.
    cases: list[Case]
    skips: list[tuple[str, str]]
    measurements: list[Measurement]
    notable: list[tables.Row]
    rest: list[Measurement]


def sections(run: Run) -> list[Section]:
    states = {group: state for group, state in group_states(run).items() if state != "deselected"}
    for whole in (case for case in run.cases if not case.group and case.outcome in ("failed", "waived")):
        states[""] = case_state(whole.outcome, whole.kind)
    return [_section(run, group, state) for group, state in states.items()]


def _section(run: Run, group: str, state: str) -> Section:
    cases = {case.id: case for case in run.cases if case.group == group}
    measurements = [measured for measured in run.measurements if measured.check in cases]
    by_notability: dict[bool, list[Measurement]] = {True: [], False: []}
    for measured in measurements:
        by_notability[tables.is_notable(run, measured)].append(measured)
    notable = tables.fact_rows(seen for seen in run.observations if seen.check in cases)
    notable += tables.rows(run, by_notability[True])
    return Section(
        group,
        state,
        [case for case in cases.values() if case.outcome in ("failed", "waived")],
        tables.skips(cases.values()),
        measurements,
        sorted(notable, key=lambda row: row.outcome not in ("failed", "waived")),
        by_notability[False],
    )
