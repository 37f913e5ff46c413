"""How each metric spreads over like cards, and which cards stand out from the rest."""

from array import array
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from sys import intern

from pytest_gpuaccept.fleet.digest import Like
from pytest_gpuaccept.model.catalogue import METRICS
from pytest_gpuaccept.core.metric import Metric
from pytest_gpuaccept.model.noise import noise_of
from pytest_gpuaccept.core.robust import median_and_deviation

# A card has some thirty figures. At 4.5 deviations, one healthy card in 10,000 has one that stands out by chance.
_DEVIATIONS = 4.5
# Where nearly all agree exactly, the deviation is zero, and a hair's breadth would stand out.
_LEAST_SHARE = 0.045
_FEWEST = 3
# Fewer values tell little of their own scatter, so the metric's known noise is allowed for too.
_MANY = 16


@dataclass(frozen=True)
class Outlier:
    host: int
    subject: str
    metric: Metric
    value: float
    median: float

    @property
    def percent(self) -> float:
        return 100 * abs(self.value / self.median - 1)


@dataclass(frozen=True)
class Spread:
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
        self._columns: dict[Like, _Column] = {}

    def add(self, host: int, like: Like, subject: str, value: float, within_limits: bool) -> None:
        column = self._columns.get(like) or self._columns.setdefault(like, _Column())
        column.values.append(value)
        column.hosts.append(host)
        column.subjects.append(intern(subject))
        column.within_limits.append(within_limits)

    def spreads(self, hosts: Container[int]) -> Iterator[Spread]:
        order = {name: place for place, name in enumerate(METRICS)}
        for (name, model, method, _), column in sorted(self._columns.items(), key=lambda entry: order[entry[0][0]]):
            if not (rows := [row for row, host in enumerate(column.hosts) if host in hosts]):
                continue
            metric, values = METRICS[name], sorted(column.values[row] for row in rows)
            middle, deviation = median_and_deviation(values)
            reach, sign = _reach(metric, middle, deviation, len(values)), -1 if metric.better == "higher" else 1
            outliers = [
                Outlier(column.hosts[row], column.subjects[row], metric, column.values[row], middle)
                for row in rows
                if sign * (column.values[row] - middle) > reach and column.within_limits[row]
            ]
            yield Spread(
                metric, model, method, values, middle, deviation, outliers if middle and len(values) >= _FEWEST else []
            )


def _reach(metric: Metric, middle: float, deviation: float, count: int) -> float:
    noise = noise_of(metric)
    share = max(_LEAST_SHARE, noise.share if noise and count < _MANY else 0)
    return max(_DEVIATIONS * deviation, share * abs(middle), noise.amount if noise else 0)
