"""How values scatter among like cards, and which card stands out. A spread takes each card's figure, by name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

from pytest_gpuaccept.core.messages import NO_MESSAGE, Message, join, msg
from pytest_gpuaccept.core.units import format_number


class Spread(NamedTuple):
    value: float
    card: str
    detail: Message


def percent_spread(values: Mapping[str, float]) -> Spread:
    """(highest - lowest) / mean, put down to the lowest."""
    width = max(values.values()) - min(values.values())
    return _spread(100 * width / fmean(values.values()), min(values, key=values.__getitem__), values)


def absolute_spread(values: Mapping[str, float], *, suspect_lowest: bool = False) -> Spread:
    """Highest - lowest, put down to the card furthest from the median. Of two cards neither is further."""
    middle, sign = median(values.values()), -1 if suspect_lowest else 1
    card = max(values, key=lambda name: (round(abs(values[name] - middle), 6), sign * values[name]))
    return _spread(max(values.values()) - min(values.values()), card, values)


def count_of_versions(versions: Mapping[str, str]) -> Spread:
    usual, *others = [version for version, _ in Counter(versions.values()).most_common()]
    odd = [card for card, version in versions.items() if version != usual]
    listed = join(msg("{card} has {version}", card=card, version=versions[card]) for card in odd)
    detail = msg("{odd}, the others {usual}", odd=listed, usual=usual) if odd else NO_MESSAGE
    return Spread(1 + len(others), (odd or list(versions))[0], detail)


def span(lowest: float, highest: float) -> Message:
    """One number, if both print alike."""
    alike = format_number(lowest) == format_number(highest)
    return Message(format_number(highest)) if alike else msg("{lowest} to {highest}", lowest=lowest, highest=highest)


def _spread(width: float, card: str, values: Mapping[str, float]) -> Spread:
    rest = [value for name, value in values.items() if name != card]
    own, others = values[card], span(min(rest), max(rest))
    return Spread(width, card, msg("{card} has {own}, the other cards {others}", card=card, own=own, others=others))


# Scales the median absolute deviation to a normal distribution's standard deviation.
_MAD_TO_SIGMA = 1.4826


def median_and_deviation(values: Sequence[float]) -> tuple[float, float]:
    middle = median(values)
    return middle, _MAD_TO_SIGMA * median(abs(value - middle) for value in values)
