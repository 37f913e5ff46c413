"""How each metric spreads over like cards, and which cards stand out from the rest."""

import math
from array import array
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from pytest_gpuaccept.core.metric import Metric
from pytest_gpuaccept.core.registry import registry
from pytest_gpuaccept.core.robust import median_and_deviation
from pytest_gpuaccept.evaluation.comparison import noise_of
from pytest_gpuaccept.fleet.summary import PeerGroup

# A card has some thirty figures. At 4.5 deviations, one healthy card in 10,000 has one that stands out by chance.
_DEVIATIONS = 4.5
# Where nearly all agree exactly, the deviation is zero, and the least difference would stand out.
_MIN_SHARE = 0.045
_MIN_COUNT = 3
# Fewer values show little of their own scatter, so the metric's known noise is allowed for too.
_MANY = 16


@dataclass(frozen=True)
class Outlier:
    host: int
    subject: str
    metric: Metric
    value: float
    median: float


@dataclass(frozen=True)
class Distribution:
    metric: Metric
    model: str
    method: str
    # Sorted.
    values: list[float]
    median: float
    deviation: float
    outliers: list[Outlier]


@dataclass
class _Column:
    values: "array[float]" = field(default_factory=lambda: array("d"))
    hosts: "array[int]" = field(default_factory=lambda: array("i"))
    subjects: list[str] = field(default_factory=list)
    within_limits: bytearray = field(default_factory=bytearray)


class Values:
    """Half a million of them, kept compactly."""

    def __init__(self) -> None:
        self._columns: dict[PeerGroup, _Column] = defaultdict(_Column)

    def add(self, host: int, peers: PeerGroup, subject: str, value: float, within_limits: bool) -> None:
        column = self._columns[peers]
        column.values.append(value)
        column.hosts.append(host)
        column.subjects.append(subject)
        column.within_limits.append(within_limits)

    def distributions(self, hosts: Container[int]) -> Iterator[Distribution]:
        metrics = registry().metrics
        order = {name: place for place, name in enumerate(metrics)}
        for (name, model, method, _), column in sorted(self._columns.items(), key=lambda entry: order[entry[0][0]]):
            if not (rows := [row for row, host in enumerate(column.hosts) if host in hosts]):
                continue
            metric, values = metrics[name], sorted(column.values[row] for row in rows)
            middle, deviation = median_and_deviation(values)
            margin, sign = _tolerance(metric, middle, deviation, len(values)), -1 if metric.better == "higher" else 1
            outliers = [
                Outlier(column.hosts[row], column.subjects[row], metric, column.values[row], middle)
                for row in rows
                if sign * (column.values[row] - middle) > margin and column.within_limits[row]
            ]
            yield Distribution(metric, model, method, values, middle, deviation, outliers)


def _tolerance(metric: Metric, middle: float, deviation: float, count: int) -> float:
    if not middle or count < _MIN_COUNT:
        return math.inf
    noise = noise_of(metric)
    share = max(_MIN_SHARE, noise.share if noise and count < _MANY else 0)
    return max(_DEVIATIONS * deviation, share * abs(middle), noise.amount if noise else 0)
