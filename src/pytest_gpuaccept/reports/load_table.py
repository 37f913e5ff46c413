"""Power, temperatures, clocks and utilisation under each load."""

from statistics import fmean

from pytest_gpuaccept.core import N_, msg, registry
from pytest_gpuaccept.core.metric import EVERY_LOAD
from pytest_gpuaccept.core.record import Case, Run

LEGEND = N_("Means over the cards; in brackets, the highest that any card reached.")
_SENSORS = {
    "temp_edge": N_("Edge, °C"),
    "temp_junction": N_("Junction, °C"),
    "temp_mem": N_("Memory, °C"),
    "clock": N_("Clock, MHz"),
    "mem_clock": N_("Memory clock, MHz"),
    "busy": N_("GPU busy, %"),
    "mem_busy": N_("Memory busy, %"),
}
COLUMNS = (N_("Load"), N_("Power, W"), N_("Between cards, W"), N_("All cards, W"), *_SENSORS.values())
_IDLE = msg("idle")

Values = dict[str, list[float]]


def rows(run: Run) -> list[list[str]]:
    light = {name for name, check in registry().checks.items() if check.light_load}
    with_results = {measured.check for measured in run.measurements if run.metric_of(measured).check != EVERY_LOAD}
    left_out = {case.id for case in run.cases if case.check in light or not (case.id in with_results or _ran(case))}
    phases: dict[str, Values] = {}
    for measured in run.measurements:
        kind, _, reading = measured.metric.partition(".")
        if measured.value is None or kind not in ("idle", "load") or measured.check in left_out:
            continue
        phase, name = (_IDLE, f"{reading}_mean") if kind == "idle" else (measured.phase.removeprefix("test_"), reading)
        phases.setdefault(phase, {}).setdefault(name, []).append(measured.value)
    table = ([phase, *_cells(values)] for phase, values in phases.items())
    return [cells for cells in table if set(cells[1:]) != {"-"}]


def _ran(case: Case) -> bool:
    """Of a case with no result. The sensors are also read around a load that is refused, or fails to start."""
    return case.outcome == "passed" or any(problem.kind == "hardware" for problem in case.problems)


def _cells(values: Values) -> list[str]:
    powers = values.get("power_mean", [])
    between = f"{max(powers) - min(powers):.0f}" if len(powers) > 1 else "-"
    return [_cell(values, "power"), between, _cell(values, "total_power"), *(_cell(values, one) for one in _SENSORS)]


def _cell(values: Values, reading: str) -> str:
    if not (means := values.get(f"{reading}_mean")):
        return "-"
    if "clock" in reading:
        return f"{fmean(means):.0f}"
    peaks = values.get(f"{reading}_peak")
    return f"{fmean(means):.1f}" + (f" ({max(peaks):.0f})" if peaks else "")
