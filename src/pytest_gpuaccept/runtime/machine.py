"""What a vendor's discovery is given, and what it finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.messages import Message
from pytest_gpuaccept.core.ports import Port
from pytest_gpuaccept.system.pci import PciBus

if TYPE_CHECKING:
    from pytest_gpuaccept.core.profile import Profile
    from pytest_gpuaccept.runtime.evidence import EvidenceLog
    from pytest_gpuaccept.runtime.monitor import Monitor


@dataclass(frozen=True)
class Search:
    bus: PciBus
    profile: "Profile"
    # None where the run saves nothing.
    log: "EvidenceLog | None" = None
    # The compute cards that the PCI bus shows, of every vendor and not yet named.
    on_bus: Sequence[Card] = ()
    # The first that earlier vendors left free.
    first_index: int = 0

    def cards_of(self, vendor: str) -> list[Card]:
        return [card for card in self.on_bus if card.vendor == vendor]

    @property
    def worker_log(self) -> Path | None:
        return self.log.evidence / "discovery.log" if self.log else None

    def keep_evidence(self, name: str, text: str) -> None:
        if self.log:
            self.log.keep_evidence(name, text)


@dataclass
class Machine:
    cards: list[Card]
    # By card. A card with no sensors has none.
    monitors: "dict[str, Monitor]" = field(default_factory=dict)
    # Closes what several monitors share.
    on_close: list[Callable[[], None]] = field(default_factory=list)
    ports: list[Port] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)
    # The cards that only torch can finish describing.
    ask_torch: list[str] = field(default_factory=list)

    def add(self, other: "Machine") -> None:
        self.cards += other.cards
        self.monitors |= other.monitors
        self.on_close += other.on_close
        self.notes += other.notes
        self.ask_torch += other.ask_torch

    def close(self) -> None:
        for close in self.on_close:
            close()
        for monitor in self.monitors.values():
            monitor.close()
