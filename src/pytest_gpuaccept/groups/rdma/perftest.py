"""Read what perftest and ibping print."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_gpuaccept.core import MIB, NO_MESSAGE, Message, msg, with_asides
from pytest_gpuaccept.core.input_limits import json_at
from pytest_gpuaccept.core.line_prefixes import plain_output

_BROKEN_TRANSFER = re.compile(r"Completion with error|Failed status[ -]|syndrom|\bccnt=\d")
# Status 12, as perftest prints it before and from 2025.
_RETRIES_RAN_OUT = re.compile(r"Failed status(?: 12|-[^()]{1,80}\(12\)):")
# libibverbs says this of a provider that is absent, and carries on.
_WARNING = re.compile(r"(?:libibverbs: )?Warning:")
_FAILURE = re.compile(
    r"\b(Couldn't|Could not|Unable to|Failed|Did not detect|Invalid Command|"
    r"unrecognized option|Segmentation fault)|Port number \d+ state is",
    re.IGNORECASE,
)
# perftest times its own clock after the test. If it is descheduled meanwhile, it says this and prints zeros.
UNCALIBRATED = re.compile(r"Correlation coefficient r\^2")
NO_DEVICE = re.compile(
    r"Did not detect devices|Unable to find the Infiniband|No IB devices|can't open UMAD|Failed to open"
)
_COLUMN = re.compile(
    r"#\w+|tps average|(?:(?:BW|MsgRate)\b[^\[]{0,40}|[\d.]{1,10}% percentile|t_\w{1,40}|CPU_Util)\[.{0,40}?\]"
)
_NUMBER = re.compile(r"\d{1,20}(\.\d+)?")
# perftest's "MB" is binary.
_GIGABITS = {"Gb/sec": 1.0, "MB/sec": MIB * 8 / 1e9, "MiB/sec": MIB * 8 / 1e9}
_LATENCIES = {
    "t_min": "lowest",
    "t_max": "highest",
    "t_typical": "typical",
    "t_avg": "average",
    "99% percentile": "p99",
}


@dataclass
class PerftestRun:
    test: str | None = None
    device: str | None = None
    # Each with "bytes", and "average" and "peak" in Gb/s or the latencies in microseconds.
    rows: list[dict[str, float]] = field(default_factory=list)
    closed: bool = False
    errors: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)

    @property
    def broken_transfer(self) -> str:
        """The adapters connected, and a transfer then failed."""
        return "; ".join(error for error in self.errors if _BROKEN_TRANSFER.search(error))

    @property
    def never_answered(self) -> bool:
        """Not one message got through."""
        return (
            bool(_RETRIES_RAN_OUT.search(why := self.broken_transfer) and re.search(r"\bccnt=0\b", why))
            and not self.rows
        )

    def why_incomplete(self) -> Message:
        if self.errors:
            first = self.errors[0]
            return msg("no evidence: {why}", why=first) if NO_DEVICE.search(first) else first
        if not self.rows:
            return with_asides(msg("no result table found"), *self.warnings[:1])
        return NO_MESSAGE if self.closed else msg("the output stops before its closing line")


class Pings(NamedTuple):
    sent: int
    received: int
    microseconds: float | None


def read_perftest(text: str) -> PerftestRun:
    """The output of one end, or of both run into one file."""
    run, columns, of_a_server = PerftestRun(), list[str](), False
    text = plain_output(text)
    if '"results"' in text:
        _read_json(run, text)
    for line in map(str.strip, text.splitlines()):
        cells = line.split()
        if line.startswith("#bytes"):
            columns, run.closed = _COLUMN.findall(line), False
        elif _WARNING.match(line):
            run.warnings.append(Message(line[:200]))
        elif _FAILURE.search(line) or _BROKEN_TRANSFER.search(line):
            run.errors.append(Message(line[:200]))
        elif columns and cells and cells[0].isdecimal():
            _add_row(run, columns, cells)
        elif columns and re.fullmatch(r"-{20,}", line):
            columns, run.closed = [], True
        elif test := re.fullmatch(r"(\w[\w ]* (?:BW|Latency)) Test", line):
            # Each test that starts owes a table, except at a server, which may print none.
            run.test, run.closed, of_a_server = test[1], run.closed and of_a_server, False
        elif "Waiting for client" in line:
            of_a_server = True
        elif device := re.search(r"\bDevice\s*: (\S+)", line):
            run.device = run.device or device[1]
    return run


def read_ibping(text: str) -> Pings | None:
    counts = re.search(r"(\d{1,9}) packets transmitted, (\d{1,9}) received, ", text)
    times = re.search(r"rtt min/avg/max = [\d.]+/(\d{1,9}\.\d+)/[\d.]+ ms", text)
    return Pings(int(counts[1]), int(counts[2]), times and float(times[1]) * 1e3) if counts and times else None


def parse_perftest(text: str) -> tuple[dict[str, Any], bool]:
    run = read_perftest(text)
    problems = [why] if (why := run.why_incomplete()) else []
    return {"test": run.test, "device": run.device, "rows": run.rows, "problems": problems}, not problems


def parse_ibping(text: str) -> tuple[dict[str, Any], bool]:
    if not (pings := read_ibping(text)):
        return {"problems": ["no evidence: no ping statistics found"]}, False
    problems = [] if 0 < pings.sent <= pings.received else ["packets were lost"]
    return pings._asdict() | {"problems": problems}, not problems


def _add_row(run: PerftestRun, columns: list[str], cells: list[str]) -> None:
    row = {}
    if len(cells) == len(columns) and all(map(_NUMBER.fullmatch, cells)):
        for column, cell in zip(columns, cells, strict=True):
            name, _, unit = column.rstrip("]").partition("[")
            if name in ("BW peak", "BW average") and unit in _GIGABITS:
                row[name.removeprefix("BW ")] = float(cell) * _GIGABITS[unit]
            elif name in _LATENCIES or name == "#bytes":
                row[_LATENCIES.get(name, "bytes")] = float(cell)
    if row.get("average"):
        run.rows.append(row)
    else:
        run.errors.append(msg("a row has no result: {row}", row=" ".join(cells)[:200]))


def _read_json(run: PerftestRun, text: str) -> None:
    """It names no unit, but the message rate shows which one is meant."""
    with suppress(ValueError, LookupError, TypeError, ArithmeticError, AttributeError):
        data = json_at(text, text.index("{"))
        results = {name: float(value) for name, value in data["results"].items()}
        row = {ours: results[theirs] for theirs, ours in _LATENCIES.items() if theirs in results}
        if "BW_average" in results:
            by_rate = results["MsgRate"] * results["MsgSize"] * 8 / 1e3
            (scale,) = {s for s in _GIGABITS.values() if 0.9 < results["BW_average"] * s / by_rate < 1.1}
            row = {"peak": results["BW_peak"] * scale, "average": results["BW_average"] * scale}
        if row["average"] > 0 and all(map(math.isfinite, results.values())):
            run.test, run.device = str(data["test_info"]["test"]), str(data["test_info"]["Device"])
            run.rows, run.closed = [{"bytes": results["MsgSize"], **row}], True
            return
    run.errors.append(msg("the JSON is cut off, or has no result"))
