"""`gpuaccept parse TOOL FILE`"""

import argparse
import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

from pytest_gpuaccept.core import BadInput, input_limits, registry
from pytest_gpuaccept.core.line_prefixes import OfOneJob, Parser, by_source
from pytest_gpuaccept.core.text import decode_text
from pytest_gpuaccept.runtime.events import log_parser
from pytest_gpuaccept.runtime.vendor import vendors
from pytest_gpuaccept.system.kernel_log import is_kernel_log
from pytest_gpuaccept.system.log_events import FAULTS

# gzip, xz, zstd, bzip2, zip and the journal, in which no event would be seen.
_NOT_TEXT = (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh", b"PK\x03\x04", b"LPKSHHRH")
_NOT_PRINTED = ("component", "label", "remedy", "repeats")


@cache
def parsers() -> dict[str, Parser]:
    declared = [vendor.parsers for vendor in vendors()] + [group.parsers for group in registry().groups.values()]
    return {"kernel-log": parse_kernel_log} | {tool: table[tool] for table in declared for tool in table}


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tool", choices=sorted(parsers()))
    parser.add_argument("file", help="the saved output, or - for standard input")
    parser.set_defaults(command=run)


def run(arguments: argparse.Namespace) -> int:
    parsed, healthy = parse(arguments.tool, _read(arguments.file))
    print(json.dumps(parsed, indent=2))
    return 0 if healthy else 1


def parse(tool: str, text: str) -> tuple[dict[str, Any], bool]:
    """The outputs of several hosts are read one by one, since a sound card 0 would otherwise hide a faulty one."""
    parser = parsers()[tool]
    # The prefixes of a kernel log hold its times.
    if isinstance(parser, OfOneJob) or parser is parse_kernel_log:
        return parser(text)
    results = {source: parser(own) for source, own in by_source(text).items()}
    if len(results) == 1:
        return results.popitem()[1]
    problems = [f"{source}: {problem}" for source, (read, _) in results.items() for problem in read["problems"]]
    return {"sources": {source: read for source, (read, _) in results.items()}, "problems": problems}, not problems


def _read(name: str) -> str:
    if name != "-":
        raw = input_limits.read_bytes(Path(name), input_limits.TOOL_OUTPUT)
    elif sys.stdin:
        raw = input_limits.read_stream(sys.stdin.buffer, name := "standard input", input_limits.TOOL_OUTPUT)
    else:
        raise BadInput("standard input is closed")
    if raw.startswith(_NOT_TEXT):
        raise BadInput(f"{name}: this is not text; unpack it, or export it with journalctl, first")
    input_limits.check_count(name, max(raw.count(b"\n"), raw.count(b"\r")), input_limits.MOST_LINES, "lines")
    # A crash leaves runs of NULs in a log, which are no part of any line.
    return decode_text(raw, errors="replace").replace("\0", "")


def parse_kernel_log(text: str) -> tuple[dict[str, Any], bool]:
    events = log_parser().feed(text)
    faults = sum(event.severity in FAULTS for event in events)
    lines = sum(bool(line.strip()) for line in text.splitlines())
    printed = [{key: value for key, value in event._asdict().items() if key not in _NOT_PRINTED} for event in events]
    read = {"lines": lines, "faults": faults, "events": printed}
    if not (events or is_kernel_log(text)):
        return read | {"problems": ["no evidence: no line of a kernel log found"]}, False
    return read, not faults
