"""Read what nccl-tests and rccl-tests print."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

from pytest_gpuaccept.core import NO_MESSAGE, msg
from pytest_gpuaccept.core.line_prefixes import plain_output

# With its line end, so that a row which it broke into comes together again.
_DEBUG_LINE = re.compile(r"(?:\[[\d :.-]+\] )?[A-Za-z][\w.-]{0,127}:\d+:\d+ \[\d+\] (?:\S+ )?NCCL (?:INFO|TRACE).*\n?")
_OPENING = re.compile(r"#\s*(nccl-tests version|Collective test starting|nThread )")
_HEADING = re.compile(r"#\s*size\s+count\s+type\b.*?\b((?:cpu)?time\b.*?)(?:\stimestamp)?$")
_ROW = re.compile(r"\d+\s+\d+\s+[a-z]")
_TIMESTAMP = re.compile(r"\s\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$")
_AVERAGE = re.compile(r"#\s*Avg bus bandwidth\s*:\s*(\d{1,20}(?:\.\d+)?(?:e[-+]\d\d?)?)")
_FAILURE = re.compile(r"Test (\w+ )?failure|Segmentation fault|Invalid number of GPUs|^# error:|: \S+ FAILED$")

_NO_TABLE = msg("no result table found")


@dataclass(frozen=True)
class Timing:
    microseconds: float
    algorithm_bandwidth: float
    bus_bandwidth: float
    # None if the result was not checked.
    wrong: int | None


@dataclass(frozen=True)
class Row:
    size: int
    out_of_place: Timing
    in_place: Timing


@dataclass
class Sweep:
    """One run of one program."""

    collective: str | None = None
    ranks: int | None = None
    rows: list[Row] = field(default_factory=list)
    out_of_bounds: int | None = None
    average_bus_bandwidth: float | None = None
    errors: list[str] = field(default_factory=list)

    @property
    def wrong(self) -> int:
        counts = (timing.wrong or 0 for row in self.rows for timing in (row.out_of_place, row.in_place))
        return sum(counts) or self.out_of_bounds or 0

    @property
    def checked(self) -> bool:
        """In place, alltoall and sendrecv never are."""
        return bool(self.rows) and all(row.out_of_place.wrong is not None for row in self.rows)

    def why_incomplete(self) -> str:
        if self.errors:
            return self.errors[0]
        if not self.rows:
            return _NO_TABLE
        closed = None not in (self.out_of_bounds, self.average_bus_bandwidth)
        return NO_MESSAGE if closed else msg("the output ends before its summary lines")


def parse_nccl_tests(text: str) -> tuple[dict[str, Any], bool]:
    sweeps, problems = read_nccl_tests(text), []
    for number, sweep in enumerate(sweeps, 1):
        reasons = (sweep.wrong and f"{sweep.wrong} wrong results", sweep.why_incomplete())
        problems += [f"run {number}: {reason}" for reason in reasons if reason]
    runs = [asdict(sweep) | {"checked": sweep.checked} for sweep in sweeps]
    return {"runs": runs, "problems": problems if runs else [_NO_TABLE]}, bool(runs) and not problems


def read_nccl_tests(text: str) -> list[Sweep]:
    sweeps: list[Sweep] = []
    columns: list[str] = []
    openings: set[str] = set()
    for ended in _DEBUG_LINE.sub("", plain_output(text)).splitlines(keepends=True):
        line = ended.strip()
        opening, heading = _OPENING.match(line), _HEADING.match(line)
        if not (sweeps or opening or heading or _ROW.match(line) or _FAILURE.search(line)):
            continue
        if not sweeps or (columns and (opening or heading)) or (opening and opening[1] in openings):
            sweeps.append(Sweep())
            columns, openings = [], set()
        if opening:
            openings.add(opening[1])
        if heading:
            columns = heading[1].split()
        elif not _ROW.match(line):
            _read_comment(sweeps[-1], line, whole=ended.endswith("\n"))
        elif row := _row(_TIMESTAMP.sub("", line).split(), columns):
            sweeps[-1].rows.append(row)
        else:
            sweeps[-1].errors.append(msg("a row cannot be read: {row}", row=line[:200]))
    return sweeps


def _read_comment(sweep: Sweep, line: str, *, whole: bool) -> None:
    if name := re.search(r"Collective test starting: (\w+?)_perf", line):
        sweep.collective = name[1]
    elif rank := re.match(r"#\s*Rank\s+(\d{1,9})\s", line):
        sweep.ranks = max(sweep.ranks or 0, int(rank[1]) + 1)
    elif bounds := re.match(r"#\s*Out of bounds values\s*:\s*(\d{1,18})\s+(OK|FAILED)", line):
        sweep.out_of_bounds = max(int(bounds[1]), bounds[2] == "FAILED")
    elif _FAILURE.search(line):
        sweep.errors.append(line[:200])
    # A line with no end may have lost digits, or the word FAILED.
    elif whole and (average := _AVERAGE.match(line)):
        sweep.average_bus_bandwidth = float(average[1])


def _row(cells: list[str], columns: list[str]) -> Row | None:
    """Counted from the right, since a column on the left can be named and yet blank."""
    half, labels = len(columns) // 2, len(cells) - len(columns)
    if not half or len(columns) % 2 or not 3 <= labels <= 5:
        return None
    try:
        places = [_timing(dict(zip(columns, cells[at : at + half], strict=False))) for at in (labels, labels + half)]
        return Row(int(cells[0]), *places)
    except (ValueError, KeyError, OverflowError):
        return None


def _timing(cells: dict[str, str]) -> Timing:
    numbers = [float(cells[name]) for name in ("time" if "time" in cells else "cputime", "algbw", "busbw")]
    if not all(0 <= number < float("inf") for number in numbers):
        raise ValueError(cells)
    errors = cells.get("#wrong") or cells["error"]
    # Old versions print the largest error, and say only in their closing lines whether it is too large.
    count = None if errors == "N/A" else int(float(errors.rstrip("*"))) if "#wrong" in cells else 0
    return Timing(numbers[0], numbers[1], numbers[2], count)
