"""What hycu or hydcu writes to the kernel log: amdgpu's messages, and XIDs whose numbers are not NVIDIA's."""

import re
from collections.abc import Sequence

from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.messages import NO_MESSAGE, Message, msg
from pytest_gpuaccept.system.kernel_log import Event, Severity
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.vendors.amd.log_rules import NUMBERED, AmdgpuRules, address_in, drives_any, read_message

_XIDS: dict[int, tuple[Severity, Message]] = {
    81: ("xid_application", msg("page fault")),
    76: ("xid_driver", msg("queue timeout")),
}


class HycuRules(AmdgpuRules):
    sources = ("hycu",)
    driver_lines = re.compile(r"hycu|hydcu|\bXID:\s*\d|\b[HD]CU reset")

    def read(self, line: str) -> Event | None:
        if xid := NUMBERED.search(line):
            severity, meaning = _XIDS.get(int(xid[1]), ("xid_notice", NO_MESSAGE))
            return Event("hycu", severity, address_in(line), int(xid[1]), meaning, label="hycu XID")
        return read_message("hycu", line) if self.driver_lines.search(line) else None

    def concerns_host(self, event: Event, cards: Sequence[Card], bus: PciBus) -> bool:
        return drives_any(cards)
