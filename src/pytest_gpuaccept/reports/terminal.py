"""The last screen of a run."""

from collections.abc import Iterator, Sequence

from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.reports import overview, tables
from pytest_gpuaccept.reports.text import one_line, printable

Line = tuple[str, dict[str, bool]]
_RED, _YELLOW = {"red": True}, {"yellow": True}
_MARKUP = {
    **dict.fromkeys(("failed", "REJECTED", "INCOMPLETE"), _RED),
    **dict.fromkeys(("waived", "warned", "PARTIAL"), _YELLOW),
    "ACCEPTED": {"green": True},
}


def summary_lines(run: Run) -> Iterator[Line]:
    """Each line with its markup. The causes come first, and the verdict last, where the eye lands."""
    yield from _marked("Causes", [cause.text for cause in run.causes], _RED)
    if rows := tables.rows(run, (measured for measured in run.measurements if tables.is_notable(run, measured))):
        heading, *lines = aligned([tables.COLUMNS, *(row.cells for row in rows)])
        yield heading, {"bold": True}
        for row, line in zip(rows, lines, strict=True):
            yield line + " (provisional limit)" * row.provisional, _MARKUP.get(row.outcome, {})
        yield "", {}
    waivers = [f"{one.scope}, until {one.expires}: {state} ({one.reason})" for one, state, _ in overview.waivers(run)]
    yield from _marked("Waivers", waivers, _YELLOW)
    yield from _marked("Warnings", overview.warnings(run), _YELLOW)
    yield from _marked("Notes", overview.notes(run), {})
    yield from _marked("Not covered", run.not_covered, {})
    beside = "".join(f" ({term})" for term in overview.beside_the_verdict(run))
    verdict = f"{run.verdict}: {run.host}, profile {run.profile.name}, level {run.level}{beside}"
    yield one_line(verdict), _MARKUP[run.verdict] | {"bold": True}
    if run.causes and len(rows) > 10:
        more = f" (and {len(run.causes) - 1} more above)" if len(run.causes) > 1 else ""
        yield _indented(f"{run.causes[0].text}{more}"), {}


def listed(title: str, items: Sequence[str]) -> list[str]:
    return [f"{title}:", *map(_indented, items), ""] if items else []


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [list(map(one_line, cells)) for cells in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows]


def _indented(text: str) -> str:
    """Every line of it, so that none can pass for the verdict."""
    return printable(f"\n{text}").replace("\n", "\n  ")[1:]


def _marked(title: str, items: Sequence[str], markup: dict[str, bool]) -> Iterator[Line]:
    for line in listed(title, items):
        yield line, markup if line.startswith(" ") else {"bold": bool(line)}
