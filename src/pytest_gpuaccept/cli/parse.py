"""`gpuaccept parse TOOL FILE`"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pytest_gpuaccept.core.device import READINGS
from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.plausibility import implausible
from pytest_gpuaccept.core.text import decode_text
from pytest_gpuaccept.groups.dcgm.dcgmi import read_dcgmi, untested
from pytest_gpuaccept.groups.scaling.hpcg import read_hpcg
from pytest_gpuaccept.system.kernel_log import FAULTS, LogParser
from pytest_gpuaccept.groups.nccl.nccl_tests import read_nccl_tests
from pytest_gpuaccept.groups.rdma.perftest import read_ibping, read_perftest
from pytest_gpuaccept.vendors.amd.smi import read_smi

# gzip, xz, zstd, bzip2, zip and the journal, in which no event would be seen.
_NOT_TEXT = (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh", b"PK\x03\x04", b"LPKSHHRH")

_BUSY = 10

# What was read, and whether it shows a complete result with no fault.
Parsed = tuple[dict[str, Any], bool]


def _kernel_log(text: str) -> Parsed:
    events = LogParser().feed(text)
    faults = sum(event.severity in FAULTS for event in events)
    lines = sum(bool(line.strip()) for line in text.splitlines())
    return {"lines": lines, "faults": faults, "events": list(map(asdict, events))}, lines > 0 and not faults


def _smi(text: str) -> Parsed:
    report, cards = read_smi(text), []
    for index, values in report.cards.items():
        doubted = implausible(values, at_work=values.get("busy", 0) >= _BUSY)
        card = {"index": index} | dict.fromkeys(READINGS) | values | dict.fromkeys(doubted)
        cards.append(card | ({"implausible": doubted} if doubted else {}))
    problems = [*report.damage, *report.faults()] if cards or report.damage else ["no evidence: it tells of no card"]
    return {"driver": report.system.get("driver"), "cards": cards, "problems": problems}, not problems


def _nccl_tests(text: str) -> Parsed:
    sweeps, problems = read_nccl_tests(text), []
    for number, sweep in enumerate(sweeps, 1):
        reasons = (sweep.wrong and f"{sweep.wrong} wrong results", sweep.why_incomplete())
        problems += [f"run {number}: {reason}" for reason in reasons if reason]
    runs = [asdict(sweep) | {"checked": sweep.checked} for sweep in sweeps]
    return {"runs": runs, "problems": problems if runs else ["it holds no result"]}, bool(runs) and not problems


def _hpcg(text: str) -> Parsed:
    result = read_hpcg(text)
    return asdict(result), not result.problems


def _perftest(text: str) -> Parsed:
    run = read_perftest(text)
    problem = run.why_incomplete()
    return {
        "test": run.test,
        "device": run.device,
        "rows": run.rows,
        "problems": [problem] * bool(problem),
    }, not problem


def _ibping(text: str) -> Parsed:
    if not (pings := read_ibping(text)):
        return {"problems": ["no evidence: it holds no result"]}, False
    problems = [] if 0 < pings.sent <= pings.received else ["packets were lost"]
    return asdict(pings) | {"problems": problems}, not problems


def _dcgmi(text: str) -> Parsed:
    report = read_dcgmi(text)
    problems = [
        f"{one.name} failed"
        + (f" on GPU {one.gpu}" if one.gpu is not None else "")
        + (f": {one.message}" if one.message else "")
        for one in report.results
        if one.status == "Fail"
    ]
    problems += [f"GPU {gpu} has {links['down']} NVLinks down" for gpu, links in report.links.items() if links["down"]]
    problems += [f"no evidence: {name} was skipped" for name in untested(report.results)] + report.errors
    read = {"version": report.version, "results": list(map(asdict, report.results)), "links": report.links}
    return read | {"problems": problems}, not problems


_TOOLS: dict[str, Callable[[str], Parsed]] = {
    "hy-smi": _smi,
    "rocm-smi": _smi,
    "amd-smi": _smi,
    "kernel-log": _kernel_log,
    "nccl-tests": _nccl_tests,
    "hpcg": _hpcg,
    "perftest": _perftest,
    "ibping": _ibping,
    "dcgmi": _dcgmi,
}


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tool", choices=_TOOLS)
    parser.add_argument("file", help="the saved output, or - for standard input")
    parser.set_defaults(command=run)


def run(arguments: argparse.Namespace) -> int:
    try:
        raw = sys.stdin.buffer.read() if arguments.file == "-" else Path(arguments.file).read_bytes()
    except OSError as error:
        raise BadInput(f"{arguments.file}: {error.strerror}") from None
    if raw.startswith(_NOT_TEXT):
        raise BadInput(f"{arguments.file}: this is not text; unpack it, or export it with journalctl, first")
    read, sound = _TOOLS[arguments.tool](decode_text(raw, errors="replace"))
    print(json.dumps(read, indent=2))
    return 0 if sound else 1
