"""How each metric spreads over like cards, and which cards stand out from the rest."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pytest_gpuaccept.core import Message, grouped, msg, registry
from pytest_gpuaccept.core.metric import Metric
from pytest_gpuaccept.core.spread import median_and_deviation
from pytest_gpuaccept.evaluation.comparison import noise_of
from pytest_gpuaccept.fleet.summary import PeerGroup, Value

# A card has some thirty figures. At 4.5 deviations, one healthy card in 10,000 has one that stands out by chance.
_DEVIATIONS = 4.5
# Where nearly all agree exactly, the deviation is zero, and the least difference would stand out.
_MIN_SHARE = 0.045
_MIN_COUNT = 3
# Fewer values show little of their own scatter, so the metric's known noise is allowed for too.
_MANY = 16


class Outlier(NamedTuple):
    host: str
    subject: str
    text: Message


class Distribution(NamedTuple):
    metric: Metric
    peers: PeerGroup
    # Sorted.
    values: list[float]
    median: float
    deviation: float
    outliers: list[Outlier]


def distributions(by_host: Mapping[str, Iterable[Value]]) -> Iterator[Distribution]:
    """In the order of the catalogue."""
    groups = grouped((one.peers, (host, one)) for host, values in by_host.items() for one in values)
    order = list(registry().metrics)
    for peers, rows in sorted(groups.items(), key=lambda group: order.index(group[0].metric)):
        metric, numbers = registry().metrics[peers.metric], sorted(one.value for _, one in rows)
        middle, deviation = median_and_deviation(numbers)
        margin, sign = _tolerance(metric, middle, deviation, len(rows)), -1 if metric.better == "higher" else 1
        outliers = [
            Outlier(host, one.subject, _describe(metric, one.value, middle))
            for host, one in rows
            if sign * (one.value - middle) > margin and one.within_limits
        ]
        yield Distribution(metric, peers, numbers, middle, deviation, outliers)


def _tolerance(metric: Metric, middle: float, deviation: float, count: int) -> float:
    if not middle or count < _MIN_COUNT:
        return math.inf
    noise = noise_of(metric)
    share = max(_MIN_SHARE, noise.share if noise and count < _MANY else 0)
    return max(_DEVIATIONS * deviation, share * abs(middle), noise.amount if noise else 0)


def _describe(metric: Metric, value: float, median: float) -> Message:
    percent = 100 * abs(value / median - 1)
    params = {"metric": metric.name, "unit": metric.unit, "value": value, "median": median, "percent": percent}
    if value < median:
        return msg("{metric} is {value:unit}, {percent:.1f}% below its peers' median of {median:unit}", **params)
    return msg("{metric} is {value:unit}, {percent:.1f}% above its peers' median of {median:unit}", **params)
