"""`gpuaccept compare RUN RUN`"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from pytest_gpuaccept.core import format_quantity
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.metric import EVERY_LOAD
from pytest_gpuaccept.core.record import Measurement, Run
from pytest_gpuaccept.evaluation.causes import ALTERED
from pytest_gpuaccept.evaluation.comparison import Change, Comparison, Matched, compare
from pytest_gpuaccept.reports.saved_run import doubts, open_run
from pytest_gpuaccept.reports.terminal import aligned, listed
from pytest_gpuaccept.reports.text import printable

_COLUMNS = ("Subject", "Metric", "Before", "After", "Change", "Outcome")
_MATCHED_BY = {"uuid": "UUID", "bus_id": "bus id", "name": "number"}


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", type=Path, help="a run folder, or its run.json")
    parser.add_argument("after", metavar="AFTER", type=Path, help="the same, of the later run")
    parser.set_defaults(command=run)


def run(arguments: argparse.Namespace) -> int:
    before, after = open_run(arguments.before).run, open_run(arguments.after).run
    for line in _lines(before, after, compare(before, after)):
        print(printable(line))
    return 0


def _lines(before: Run, after: Run, found: Comparison) -> Iterator[str]:
    for title, one in (("Before:", before), ("After: ", after)):
        terms = f"profile {one.profile.name}, level {one.level}" + " (a re-judgement)" * bool(one.rejudged)
        yield f"{title} {one.verdict}, {one.host}, {one.started:%Y-%m-%d %H:%M}, {terms}"
        altered = [cause.text for cause in one.causes if cause.code == ALTERED]
        yield from (f"  {text}" for text in (*altered, *doubts(one)))
    yield ""
    yield from listed("Warning: the runs differ in more than the hardware", found.warnings)
    yield from listed("Cards", list(map(_matched, found.cards)))
    yield from listed("Facts", [f"{part}: {fact} was '{was}', and is '{now}'" for part, fact, was, now in found.facts])
    lacking = zip(("only before", "only after"), found.lacking, strict=True)
    yield from listed("Not compared", [f"{when}: {', '.join(checks)}" for when, checks in lacking if checks])
    if found.changes:
        ordered = sorted(found.changes, key=lambda change: (len(change.after.subject), change.after.subject))
        yield from (*aligned([_COLUMNS, *(_cells(after, change) for change in ordered)]), "")
    yield f"Beyond their noise: {len(found.changes)} of {len(found.changes) + found.unchanged} measurements."


def _matched(one: Matched) -> str:
    if not (one.before and one.after):
        (card,) = filter(None, (one.before, one.after))
        return f"{card.label}, {_identity(card)}: {'gone' if one.before else 'new'}"
    by = _MATCHED_BY.get(one.by, one.by)
    if one.replaced:
        return f"{one.after.label}: replaced; {_identity(one.before)} by {_identity(one.after)}, matched by {by}"
    moved = f", moved from {one.before.label}" if one.before.label != one.after.label else ""
    return f"{one.after.label}: matched by {by}{moved}"


def _identity(card: Card) -> str:
    return f"serial {card.serial}" if card.serial else card.uuid or card.make


def _cells(after: Run, change: Change) -> tuple[str, ...]:
    old, new = change.before, change.after
    size = f"{100 * (new.value - old.value) / abs(old.value):+.1f}%" if old.value and new.value is not None else ""
    way = {True: "better", False: "worse", None: ""}[change.improved]
    metric = after.metric_of(new)
    where = new.phase if metric.check == EVERY_LOAD or metric.check not in ("", new.phase.partition("[")[0]) else ""
    # A count's method says what was counted, such as a tool's subtest.
    where = where if new.unit else new.method or where
    outcome = new.outcome if old.outcome == new.outcome else f"{old.outcome} -> {new.outcome}"
    name = f"{new.metric} in {where}" if where else new.metric
    return new.subject, name, _value(old), _value(new), f"{size} {way}".strip(), outcome


def _value(measured: Measurement) -> str:
    return "unknown" if measured.value is None else format_quantity(measured.value, measured.unit)
