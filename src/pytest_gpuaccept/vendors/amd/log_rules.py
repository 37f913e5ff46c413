"""What amdgpu, and the drivers derived from it, write to the kernel log."""

import re
from collections.abc import Sequence

from pytest_gpuaccept.core import Message, msg
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.runtime.vendor import vendor_of
from pytest_gpuaccept.system.log_events import (
    ADDRESS,
    DEFERRED,
    POISONED,
    UNCORRECTED,
    Event,
    LogRules,
    Severity,
    address,
)
from pytest_gpuaccept.system.pci import PciBus

# amdgpu itself numbers no message; a driver derived from it may, under amdgpu's name.
NUMBERED = re.compile(r"\bXID:\s*(\d{1,4})\b")
# The driver also reports counts of zero.
_SOME = r"\b0*[1-9]\d* (?:new )?"
_IN_BLOCK = r" hardware errors detected in (?:total in )?(?P<block>\w+)"
# The one line of a dump of Accelerator Check Architecture registers that says how bad it is.
_ACA_STATUS = re.compile(r"(?:aca entry|ACA)\[[\d/]{1,9}\]\.STATUS=0x([0-9a-f]{1,16})\b", re.IGNORECASE)
_MEANINGS: tuple[tuple[str, Severity, Message], ...] = (
    (rf"{_SOME}uncorrectable{_IN_BLOCK}", "xid_hardware", msg("uncorrectable error")),
    # A poisoned word that nothing has read yet.
    (rf"{_SOME}deferred{_IN_BLOCK}", "xid_hardware", msg("deferred error")),
    (r"uncorrectable hardware error ?\(", "xid_hardware", msg("uncorrectable error")),
    (r"RAS records:\d+ exceed threshold", "xid_hardware", msg("too many bad pages in umc")),
    (r"over temperature range|Critical Temperature Fault", "xid_hardware", msg("critical temperature")),
    (r"device lost from bus", "xid_hardware", msg("fallen off the bus")),
    (r"(?:[GHD][PC]U|ASIC) reset(?:\(\d+\))? failed", "xid_hardware", msg("reset failed")),
    (r"Fatal error during [GHD][PC]U init", "xid_driver", msg("initialisation failed")),
    (
        r"[GHD][PC]U reset(?! ?(?:\(\d+\) )?(?:succe|end))(?: begin|\W*$)|: [HD]CU reset(?!.{0,200}(?:succe|end))",
        "xid_driver",
        msg("reset"),
    ),
    (r"ring \S+ timeout|qcm fence wait loop timeout", "xid_driver", msg("queue timeout")),
    (r"page fault \(|VM fault \(", "xid_application", msg("page fault")),
    (rf"{_SOME}correctable{_IN_BLOCK}", "xid_notice", msg("corrected error")),
    (r"thermal throttling detected", "xid_notice", msg("thermal slowdown")),
)


class AmdgpuRules(LogRules):
    sources: tuple[str, ...] = ("amdgpu",)
    driver_lines = re.compile("amdgpu")

    def read(self, line: str) -> Event | None:
        return read_message("amdgpu", line) if "amdgpu" in line and not NUMBERED.search(line) else None

    def concerns_host(self, event: Event, cards: Sequence[Card], bus: PciBus) -> bool:
        """A device that is on the bus but is no card is the processor's own graphics."""
        return drives_any(cards) and not (event.bus_id and bus.folder(event.bus_id).exists())


def read_message(source: str, line: str) -> Event | None:
    if dump := _ACA_STATUS.search(line):
        status = int(dump[1], 16)
        bad = msg("uncorrectable error") if status & UNCORRECTED else msg("deferred error")
        if status & (UNCORRECTED | DEFERRED | POISONED):
            return Event(source, "xid_hardware", address_in(line), None, bad)
        return Event(source, "xid_notice", address_in(line), None, msg("corrected error"))
    for pattern, severity, meaning in _MEANINGS:
        if match := re.search(pattern, line):
            block = match.groupdict().get("block")
            # umc is the memory controller, and RAS records are its bad pages.
            component = "memory" if block == "umc" or match[0].startswith("RAS records") else ""
            meaning = msg("{error} in {block}", error=meaning, block=block) if block else meaning
            return Event(source, severity, address_in(line), None, meaning, component=component)
    return None


def address_in(line: str) -> str:
    return address(found[0]) if (found := re.search(rf"(?<![\w:]){ADDRESS}", line)) else ""


def drives_any(cards: Sequence[Card]) -> bool:
    return any(issubclass(vendor_of(card).log_rules, AmdgpuRules) for card in cards)
