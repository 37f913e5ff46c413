"""Read telemetry.csv, thinned to what a chart can show. Each stretch keeps its extremes, so no spike is lost."""

import csv
import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from pytest_gpuaccept.reports.csv_files import TELEMETRY_COLUMNS

STRETCHES = 900
CHARTED = ("power_w", "temp_edge_c", "temp_junction_c", "temp_mem_c", "sclk_mhz")
_LONGEST_ROW = 4096

Columns = dict[str, list[str]]
# The first and last time of a stretch.
Span = tuple[float, float]


@dataclass
class Trace:
    # By column: each stretch's time, lowest and highest value.
    readings: dict[str, list[tuple[float, float, float]]] = field(default_factory=dict)
    throttles: list[tuple[Span, set[str]]] = field(default_factory=list)


@dataclass
class Traces:
    cards: dict[str, Trace] = field(default_factory=dict)
    # Each check, or rest between checks, from the time at which it was first seen.
    phases: list[tuple[float, str]] = field(default_factory=list)
    end: float = 0.0


def read_traces(path: Path) -> Traces:
    """A file that is absent has no samples, and a row that a kill cut off is left out."""
    traces = Traces()
    with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace") as file:
        file.readline()
        stretch = path.stat().st_size // STRETCHES + 1
        while text := file.read(stretch) + file.readline():
            columns, by_card = _columns(text), defaultdict(list)
            for row, card in enumerate(columns["gpu"]):
                by_card[card].append(row)
            for card, rows in by_card.items():
                _add_stretch(traces, card, columns, rows)
            # Not from one card's rows, since any card may fall silent.
            _add_phases(traces, columns)
    return traces


def _columns(text: str) -> Columns:
    """A day has millions of rows, so the usual text is split in one call, with no list made for each row."""
    cells, width = text.replace("\n", ",").split(",")[:-1], len(TELEMETRY_COLUMNS)
    if '"' in text or len(cells) != width * text.count("\n") or not text.endswith("\n"):
        rows = csv.reader(line[:_LONGEST_ROW] for line in text.replace("\0", "").split("\n"))
        cells = [cell for row in rows if len(row) == width for cell in row]
    return {name: cells[place::width] for place, name in enumerate(TELEMETRY_COLUMNS)}


def _add_stretch(traces: Traces, card: str, columns: Columns, rows: list[int]) -> None:
    if not (times := _numbers({columns["ts_epoch"][row] for row in (rows[0], rows[-1])})):
        return
    span, trace = (min(times), max(times)), traces.cards.setdefault(card, Trace())
    traces.end = max(traces.end, span[1])
    # One row twice, so that a stretch of one row gives a tuple too.
    own = itemgetter(rows[0], *rows)
    for name in CHARTED:
        if values := _numbers(set(own(columns[name]))):
            trace.readings.setdefault(name, []).append((sum(span) / 2, min(values), max(values)))
    if reasons := {reason for cell in set(own(columns["throttle"])) for reason in cell.split()}:
        trace.throttles.append((span, reasons))


def _add_phases(traces: Traces, columns: Columns) -> None:
    row = 0
    for phase, alike in groupby(columns["phase"]):
        if (not traces.phases or traces.phases[-1][1] != phase) and (times := _numbers({columns["ts_epoch"][row]})):
            traces.phases.append((times[0], phase))
        row += len(list(alike))


def _numbers(cells: set[str]) -> list[float]:
    cells.discard("")
    try:
        return list(filter(math.isfinite, map(float, cells)))
    except ValueError:
        return [number for cell in cells for number in _numbers({cell})] if len(cells) > 1 else []
