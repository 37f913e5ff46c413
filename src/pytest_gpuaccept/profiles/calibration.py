"""Derive limits from the measurements of known-good runs."""

import math
from collections.abc import Callable, Iterator, Mapping
from statistics import median
from typing import NamedTuple

from pytest_gpuaccept.core import format_quantity, format_span
from pytest_gpuaccept.core.metric import Metric
from pytest_gpuaccept.core.profile import Limit, Profile, When
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.core.spread import median_and_deviation

_SIGMAS = 5
_FEWEST_VALUES = 3


class Point(NamedTuple):
    value: float
    # The run and the subject.
    origin: str


class Calibrated(NamedTuple):
    metric: Metric
    limits: list[Limit]
    # How the limits came about, and the outliers by name.
    remarks: list[str]
    outliers: list[str]


def calibrate(runs: Mapping[str, Run], base: Profile) -> Iterator[Calibrated]:
    """`runs` are keyed by the name to call them by. No limit comes out looser than that of `base`."""
    points: dict[str, dict[When, list[Point]]] = {}
    for name, run in runs.items():
        for measured in run.measurements:
            metric = base.catalogue.get(measured.metric)
            if metric and metric.margin and measured.value is not None and measured.outcome != "waived":
                method = measured.method if metric.by_method else None
                when = When(method=method, gpus=len(run.tested_cards) if metric.by_count else None)
                point = Point(measured.value, f"{run.label(measured.subject)} in {name}")
                points.setdefault(metric.name, {}).setdefault(when, []).append(point)
    for name, by_when in points.items():
        yield _calibrate_metric(base, base.catalogue[name], by_when)


def _calibrate_metric(base: Profile, metric: Metric, by_when: Mapping[When, list[Point]]) -> Calibrated:
    inherited = base.limits.get(metric.name, [])
    limits, remarks, outliers = [], [], []
    for when, points in by_when.items():
        kept, odd = _without_outliers(points, metric.margin or 0)
        usual = median(point.value for point in kept)
        about = format_quantity(usual, metric.unit)
        for point in odd:
            own = format_quantity(point.value, metric.unit)
            outliers.append(f"{metric.name} of {point.origin} is {own}, where the rest have about {about}")
        limit = _limit(metric, [point.value for point in kept], when)
        old = next((one for one in inherited if one.when.covers(when.model_copy(update={"level": base.level}))), None)
        method = f"{when.method}: " if when.method else ""
        seen = f"{method}{len(kept)} values, median {about}"
        if old and old.severity == "fail" and _is_tighter(old, limit, metric):
            limits.append(old.model_copy(update={"when": limit.when}))
            remarks.append(f"{seen}; the inherited limit is tighter, and stays")
        else:
            # A band keeps its other side, unless that only warned.
            other = "max" if metric.better == "higher" else "min"
            side = {other: getattr(old, other)} if old and old.severity == "fail" else {}
            limits.append(limit.model_copy(update=side))
            distance = usual and abs(100 * (limit.min or limit.max or 0) / usual - 100)
            remarks.append(f"{seen}; the limit is {distance:.0f}% off it" if usual else seen)
    limits += [old for old in inherited if not any(new.when.covers(old.when) for new in limits)]
    return Calibrated(metric, limits, remarks, outliers)


def _without_outliers(points: list[Point], margin: float) -> tuple[list[Point], list[Point]]:
    """A few values can agree by chance, so nothing within the metric's margin is an outlier."""
    middle, deviation = median_and_deviation([point.value for point in points])
    reach = max(_SIGMAS * deviation, margin * middle)
    odd = [point for point in points if abs(point.value - middle) > reach]
    return [point for point in points if point not in odd], odd


def _limit(metric: Metric, values: list[float], when: When) -> Limit:
    """The margin from the median, more where the values scatter, and always some room past the worst."""
    margin, (middle, deviation) = metric.margin or 0, median_and_deviation(values)
    worst = min(values) if metric.better == "higher" else max(values)
    scatter = min(_SIGMAS * deviation, 2 * margin * middle)
    room = max(margin * middle, scatter, abs(worst - middle) + margin / 2 * middle)
    source = f"{len(values)} known-good values of {format_span(values, metric.unit)}"
    low, high = _three_digits(max(0.0, middle - room), math.floor), _three_digits(middle + room, math.ceil)
    bound = {"min": low} if metric.better == "higher" else {"max": high}
    return Limit.model_validate(bound | {"source": source, "when": when, "provisional": len(values) < _FEWEST_VALUES})


def _three_digits(value: float, rounding: Callable[[float], int]) -> float:
    step = 10.0 ** (math.floor(math.log10(value)) - 2) if value > 0 else 1
    return float(f"{rounding(value / step) * step:.3g}")


def _is_tighter(old: Limit, new: Limit, metric: Metric) -> bool:
    if metric.better == "higher":
        return (old.min or 0) > (new.min or 0)
    return old.max is not None and old.max < (new.max or 0)
