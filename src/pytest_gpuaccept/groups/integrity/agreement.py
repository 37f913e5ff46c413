"""Find the card whose results differ from those of like cards."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pytest_gpuaccept.core import Message, grouped, join, msg
from pytest_gpuaccept.groups.integrity.spec import Replayed, Slice, Variant

# An element is beyond rounding if it is this many times further from the CPU's than any on which the cards agree.
_BEYOND_ROUNDING = 4
_SHOWN = 3


class Dispute(NamedTuple):
    # Empty if nothing shows which side is right.
    odd: list[str]
    detail: Message


class _Found(NamedTuple):
    # Cards that gave another result when they ran again.
    changed: list[str]
    beyond_rounding: list[str]
    detail: Message


@dataclass(frozen=True)
class Replayer:
    """Runs a variant once more on one card."""

    fingerprints: Callable[[str, Variant], tuple[int, list[int]]]
    slice: Callable[[str, Variant, int], dict[str, Slice]]


def disputes(results: Mapping[str, Replayed], again: Replayer) -> Iterator[Dispute]:
    """One for each result on which the cards differ. Only the first between the same sides is looked into."""
    variants, settled = next(iter(results.values())).variants, dict[object, Dispute]()
    for number, values in enumerate(zip(*(one.fingerprints for one in results.values()), strict=False)):
        sides = sorted(grouped(zip(values, results, strict=True)).values(), key=len, reverse=True)
        if len(sides) == 1:
            continue
        if (key := tuple(map(tuple, sides))) not in settled:
            has_majority = 2 * len(sides[0]) > len(results)
            by_vote = [card for side in sides[1:] for card in side] if has_majority else []
            if variants:
                found = _look_into(sides, dict(zip(results, values, strict=True)), variants[number], again)
            else:
                found = _Found([], [], msg("first in step {step}", step=number + 1))
            odd = [*found.changed, *(by_vote or (found.beyond_rounding if len(sides) == 2 else []))]
            settled[key] = Dispute(list(dict.fromkeys(odd)), found.detail)
        yield settled[key]


def _look_into(sides: list[list[str]], before: Mapping[str, int], variant: Variant, again: Replayer) -> _Found:
    """One card of each of the two largest sides runs it again, and the CPU works out the slice where they part."""
    pair = [side[0] for side in sides[:2]]
    repeats = {card: again.fingerprints(card, variant) for card in pair}
    if changed := [card for card in pair if repeats[card][0] != before[card]]:
        return _Found(
            changed,
            [],
            msg("{variant}: {cards} gave another result when it ran again", variant=variant.label, cards=changed),
        )
    number = next(
        n for n, values in enumerate(zip(*(repeats[card][1] for card in pair), strict=True)) if len({*values}) > 1
    )
    one, other = (again.slice(card, variant, number) for card in pair)
    for name in one:
        both = (one[name], other[name])
        # By their text, which tells the two zeros apart and takes every NaN as one.
        differs = [repr(x) != repr(y) for x, y in zip(both[0].found, both[1].found, strict=True)]
        if places := [at for at, flag in enumerate(differs) if flag]:
            beyond = [_is_beyond_rounding(each, differs) for each in both]
            odd = sides[beyond.index(True)] if beyond.count(True) == 1 else []
            shown = join((_element(at, number, pair, both) for at in places[:_SHOWN]), "clauses")
            return _Found([], odd, variant.of_output(name, both[0].shape, shown))
    return _Found([], [], variant.label)


def _is_beyond_rounding(one: Slice, differs: list[bool]) -> bool:
    errors = [abs(found - right) for found, right in zip(one.found, one.right, strict=True)]
    rounding = max((error for error, flag in zip(errors, differs, strict=True) if not flag), default=math.inf)
    return any(not error <= _BEYOND_ROUNDING * rounding for error, flag in zip(errors, differs, strict=True) if flag)


def _element(at: int, number: int, pair: list[str], both: tuple[Slice, Slice]) -> Message:
    shape = both[0].shape
    place = [number, *(at // math.prod(shape[axis + 1 :]) % shape[axis] for axis in range(1, len(shape)))]
    return msg(
        "element {at} is {one} on {first} and {other} on {second}; the CPU makes it {right}",
        at=str(place), one=repr(both[0].found[at]), other=repr(both[1].found[at]), right=repr(both[0].right[at]),
        first=pair[0], second=pair[1],
    )  # fmt: skip
