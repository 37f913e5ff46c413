"""One value over like cards, and the card that stands out."""

from collections import Counter
from collections.abc import Mapping
from statistics import fmean, median
from typing import NamedTuple

from pytest_gpuaccept.model.record import Measurement
from pytest_gpuaccept.model.units import format_number, format_span


class Spread(NamedTuple):
    value: float
    card: str
    detail: str


def spread_of(metric: str, among: Mapping[str, float | str]) -> Spread:
    """`among` has each card's own figure, or its version."""
    if metric == "firmware.versions":
        return _count_of_versions({card: str(version) for card, version in among.items()})
    values = {card: float(value) for card, value in among.items()}
    width = max(values.values()) - min(values.values())
    if metric.startswith("gemm_spread."):
        card, width = min(values, key=values.__getitem__), 100 * width / fmean(values.values())
    else:
        middle = median(values.values())
        # Of two cards neither is further out; suspect the hotter, or the one that draws less.
        worse = -1 if metric == "stress.power_spread" else 1
        card = max(values, key=lambda name: (round(abs(values[name] - middle), 6), worse * values[name]))
    rest = [value for name, value in values.items() if name != card]
    return Spread(width, card, f"{card} has {format_number(values[card])}, the other cards {format_span(rest)}")


def among_the_rest(measured: Measurement) -> Measurement | None:
    """The same spread without the card that it is put down to, if two cards remain."""
    rest = {card: value for card, value in (measured.among or {}).items() if card != measured.card}
    if len(rest) < 2:
        return None
    return measured.model_copy(update={**spread_of(measured.metric, rest)._asdict(), "among": rest})


def _count_of_versions(versions: Mapping[str, str]) -> Spread:
    ranked = [version for version, _ in Counter(versions.values()).most_common()]
    odd = [card for card, version in versions.items() if version != ranked[0]]
    detail = ", ".join(f"{card} has {versions[card]}" for card in odd) + f", the others {ranked[0]}" if odd else ""
    return Spread(len(ranked), (odd or list(versions))[0], detail)
