"""The Xids of NVIDIA's cards and the SXids of its switches."""

import re

from pytest_gpuaccept.core import NO_MESSAGE, Message, msg
from pytest_gpuaccept.system.kernel_log import ADDRESS, Event, LogRules, Severity, address

_XIDS: dict[Severity, dict[int, Message]] = {
    "xid_hardware": {
        48: msg("double-bit ECC error"),
        54: msg("auxiliary power missing"),
        62: msg("microcontroller halted"),
        64: msg("row remapping failed"),
        74: msg("NVLink error"),
        79: msg("fallen off the bus"),
        94: msg("contained memory error"),
        95: msg("uncontained memory error"),
        136: msg("link training failed"),
        140: msg("unrecovered ECC error"),
        143: msg("initialisation failed"),
    },
    "xid_driver": {
        46: msg("stopped processing"),
        109: msg("context switch timeout"),
        119: msg("GSP timeout"),
        120: msg("GSP error"),
        156: msg("resource retired"),
        158: msg("fatal timeout"),
    },
    "xid_application": {
        13: msg("graphics engine exception"),
        31: msg("page fault"),
        32: msg("bad push buffer"),
        43: msg("stopped processing"),
        69: msg("graphics engine class error"),
        # Also logged whenever a process is killed in mid-kernel.
        45: msg("clean-up after an earlier error"),
    },
    "xid_notice": {63: msg("row remapped"), 92: msg("high single-bit error rate"), 154: msg("recovery action changed")},
}
_OF_MEMORY = (48, 63, 64, 92, 94, 95, 140)
_FATAL_IF_IT_SAYS_SO = range(144, 151)
_FALLEN_OFF = 79

_XID = re.compile(rf"\b(S?Xid) \((?:PCI:)?({ADDRESS})[^)]{{0,80}}\): (\d{{1,9}})(.*)")
_IDENTITY = re.compile(rf"NVRM: GPU at (?:PCI:)?({ADDRESS}): (GPU-[0-9a-fA-F-]+)")
_NAMED = re.compile(rf"NVRM: (?:The NVIDIA )?GPU (?:at )?({ADDRESS})")


def xid_event(code: int, bus_id: str = "", text: str = "") -> Event:
    if code in _FATAL_IF_IT_SAYS_SO and re.search(r"(?<!non-)\bfatal\b", text, re.IGNORECASE):
        return Event("Xid", "xid_hardware", bus_id, code, msg("fatal NVLink error"))
    severity: Severity = next((severity for severity, codes in _XIDS.items() if code in codes), "xid_notice")
    meaning = _XIDS[severity].get(code, NO_MESSAGE)
    return Event("Xid", severity, bus_id, code, meaning, component="memory" if code in _OF_MEMORY else "")


class XidRules(LogRules):
    sources = ("Xid", "SXid")

    def __init__(self) -> None:
        super().__init__()
        self._fallen: set[str] = set()
        self._last_named = ""

    def read(self, line: str) -> Event | None:
        if identity := _IDENTITY.search(line):
            self.uuids[address(identity[1])] = identity[2]
            self._fallen.discard(address(identity[1]))
        if xid := _XID.search(line):
            bus_id, code, rest = address(xid[2]), int(xid[3]), xid[4]
            if xid[1] == "SXid":
                return _sxid_event(code, bus_id, rest)
            if code == _FALLEN_OFF:
                self._fallen.add(bus_id)
            return xid_event(code, bus_id, rest)
        if named := _NAMED.search(line):
            self._last_named = address(named[1])
        if "fallen off the bus" in line and self._last_named and self._last_named not in self._fallen:
            self._fallen.add(self._last_named)
            return Event("Xid", "xid_hardware", self._last_named, None, _XIDS["xid_hardware"][_FALLEN_OFF])
        return None


def _sxid_event(code: int, bus_id: str, text: str) -> Event | None:
    """One SXid prints several lines; only the first says how bad it is."""
    if not (first := re.match(r",\s*(non-?fatal|fatal),?\s*(.*)", text, re.IGNORECASE)):
        return None
    severity: Severity = "sxid_fatal" if first[1].lower() == "fatal" else "xid_notice"
    return Event("SXid", severity, bus_id, code, Message(first[2].strip()))
