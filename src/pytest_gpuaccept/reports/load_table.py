"""Power, temperatures, clocks and utilisation under each load."""

from statistics import fmean

from pytest_gpuaccept.core.record import Run

LEGEND = "Means over the cards; in brackets, the highest that any card reached."
_SENSORS = {
    "temp_edge": "Edge, °C",
    "temp_junction": "Junction, °C",
    "temp_mem": "Memory, °C",
    "clock": "Clock, MHz",
    "mem_clock": "Memory clock, MHz",
    "busy": "GPU busy, %",
    "mem_busy": "Memory busy, %",
}
COLUMNS = ("Load", "Power, W", "Between cards, W", "All cards, W", *_SENSORS.values())
# These use the card's links, or hardly use it at all.
_LEFT_OUT = ("test_host_copy", "test_pcie_link", "test_launch_latency", "test_peer")

Values = dict[str, list[float]]


def rows(run: Run) -> list[list[str]]:
    phases: dict[str, Values] = {}
    for measured in run.measurements:
        kind, _, reading = measured.metric.partition(".")
        if measured.value is None or kind not in ("idle", "load") or measured.phase.startswith(_LEFT_OUT):
            continue
        phase, name = ("idle", f"{reading}_mean") if kind == "idle" else (measured.phase.removeprefix("test_"), reading)
        phases.setdefault(phase, {}).setdefault(name, []).append(measured.value)
    table = ([phase, *_cells(values)] for phase, values in phases.items())
    return [cells for cells in table if set(cells[1:]) != {"-"}]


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
