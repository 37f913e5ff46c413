"""An event in the kernel log, and the rules by which a vendor finds its own."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pytest_gpuaccept.core import NO_MESSAGE, Message, Remedy, msg
from pytest_gpuaccept.core.device import Card, normal_bus_id
from pytest_gpuaccept.core.messages import NO_REMEDY
from pytest_gpuaccept.system.pci import PciBus

# Each is the last segment of a metric's name.
Severity = Literal[
    "xid_hardware", "xid_driver", "xid_application", "xid_notice", "sxid_fatal", "aer_uncorrected", "aer_corrected",
    "host_uncorrected", "host_earlier_boot", "host_notice", "log_gaps",
]  # fmt: skip
FAULTS: tuple[Severity, ...] = (
    "xid_hardware", "xid_driver", "sxid_fatal", "aer_uncorrected", "host_uncorrected", "host_earlier_boot",
)  # fmt: skip
# These are never a card's.
OF_THE_HOST: tuple[Severity, ...] = ("sxid_fatal", "host_uncorrected", "host_earlier_boot", "host_notice", "log_gaps")
AER = "AER"
ADDRESS = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?"
# In the STATUS register of a machine check bank, whether a processor's or an accelerator's.
UNCORRECTED, DEFERRED, POISONED = 1 << 61, 1 << 44, 1 << 43
_UPTIME = re.compile(r"(?<![\d,])\d{1,4},\d{1,20},(\d{1,16}),[^;]{0,80};|\[ {0,9}(\d{1,10}\.\d+)\]")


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
    remedy: Remedy = NO_REMEDY
    # The driver says it many times over, so its like in the same reading are no further events.
    repeats: bool = False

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


def address(text: str) -> str:
    return normal_bus_id(text) or text


def seconds_since_boot(line: str) -> float | None:
    uptime = _UPTIME.search(line)
    return None if uptime is None else int(uptime[1]) / 1e6 if uptime[1] else float(uptime[2])
