"""Find PCIe errors and the vendors' events in kernel log text: /dev/kmsg, dmesg, syslog or the journal."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_gpuaccept.core.device import Card, normal_bus_id
from pytest_gpuaccept.core.messages import NO_MESSAGE, Message, msg
from pytest_gpuaccept.system.pci import PciBus

# Each is the last segment of a metric's name.
Severity = Literal[
    "xid_hardware", "xid_driver", "xid_application", "xid_notice", "sxid_fatal", "aer_uncorrected", "aer_corrected"
]
FAULTS: tuple[Severity, ...] = ("xid_hardware", "xid_driver", "sxid_fatal", "aer_uncorrected")
AER = "AER"
ADDRESS = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?"

# The colours of dmesg, and the NULs that a crash leaves in a syslog file.
_NOISE = re.compile(r"\x1b\[[\d;]*m|\x00")
_AER = re.compile(rf"({ADDRESS}):\s+(?:AER:\s+)?PCIe Bus Error: severity=(\w+)")
_AER_RECEIVED = re.compile(rf"({ADDRESS}):\s+AER: (?:Multiple )?(\w+).* error (?:message )?received(?:.*?({ADDRESS}))?")
_UPTIME = re.compile(r"^\d+,\d+,(\d+),[^;]*;|\[\s*(\d+\.\d+)\]")
_DATE = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+|^\[(\w{3} \w{3} +\d+ [\d:]+ \d{4})\]|^\w{3} +\d+ [\d:]{8}")


@dataclass(frozen=True)
class Event:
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
        return replace(event, uuid=uuid, seconds_since_boot=seconds, date=when, line=line.strip())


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
