"""`gpuaccept parse TOOL FILE`"""

import argparse
import json
import sys
from pathlib import Path

from pytest_gpuaccept.core import BadInput, registry
from pytest_gpuaccept.core.group import Parser
from pytest_gpuaccept.core.text import decode_text
from pytest_gpuaccept.runtime.events import parse_kernel_log
from pytest_gpuaccept.runtime.vendor import vendors

# gzip, xz, zstd, bzip2, zip and the journal, in which no event would be seen.
_NOT_TEXT = (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh", b"PK\x03\x04", b"LPKSHHRH")


def _parsers() -> dict[str, Parser]:
    declared = [vendor.parsers for vendor in vendors()] + [group.parsers for group in registry().groups.values()]
    return {"kernel-log": parse_kernel_log} | {tool: parsers[tool] for parsers in declared for tool in parsers}


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tool", choices=sorted(_parsers()))
    parser.add_argument("file", help="the saved output, or - for standard input")
    parser.set_defaults(command=run)


def run(arguments: argparse.Namespace) -> int:
    try:
        raw = sys.stdin.buffer.read() if arguments.file == "-" else Path(arguments.file).read_bytes()
    except OSError as error:
        raise BadInput(f"{arguments.file}: {error.strerror}") from None
    if raw.startswith(_NOT_TEXT):
        raise BadInput(f"{arguments.file}: this is not text; unpack it, or export it with journalctl, first")
    parsed, healthy = _parsers()[arguments.tool](decode_text(raw, errors="replace"))
    print(json.dumps(parsed, indent=2))
    return 0 if healthy else 1
