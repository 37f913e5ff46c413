"""Find PCIe errors and the vendors' events in kernel log text: /dev/kmsg, dmesg, syslog or the journal."""

import os
import re
import time
from collections import deque
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_gpuaccept.core import NO_MESSAGE, Message, msg
from pytest_gpuaccept.core.device import Card, normal_bus_id
from pytest_gpuaccept.core.input_limits import TOOL_OUTPUT, too_large
from pytest_gpuaccept.system.pci import PciBus, read_text

# Each is the last segment of a metric's name.
Severity = Literal[
    "xid_hardware", "xid_driver", "xid_application", "xid_notice", "sxid_fatal", "aer_uncorrected", "aer_corrected"
]
FAULTS: tuple[Severity, ...] = ("xid_hardware", "xid_driver", "sxid_fatal", "aer_uncorrected")
AER = "AER"
MOST_LINES_KEPT = 10_000
ADDRESS = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?"

# The colours of dmesg, and the NULs that a crash leaves in a syslog file.
_NOISE = re.compile(r"\x1b\[[\d;]*m|\x00")
_AER = re.compile(rf"({ADDRESS}):\s+(?:AER:\s+)?PCIe Bus Error: severity=(\w+)")
_AER_RECEIVED = re.compile(
    rf"({ADDRESS}):\s+AER: (?:Multiple )?(\w+)\b.{{0,80}} error (?:message )?received(?:.*?({ADDRESS}))?"
)
_UPTIME = re.compile(r"^\d+,\d+,(\d{1,16}),[^;]*;|\[\s*(\d{1,10}\.\d+)\]")
_DATE = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+|^\[(\w{3} \w{3} +\d+ [\d:]+ \d{4})\]|^\w{3} +\d+ [\d:]{8}")
_OF_THE_KERNEL = re.compile(
    r"""
    \b\d{1,4},\d+,\d+,[-c+][^;]{0,80};                                    # /dev/kmsg
    | \[\ *\+?\d+\.\d+\ *(?:<[\d. ]+>)?\] | \d\ \d\d:\d\d:\d\d\ \d{4}\]          # dmesg, with -d, -H or -T
    | \d-\d\dT\d\d:\d\d:\d\d,\d{6}[-+] | ^kern\ *: | ^<[0-7]>               # with --time-format iso, -x or -r
    | \bkernel: | _TRANSPORT"?\ ?[:=]\ ?"?kernel                          # syslog and the journal
    | ^Linux\ version\ \d | \bNVRM: | \[drm\] | \b(?:amdgpu|hycu|hydcu):  # no prefix at all, as from dmesg -t
    | ^[a-z][\w-]{1,30}\ [0-9a-f]{1,8}[-:][0-9a-f.:-]{1,20}:\             # a driver and its device
    """,
    re.VERBOSE,
)
# These are no log, even where a job's console has put a time before them.
_REFUSAL = re.compile(r"\b(?:dmesg|journalctl): |-- No entries --|No journal files")


class Event(NamedTuple):
    source: str
    severity: Severity
    # Empty where the line names no device.
    bus_id: str
    code: int | None = None
    meaning: Message = NO_MESSAGE
    # The card that the log last placed at this address.
    uuid: str | None = None
    seconds_since_boot: float | None = None
    date: str | None = None
    line: str = ""
    # The part of the card that it concerns, such as "memory".
    component: str = ""
    # What stands before the code, where that is not the source alone.
    label: str = ""

    @property
    def message(self) -> Message:
        name = self.source if self.code is None else f"{self.label or self.source} {self.code}"
        return msg("{name}, {meaning}", name=name, meaning=self.meaning) if self.meaning else Message(name)


class LogRules:
    """One vendor's. Each log has its own instance, since a line can depend on earlier ones."""

    sources: tuple[str, ...] = ()
    # The lines to keep as evidence, understood or not.
    driver_lines: re.Pattern[str] | None = None

    def __init__(self) -> None:
        # By address, the card that the log last placed there.
        self.uuids: dict[str, str] = {}

    def read(self, line: str) -> Event | None:
        """The parser adds the line itself, its time and the card's UUID."""
        return None

    def concerns_host(self, event: Event, cards: Sequence[Card], bus: PciBus) -> bool:
        """Whether an event at no card's address counts against the host."""
        return True


class LogParser:
    """Keeps its place between calls, since a live log arrives in pieces."""

    def __init__(self, rules: Iterable[type[LogRules]]) -> None:
        self.rules = [make() for make in rules]

    def feed(self, text: str) -> list[Event]:
        lines = _NOISE.sub("", text).splitlines()
        events = []
        for number, line in enumerate(lines):
            # A root port's notice is the event only where no report of it follows.
            reported = AER in line and any(_AER.search(later) for later in lines[number + 1 : number + 6])
            of_a_vendor = filter(None, (rules.read(line) for rules in self.rules))
            if event := _aer_event(line, reported) or next(of_a_vendor, None):
                events.append(self._located(event, line))
        return events

    def _located(self, event: Event, line: str) -> Event:
        uptime, date = _UPTIME.search(line), _DATE.search(line)
        seconds = None if uptime is None else int(uptime[1]) / 1e6 if uptime[1] else float(uptime[2])
        uuid = next((rules.uuids[event.bus_id] for rules in self.rules if event.bus_id in rules.uuids), None)
        when = date and (date[1] or date[0])
        return event._replace(uuid=uuid, seconds_since_boot=seconds, date=when, line=line.strip())


class KernelLog:
    """The live log, followed through /dev/kmsg."""

    def __init__(self, sysroot: Path, parser: LogParser) -> None:
        self._parser = parser
        self._descriptor: int | None = None
        self.driver_lines: deque[str] = deque(maxlen=MOST_LINES_KEPT)
        uptime = re.match(r"[\d.]+", read_text(sysroot / "proc/uptime") or "")
        self._booted = time.time() - float(uptime[0]) if uptime else None
        self.closed_because = NO_MESSAGE
        path = sysroot / "dev/kmsg"
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            reason = error.strerror
            self.closed_because = msg("the kernel log cannot be read ({path}: {error})", path=path, error=reason)
        if len(raw := self._read()) > TOOL_OUTPUT.size:
            self.close()
            raise too_large(path, TOOL_OUTPUT)
        text = raw.decode(errors="replace")
        if not raw and not self.closed_because:
            # Containers put /dev/null there; no real log is empty.
            self.closed_because = msg("the kernel log cannot be read ({path} is empty)", path=path)
        elif raw and not is_kernel_log(text):
            self.closed_because = msg("the kernel log cannot be read ({path} holds no line of one)", path=path)
        self.history = self._events(text)

    def new_events(self) -> list[Event]:
        return self._events(self._read().decode(errors="replace"))

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _read(self) -> bytearray:
        records = bytearray()
        while self._descriptor is not None and len(records) <= TOOL_OUTPUT.size:
            try:
                record = os.read(self._descriptor, 2**16)
            except BrokenPipeError:
                # The ring buffer overtook us; the next read gives its oldest record.
                continue
            except OSError:
                break
            if not record:
                break
            records += record
        return records

    def _events(self, text: str) -> list[Event]:
        patterns = [rules.driver_lines for rules in self._parser.rules if rules.driver_lines]
        self.driver_lines.extend(line for line in text.splitlines() if any(one.search(line) for one in patterns))
        return [self._dated(event) for event in self._parser.feed(text)]

    def _dated(self, event: Event) -> Event:
        if event.date or event.seconds_since_boot is None or self._booted is None:
            return event
        when = datetime.fromtimestamp(self._booted + event.seconds_since_boot)
        return event._replace(date=f"{when:%Y-%m-%d %H:%M:%S}")


def is_kernel_log(text: str) -> bool:
    """Whether any line is the kernel's. A log without faults is evidence; other text without faults is none."""
    lines = map(str.strip, _NOISE.sub("", text).splitlines())
    return any(_OF_THE_KERNEL.search(line) and not _REFUSAL.search(line) for line in lines)


def _aer_event(line: str, reported: bool) -> Event | None:
    if report := _AER.search(line):
        bus_id, word = report[1], report[2].lower()
    elif (notice := _AER_RECEIVED.search(line)) and not reported:
        bus_id, word = notice[3] or notice[1], notice[2].lower()
    else:
        return None
    severity: Severity = "aer_uncorrected" if word.startswith("un") else "aer_corrected"
    return Event(AER, severity, address(bus_id), None, Message(word))


def address(text: str) -> str:
    return normal_bus_id(text) or text
