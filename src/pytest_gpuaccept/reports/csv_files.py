"""The rows of measurements.csv and telemetry.csv."""

import csv
import io
from collections.abc import Iterable

from pytest_gpuaccept.core.device import Card, Sample
from pytest_gpuaccept.core.record import Measurement
from pytest_gpuaccept.reports.text import csv_cell

MEASUREMENT_COLUMNS = (
    "metric", "subject", "value", "unit", "min", "max", "percent_of_peak", "outcome", "method", "check", "detail",
)  # fmt: skip
TELEMETRY_COLUMNS = (
    "ts_epoch", "phase", "bdf", "power_w", "temp_edge_c", "temp_junction_c", "temp_mem_c",
    "sclk_mhz", "mclk_mhz", "gpu_busy_pct", "mem_busy_pct", "gpu", "throttle",
)  # fmt: skip


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(map(csv_cell, cells) for cells in rows)
    return lines.getvalue()


def csv_line(cells: Iterable[object]) -> str:
    return csv_lines([cells])


def measurement_cells(m: Measurement) -> tuple[object, ...]:
    low, high = (m.limit.min, m.limit.max) if m.limit else (None, None)
    return m.metric, m.subject, m.value, m.unit, low, high, m.percent_of_peak, m.outcome, m.method, m.check, m.detail


def telemetry_line(phase: str, card: Card, sample: Sample) -> str:
    temperatures = (sample.temp_edge, sample.temp_junction, sample.temp_mem)
    readings = (sample.power, *temperatures, sample.clock, sample.mem_clock, sample.busy, sample.mem_busy)
    throttle = " ".join(sorted(sample.throttle or ()))
    return csv_line((round(sample.time, 3), phase, card.bus_id, *readings, card.name, throttle))
