"""Find Xid, SXid, amdgpu, hycu and AER events in kernel log text: /dev/kmsg, dmesg, syslog or the journal."""

import re
from dataclasses import dataclass, field
from typing import Literal

from pytest_gpuaccept.core.device import normal_bus_id
from pytest_gpuaccept.vendors.amd.log_rules import classify_line

Source = Literal["Xid", "SXid", "AER", "amdgpu", "hycu"]
Severity = Literal[
    "xid_hardware",
    "xid_driver",
    "xid_application",
    "xid_notice",
    "sxid_fatal",
    "aer_uncorrected",
    "aer_corrected",
]

_XIDS: dict[Severity, dict[int, str]] = {
    "xid_hardware": {
        48: "double-bit ECC error",
        54: "auxiliary power missing",
        62: "microcontroller halted",
        64: "row remapping failed",
        74: "NVLink error",
        79: "fallen off the bus",
        94: "contained memory error",
        95: "uncontained memory error",
        136: "link training failed",
        140: "unrecovered ECC error",
        143: "initialisation failed",
    },
    "xid_driver": {
        46: "stopped processing",
        109: "context switch timeout",
        119: "GSP timeout",
        120: "GSP error",
        156: "resource retired",
        158: "fatal timeout",
    },
    "xid_application": {
        13: "graphics engine exception",
        31: "page fault",
        32: "bad push buffer",
        43: "stopped processing",
        69: "graphics engine class error",
        # Also logged whenever a process is killed in mid-kernel.
        45: "clean-up after an earlier error",
    },
    "xid_notice": {63: "row remapped", 92: "high single-bit error rate", 154: "recovery action changed"},
}
_FATAL_IF_IT_SAYS_SO = range(144, 151)
FAULTS: tuple[Severity, ...] = ("xid_hardware", "xid_driver", "sxid_fatal", "aer_uncorrected")

# The colours of dmesg, and the NULs that a crash leaves in a syslog file.
_NOISE = re.compile(r"\x1b\[[\d;]*m|\x00")
_ADDRESS = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?"
_XID = re.compile(rf"\b(S?Xid) \((?:PCI:)?({_ADDRESS})[^)]*\): (\d+)(.*)")
_IDENTITY = re.compile(rf"NVRM: GPU at (?:PCI:)?({_ADDRESS}): (GPU-[0-9a-fA-F-]+)")
_NAMED = re.compile(rf"NVRM: (?:The NVIDIA )?GPU (?:at )?({_ADDRESS})")
_AER = re.compile(rf"({_ADDRESS}):\s+(?:AER:\s+)?PCIe Bus Error: severity=(\w+)")
_AER_RECEIVED = re.compile(
    rf"({_ADDRESS}):\s+AER: (?:Multiple )?(\w+).* error (?:message )?received(?:.*?({_ADDRESS}))?"
)
_UPTIME = re.compile(r"^\d+,\d+,(\d+),[^;]*;|\[\s*(\d+\.\d+)\]")
_DATE = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+|^\[(\w{3} \w{3} +\d+ [\d:]+ \d{4})\]|^\w{3} +\d+ [\d:]{8}")


@dataclass(frozen=True)
class Event:
    source: Source
    severity: Severity
    # Empty where the line names no device.
    bus_id: str
    code: int | None = None
    meaning: str = ""
    # The card that the log last placed at this address.
    uuid: str | None = None
    seconds_since_boot: float | None = None
    date: str | None = None
    line: str = ""

    def __str__(self) -> str:
        numbered = f"{self.source}{' XID' * (self.source == 'hycu')} {self.code}"
        name = self.source if self.code is None else numbered
        return f"{name}, {self.meaning}" if self.meaning else name


def classify_xid(code: int, text: str = "") -> tuple[Severity, str]:
    if code in _FATAL_IF_IT_SAYS_SO and re.search(r"(?<!non-)\bfatal\b", text, re.IGNORECASE):
        return "xid_hardware", "fatal NVLink error"
    return next(((kind, codes[code]) for kind, codes in _XIDS.items() if code in codes), ("xid_notice", ""))


@dataclass
class LogParser:
    """Keeps its place between calls, since a live log arrives in pieces."""

    _uuids: dict[str, str] = field(default_factory=dict)
    _fallen: set[str] = field(default_factory=set)
    _last_named: str = ""

    def feed(self, text: str) -> list[Event]:
        lines = _NOISE.sub("", text).splitlines()
        events = []
        for number, line in enumerate(lines):
            # A root port's notice is the event only where no report of it follows.
            reported = "AER" in line and any(_AER.search(later) for later in lines[number + 1 : number + 6])
            if event := self._driver_event(line) or self._aer_event(line, reported) or self._amdgpu_event(line):
                events.append(event)
        return events

    def _driver_event(self, line: str) -> Event | None:
        if identity := _IDENTITY.search(line):
            self._uuids[_address(identity[1])] = identity[2]
            self._fallen.discard(_address(identity[1]))
        if xid := _XID.search(line):
            bus_id, code, rest = _address(xid[2]), int(xid[3]), xid[4]
            if xid[1] == "Xid":
                self._fallen |= {bus_id} if code == 79 else set()
                return self._event(line, "Xid", bus_id, code, *classify_xid(code, rest))
            # One SXid prints several lines; only the first says how bad it is.
            if severity := re.match(r",\s*(non-?fatal|fatal),?\s*(.*)", rest, re.IGNORECASE):
                fatal = severity[1].lower() == "fatal"
                return self._event(
                    line, "SXid", bus_id, code, "sxid_fatal" if fatal else "xid_notice", severity[2].strip()
                )
            return None
        if named := _NAMED.search(line):
            self._last_named = _address(named[1])
        if "fallen off the bus" in line and self._last_named and self._last_named not in self._fallen:
            self._fallen.add(self._last_named)
            return self._event(line, "Xid", self._last_named, None, *classify_xid(79))
        return None

    def _amdgpu_event(self, line: str) -> Event | None:
        if not (found := classify_line(line)):
            return None
        address = re.search(rf"(?<![\w:]){_ADDRESS}", line)
        source: Source = "amdgpu" if "amdgpu" in line and found[0] is None else "hycu"
        return self._event(line, source, _address(address[0]) if address else "", *found)

    def _aer_event(self, line: str, reported: bool) -> Event | None:
        if report := _AER.search(line):
            bus_id, severity = report[1], report[2].lower()
        elif (notice := _AER_RECEIVED.search(line)) and not reported:
            bus_id, severity = notice[3] or notice[1], notice[2].lower()
        else:
            return None
        kind: Severity = "aer_uncorrected" if severity.startswith("un") else "aer_corrected"
        return self._event(line, "AER", _address(bus_id), None, kind, severity)

    def _event(
        self,
        line: str,
        source: Source,
        bus_id: str,
        code: int | None,
        kind: Severity,
        meaning: str,
    ) -> Event:
        uptime, date = _UPTIME.search(line), _DATE.search(line)
        seconds = None if uptime is None else int(uptime[1]) / 1e6 if uptime[1] else float(uptime[2])
        when = date and (date[1] or date[0])
        return Event(source, kind, bus_id, code, meaning, self._uuids.get(bus_id), seconds, when, line.strip())


def _address(text: str) -> str:
    return normal_bus_id(text) or text
