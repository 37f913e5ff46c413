"""The host's own hardware errors in the kernel log: PCIe AER, the firmware's APEI records, EDAC and machine checks.

One error is often reported by several of these in turn. It is one event: the report that names the part best.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from pytest_gpuaccept.core import Message, msg
from pytest_gpuaccept.system.log_events import (
    ADDRESS,
    AER,
    DEFERRED,
    UNCORRECTED,
    Event,
    Severity,
    address,
    seconds_since_boot,
)

_MAY_BE_ONE = re.compile(r"Hardware [Ee]rror|AER|PCIe Bus|aer_|EDAC|mce: |Memory failure|SError|not syncing")
_OF_A_DEVICE = re.compile(rf"{ADDRESS}: ")
_BUS_ERROR = re.compile(rf"({ADDRESS}):\s+(?:AER:\s+)?PCIe Bus Error: severity=(\w+)")
_RECEIVED = re.compile(
    rf"({ADDRESS}):\s+AER: (?:Multiple )?(\w+)\b.{{0,80}} error (?:message )?received(?:.{{0,200}}?({ADDRESS}))?"
)
_AER_STATUS = re.compile(rf"({ADDRESS}):\s+(?:AER:\s+)?aer_status: ")
_APEI_HEADING = re.compile(r"\[Hardware Error\]: +(?:event severity|Error \d+, type): (\w+)")
_EDAC = re.compile(r"\bEDAC (?:MC|DEVICE)\d+: (?:\d+ )?(CE|UE)\b(?:.{0,200}? on (\S.{0,100}?)(?: \(|$))?")
_BANK = re.compile(
    r"CPU ?(\d+): Machine Check[ \w]{0,12}: \w+ Bank (\d+): (?:0x)?([0-9a-f]{16})\b"
    r"|CPU:(\d+) .{0,20}MC(\d+)_STATUS\[[^]]{0,200}\]: 0x([0-9a-f]{16})\b"
)
_AMD_HEADING = re.compile(r"\[Hardware Error\]: (Corrected|Uncorrected|Deferred|System Fatal)\b")
_CONSEQUENCE = re.compile(
    r"Uncorrected hardware memory error|Memory failure: 0x\w+: recovery action|SError Interrupt on CPU"
    r"|not syncing: Fatal (?:local )?(?:[Mm]achine check|hardware error)"
)
# No record is longer, and the reports of one error lie no further apart.
_RECORD_LINES = 40
_SAME_ERROR_SECONDS = 5
# The kernel has read the banks that the last boot left by then.
_BOOT_SECONDS = 60


class _Report(NamedTuple):
    event: Event
    # Of two reports of one error, the higher counts. Two of one rank are two errors.
    rank: int
    # It says that there was an error, but not how bad.
    vague: bool = False


def host_errors(lines: Sequence[str]) -> dict[int, Event]:
    """By the number of the line that begins each."""
    reports: dict[int, _Report] = {}
    earlier_boot = False
    for number, line in enumerate(lines):
        earlier_boot = "BERT: Error records" in line or (earlier_boot and "[Hardware Error]" in line)
        if _MAY_BE_ONE.search(line):
            following = lines[number + 1 : number + _RECORD_LINES]
            if report := next(filter(None, (read(line, following) for read in _READERS)), None):
                reports[number] = report._replace(event=_of_earlier_boot(report.event)) if earlier_boot else report
    return {number: one.event for number, one in reports.items() if not any(_better(reports, number, lines))}


def _better(reports: dict[int, _Report], number: int, lines: Sequence[str]) -> Iterator[_Report]:
    own = reports[number]
    for near in range(number - _RECORD_LINES, number + _RECORD_LINES):
        if (other := reports.get(near)) and other.rank > own.rank and _same_error(own, other.event):
            at, then = seconds_since_boot(lines[number]), seconds_since_boot(lines[near])
            if at is None or then is None or abs(at - then) < _SAME_ERROR_SECONDS:
                yield other


def _same_error(report: _Report, other: Event) -> bool:
    event = report.event
    if report.vague:
        return other.source != AER
    # A root port's notice may name the port and not the sender.
    return event.severity == other.severity and (event.bus_id == other.bus_id or report.rank == 0)


def _pcie(bus_id: str, word: str, uncorrected: bool) -> Event:
    return Event(AER, "aer_uncorrected" if uncorrected else "aer_corrected", address(bus_id), None, Message(word))


def _of_the_host(source: str, uncorrected: bool, part: str) -> Event:
    severity: Severity = "host_uncorrected" if uncorrected else "host_notice"
    meaning = msg("uncorrectable error") if uncorrected else msg("corrected error")
    return Event(source, severity, "", None, msg("{error} in {block}", error=meaning, block=part) if part else meaning)


def _of_earlier_boot(event: Event) -> Event:
    """The part may have been replaced since, and some firmware leaves such a record after any forced reset."""
    if event.severity not in ("host_uncorrected", "aer_uncorrected"):
        return event
    return event._replace(severity="host_earlier_boot", meaning=msg("{error}, before this boot", error=event.meaning))


def _native_aer(line: str, _following: Sequence[str]) -> _Report | None:
    if found := _BUS_ERROR.search(line):
        return _Report(_pcie(found[1], word := found[2].lower(), word.startswith("un")), 3)
    if found := _RECEIVED.search(line):
        return _Report(_pcie(found[3] or found[1], word := found[2].lower(), word.startswith("un")), 0)
    return None


def _firmware_first_aer(line: str, following: Sequence[str]) -> _Report | None:
    """Only an uncorrected error's lines give its severity mask. An APEI record has that line for either kind."""
    if not (found := _AER_STATUS.search(line)):
        return None
    own = takewhile(lambda later: "aer_status" not in later, (later for later in following if f"{found[1]}: " in later))
    uncorrected = any("aer_uncor_severity" in later for later in own)
    return _Report(_pcie(found[1], "uncorrected" if uncorrected else "corrected", uncorrected), 1)


def _apei(line: str, following: Sequence[str]) -> _Report | None:
    """One for each section of a record. 'recoverable' is uncorrected."""
    if not (heading := _APEI_HEADING.search(line)) or (word := heading[1].lower()).startswith("info"):
        return None
    record = [later for later in following if "[Hardware Error]" in later and not _OF_A_DEVICE.search(later)]
    own = list(takewhile(lambda later: not _APEI_HEADING.search(later), record))
    if "event severity" in line and any(", type: " in later for later in record[len(own) :][:1]):
        return None
    section, uncorrected = "\n".join(own), word != "corrected"
    if "section_type: PCIe" in section:
        device = re.search(rf"device_id: ({ADDRESS})", section)
        return _Report(_pcie(device[1] if device else "", "uncorrected" if uncorrected else word, uncorrected), 2)
    names = (re.search(rf"{key}: (\S.{{0,100}})", section) for key in ("DIMM location", "fru_text", "section_type"))
    part = next((name[1].removesuffix(" error").strip() for name in names if name and "not present" not in name[1]), "")
    return _Report(_of_the_host("APEI", uncorrected, part), 3)


def _edac(line: str, _following: Sequence[str]) -> _Report | None:
    """Whatever the count: some drivers give 0 for an uncorrected error."""
    return _Report(_of_the_host("EDAC", found[1] == "UE", found[2] or ""), 4) if (found := _EDAC.search(line)) else None


def _machine_check(line: str, following: Sequence[str]) -> _Report | None:
    if found := _BANK.search(line):
        cpu, bank, status = found.groups()[:3] if found[1] else found.groups()[3:]
        # Only AMD's processors defer an error; on Intel's that bit is part of a count.
        uncorrected = bool(int(status, 16) & (UNCORRECTED if found[1] else UNCORRECTED | DEFERRED))
        event = _of_the_host("MCE", uncorrected, f"CPU {cpu}, bank {bank}")
        at_boot = (seconds := seconds_since_boot(line)) is not None and seconds < _BOOT_SECONDS
        left_over = at_boot and any(re.search(r"\bTSC 0\b", later) for later in following[:2])
        return _Report(_of_earlier_boot(event) if left_over else event, 2)
    if found := _AMD_HEADING.search(line):
        return _Report(_of_the_host("MCE", found[1] != "Corrected", ""), 1)
    if _CONSEQUENCE.search(line):
        return _Report(_of_the_host("MCE", True, ""), 0)
    if "Machine check events logged" in line:
        return _Report(Event("MCE", "host_notice", "", None, msg("an error of unknown severity")), -1, vague=True)
    return None


_READERS: tuple[Callable[[str, Sequence[str]], _Report | None], ...] = (
    _native_aer, _firmware_first_aer, _apei, _edac, _machine_check,
)  # fmt: skip
