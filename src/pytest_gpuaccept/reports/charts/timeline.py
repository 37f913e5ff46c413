"""Each card's power, temperature and clock through the whole run, all cards on the same scales."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from markupsafe import Markup

from pytest_gpuaccept.core import N_, format_number
from pytest_gpuaccept.core.load_metrics import THROTTLE_REASONS
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.reports.charts.svg import ALARM, BLUE, FAINT, GREY, INK, Canvas, Scale, round_ticks
from pytest_gpuaccept.reports.traces import STRETCHES, Trace, Traces
from pytest_gpuaccept.reports.translation import Translate

_WIDTH, _LEFT, _RIGHT, _TOP = 1000, 118, 944, 46
_HEIGHT, _GAP, _LANE = 60, 14, 13
_PANELS = {
    N_("Power, W"): {"power_w": ("", BLUE)},
    N_("Temp., °C"): {
        "temp_edge_c": ("GPU", INK),
        "temp_junction_c": (N_("junction"), "#d9534f"),
        "temp_mem_c": (N_("VRAM"), "#8f8f8f"),
    },
    N_("Clock, MHz"): {"sclk_mhz": ("", BLUE)},
}
# A sensor that gives no reading for longer leaves a gap in its line.
_LONGEST_SILENCE = 5.0
_LETTER = 6.5
_ROUNDED = {"stroke_linejoin": "round", "stroke_linecap": "round"}


class _Band(NamedTuple):
    start: float
    end: float
    phase: str
    group: str


def timelines(run: Run, traces: Traces, lookup: Translate) -> Iterator[Markup]:
    if not traces.phases:
        return
    groups = {case.phase: case.group for case in run.cases}
    changes = pairwise([*traces.phases, (traces.end, "")])
    bands = [_Band(start, end, phase, groups[phase]) for (start, phase), (end, _) in changes if phase in groups]
    ticks = {}
    for panel, columns in _PANELS.items():
        stretches = [one for trace in traces.cards.values() for name in columns for one in trace.readings.get(name, ())]
        if stretches:
            low = min(one[1] for one in stretches) if "°C" in panel else 0
            ticks[panel] = round_ticks(low, max(one[2] for one in stretches), 4)
    x = Scale(traces.phases[0][0], traces.end, _LEFT, _RIGHT)
    for card in run.cards:
        if card.name in traces.cards:
            failed = {c.phase for c in run.cases if any(finding.subject == card.name for finding in c.findings)}
            yield _Timeline(card.label, traces.cards[card.name], x, ticks, lookup).draw(bands, failed)


class _Timeline:
    def __init__(self, label: str, trace: Trace, x: Scale, ticks: dict[str, list[float]], lookup: Translate) -> None:
        self._trace, self._x, self._ticks, self._lookup = trace, x, ticks, lookup
        self._reasons = [one for one in THROTTLE_REASONS if any(one in seen for _, seen in trace.throttles)]
        self._lanes_top = _TOP + len(ticks) * (_HEIGHT + _GAP) - _GAP / 2
        self._bottom = self._lanes_top + _LANE * len(self._reasons)
        self._canvas = Canvas(_WIDTH, self._bottom + 28, label)

    def draw(self, bands: Sequence[_Band], failed: set[str]) -> Markup:
        self._checks(bands, failed)
        for number, panel in enumerate(self._ticks):
            self._panel(panel, _TOP + number * (_HEIGHT + _GAP))
        for number, reason in enumerate(self._reasons):
            self._lane(reason, self._lanes_top + number * _LANE)
        self._time_axis()
        return self._canvas.markup("timeline")

    def _checks(self, bands: Sequence[_Band], failed: set[str]) -> None:
        canvas, x = self._canvas, self._x
        for number, band in enumerate(bands):
            shade = "#f6d3d3" if band.phase in failed else ("#eef1f5", "#f8f9fb")[number % 2]
            canvas.box(x(band.start), _TOP - 4, x(band.end) - x(band.start), self._bottom - _TOP + 4, shade, band.phase)
        for band in (band for band in bands if band.phase in failed):
            canvas.text(x((band.start + band.end) / 2), _TOP + 7, "✗", "middle", fill=ALARM)
        # Two rows, since a short group's name is longer than its bands.
        free_from = [0.0, 0.0]
        for group, alike in groupby(bands, lambda band: band.group):
            start, name = x(next(alike).start), self._lookup(group)
            row = next((row for row, free in enumerate(free_from) if start >= free), None)
            canvas.line([(start, _TOP - 4 - (0 if row is None else 12 * (row + 1))), (start, self._bottom)], "#b5b5b5")
            if row is not None:
                canvas.text(start + 3, _TOP - 7 - 12 * row, name, fill=GREY)
                # A Chinese character is as wide as two letters.
                free_from[row] = start + _LETTER * sum(1 if letter.isascii() else 2 for letter in name) + 4

    def _panel(self, panel: str, top: float) -> None:
        canvas, ticks = self._canvas, self._ticks[panel]
        y = Scale(ticks[0], ticks[-1], top + _HEIGHT, top)
        canvas.text(0, top + _HEIGHT / 2 + 4, self._lookup(panel))
        for tick in ticks:
            canvas.line([(_LEFT, y(tick)), (_RIGHT, y(tick))], FAINT)
            canvas.text(_LEFT - 4, y(tick) + 3, format_number(tick), "end", fill=GREY, font_size=9)
        named = []
        for column, (name, colour) in _PANELS[panel].items():
            for piece in self._unbroken(stretches := self._trace.readings.get(column, [])):
                highest = [(self._x(time), y(high)) for time, _, high in piece]
                lowest = [(self._x(time), y(low)) for time, low, _ in reversed(piece)]
                canvas.line(highest + lowest, colour, colour, **_ROUNDED, data_reading=column)
            if name and stretches:
                named.append((y(stretches[-1][2]), name, colour))
        # Each line is named where it ends, and no name covers another.
        at = 0.0
        for end, name, colour in sorted(named):
            at = max(min(end, top + _HEIGHT - 6 * len(named)) + 3, at + 10)
            canvas.text(_RIGHT + 4, at, self._lookup(name), fill=colour, font_size=10)

    def _unbroken(self, stretches: list[tuple[float, float, float]]) -> Iterator[list[tuple[float, float, float]]]:
        longest, first = max(_LONGEST_SILENCE, 4 * (self._x.high - self._x.low) / STRETCHES), 0
        for number in range(1, len(stretches) + 1):
            if number == len(stretches) or stretches[number][0] - stretches[number - 1][0] > longest:
                yield stretches[first:number]
                first = number

    def _lane(self, reason: str, top: float) -> None:
        """The power cap is what a healthy card shows at full load; the other reasons are faults."""
        colour = ALARM if THROTTLE_REASONS[reason] else "#9a9a9a"
        self._canvas.text(_LEFT - 4, top + 9, reason, "end", font_size=10)
        spans: list[list[float]] = []
        for start, end in ((self._x(a), self._x(b)) for (a, b), seen in self._trace.throttles if reason in seen):
            if spans and start - spans[-1][1] < 2:
                spans[-1][1] = end
            else:
                spans.append([start, end])
        for start, end in spans:
            self._canvas.box(start, top + 2, max(end - start, 2), _LANE - 5, colour, reason)

    def _time_axis(self) -> None:
        length = self._x.high - self._x.low
        seconds, unit = (3600, "h") if length > 3 * 3600 else (60, "min") if length > 300 else (1, "s")
        for tick in (tick for tick in round_ticks(0, length / seconds, 12) if tick * seconds <= length):
            at = self._x(self._x.low + tick * seconds)
            self._canvas.line([(at, self._bottom), (at, self._bottom + 3)], GREY)
            self._canvas.text(at, self._bottom + 14, f"{format_number(tick)} {unit}", "middle", fill=GREY, font_size=10)
