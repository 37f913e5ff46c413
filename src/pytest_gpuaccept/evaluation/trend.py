"""Follow each card from run to run, and find what has moved beyond its own scatter."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

from pytest_gpuaccept.core import LEVELS, Level, grouped, registry
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.group import long_load_parts
from pytest_gpuaccept.core.metric import Metric, Noise
from pytest_gpuaccept.core.profile import Workload
from pytest_gpuaccept.core.record import Measurement, Run
from pytest_gpuaccept.evaluation.comparison import noise_of
from pytest_gpuaccept.evaluation.settings import comparable_workload

# The median step between two runs is 0.95 standard deviations, so this is four of a difference's.
_STEPS = 6
# From this many runs on, the card's own scatter is known well enough to halve the usual allowance.
_ENOUGH_RUNS = 8
_EQUAL_POWER = Noise(0.05)

Movement = Literal["declined", "grew", "improved", "steady", "not compared"]


class Point(NamedTuple):
    time: datetime
    value: float
    level: Level
    # Its method and settings. Points compare only where these agree.
    terms: str = ""
    # For a temperature: the power at which it was read, and the air at the inlet.
    power: float | None = None
    inlet: float | None = None


class Sighting(NamedTuple):
    """All that is kept of a card in one run, so that thousands of runs fit in memory."""

    card: Card
    host: str
    time: datetime
    verdict: str
    # The codes of the faults that were put down to it.
    faults: list[str]
    versions: dict[str, str]
    points: dict[str, Point]


class Series(NamedTuple):
    metric: Metric
    # Oldest first. A temperature is brought to the first one's inlet, where each has one.
    points: list[Point]
    allowance: float
    # Those of other terms, another power or a longer level.
    left_out: int

    @property
    def change(self) -> float:
        return self.points[-1].value - self.points[0].value

    @property
    def movement(self) -> Movement:
        if len(self.points) < 2:
            return "not compared"
        if self.metric.lifelong:
            # Corrected errors are part of a sound card's life, and have no limit.
            return "steady" if self.change <= 0 else "declined" if self.metric.built_in else "grew"
        if abs(self.change) <= self.allowance:
            return "steady"
        return "improved" if (self.change > 0) == (self.metric.better == "higher") else "declined"


class CardTrend(NamedTuple):
    sightings: list[Sighting]
    series: list[Series]

    @property
    def card(self) -> Card:
        return self.sightings[-1].card

    @property
    def moved(self) -> list[Series]:
        return [one for one in self.series if one.movement not in ("steady", "not compared")]

    @property
    def compared(self) -> int:
        return sum(one.movement != "not compared" for one in self.series)

    @property
    def has_declined(self) -> bool:
        fails_now = bool(self.sightings[-1].faults) and not self.sightings[0].faults
        return fails_now or any(one.movement == "declined" for one in self.series)

    def circumstances(self) -> Iterator[tuple[str, str, str]]:
        """What differs between its first run and its last, and can move a figure too."""
        first, last = (
            {"host": one.host, "bus id": one.card.bus_id, "VBIOS": one.card.vbios, **one.versions}
            for one in (self.sightings[0], self.sightings[-1])
        )
        yield from ((name, was, now) for name, was in first.items() if was and (now := last.get(name)) and now != was)


def sightings_in(run: Run) -> Iterator[Sighting]:
    """Of an evaluated run. A figure that a busy host, another process or a setting spoilt says nothing of the card."""
    cases = {case.id: case for case in run.cases}
    spoilt = {case.id for case in run.cases if any(finding.kind == "evidence" for finding in case.findings)}
    usable = [
        m for m in run.measurements if m.value is not None and (m.check not in spoilt or run.metric_of(m).lifelong)
    ]
    inlet = next((m.value for m in run.measurements if run.metric_of(m).is_inlet), None)
    parts = long_load_parts(run)
    by_card = grouped((m.subject, m) for m in usable if m.check not in parts)
    for card in run.tested_cards:
        own, points = {m.metric: m for m in by_card.get(card.subject, [])}, {}
        workload = comparable_workload(run, card.name)
        for name, measured in own.items():
            if (metric := registry().metrics.get(name)) and _is_followed(metric):
                case, power = cases[measured.check], own.get(metric.at_power)
                terms = _terms(run, measured, workload)
                point = Point(case.started or run.started, measured.value or 0, run.level, terms)
                # A result that a retest kept was not taken in this run's air.
                air = None if case.measured_in else inlet
                points[name] = point._replace(power=power.value, inlet=air) if power else point
        faults = [cause.code for cause in run.causes if cause.kind == "hardware" and card.name in cause.subjects]
        yield Sighting(card, run.host, run.started, run.verdict, faults, run.versions, points)


def follow(sightings: Sequence[Sighting]) -> list[CardTrend]:
    """Those with neither a serial nor a UUID are left out."""
    by_mark: dict[str, list[list[Sighting]]] = {}
    for seen in sorted(sightings, key=lambda one: one.time.timestamp()):
        if mark := seen.card.serial or seen.card.uuid:
            # The two cards of a board can share a serial.
            alike = by_mark.setdefault(mark, [])
            if (own := next((one for one in alike if one[0].card.is_same(seen.card)), None)) is None:
                alike.append(own := [])
            own.append(seen)
    trends = [CardTrend(own, list(_series_of(own))) for alike in by_mark.values() for own in alike]
    return sorted(trends, key=lambda one: (not one.has_declined, one.sightings[-1].host, one.card.index))


def _is_followed(metric: Metric) -> bool:
    is_a_speed = metric.margin and metric.kind == "hardware" and metric.better and not metric.host_bound
    return metric.lifelong or bool(metric.at_power or (is_a_speed and noise_of(metric)))


def _terms(run: Run, measured: Measurement, workload: Workload) -> str:
    metric = run.metric_of(measured)
    if metric.lifelong:
        return ""
    tables = (workload.of(table).model_dump_json() for table in registry().groups[metric.group].settings.values())
    # Our own kernels took the place of Triton's, at the same speed.
    return " ".join([measured.method.replace("triton", "nvrtc"), *tables])


def _series_of(sightings: list[Sighting]) -> Iterator[Series]:
    for name, seen in grouped(item for one in sightings for item in one.points.items()).items():
        # A retest, or a re-judgement, repeats a result with its time.
        by_time = {point.time.timestamp(): point for point in reversed(seen)}
        metric, points = registry().metrics[name], [by_time[time] for time in sorted(by_time)]
        alike = _latest_that_compare(metric, points)
        first = alike[0]
        if first.inlet is not None and all(point.inlet is not None for point in alike):
            alike = [point._replace(value=point.value + first.inlet - (point.inlet or 0)) for point in alike]
        yield Series(metric, alike, _allowance(metric, [point.value for point in alike]), len(points) - len(alike))


def _latest_that_compare(metric: Metric, points: list[Point]) -> list[Point]:
    """One last run of other terms does not hide what the runs before it show."""
    for end in reversed(range(len(points))):
        for start, first in enumerate(points[:end]):
            if _compares(metric, first, points[end]):
                return [first, *(point for point in points[start + 1 :] if _compares(metric, first, point))]
    return points[-1:]


def _compares(metric: Metric, earlier: Point, later: Point) -> bool:
    """A longer load is hotter, and so slower. A shorter one can hide a small decline, but cannot feign one."""
    if metric.lifelong:
        return True
    if metric.at_power and not (earlier.power and later.power and _EQUAL_POWER.covers(earlier.power, later.power)):
        return False
    return earlier.terms == later.terms and LEVELS.index(later.level) <= LEVELS.index(earlier.level)


def _allowance(metric: Metric, values: list[float]) -> float:
    """Steps measure the scatter, since a drift or one jump would widen a standard deviation, and so hide itself."""
    if metric.lifelong or not (noise := noise_of(metric)):
        return 0
    usual = max(noise.share * abs(values[0]), noise.amount) * (0.5 if len(values) >= _ENOUGH_RUNS else 1)
    steps = [abs(later - earlier) for earlier, later in pairwise(values[:-1])]
    return max(usual, _STEPS * median(steps)) if len(steps) >= 3 else usual
