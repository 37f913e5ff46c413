"""What discovery finds, and where it writes down how."""

from dataclasses import dataclass, field
from pathlib import Path

from pytest_gpuaccept.runtime.monitor import Monitor
from pytest_gpuaccept.vendors.amd.deduplicate import Keep
from pytest_gpuaccept.vendors.amd.smi_source import SmiSource
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.ports import Port


@dataclass(frozen=True)
class Logbook:
    # For the output of workers.
    log: Path | None = None
    keep: Keep = lambda name, text: None


@dataclass
class Machine:
    cards: list[Card]
    monitors: dict[str, Monitor] = field(default_factory=dict)
    shared: list[SmiSource] = field(default_factory=list)
    ports: list[Port] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def close(self) -> None:
        for source in self.shared:
            source.close()
        for monitor in self.monitors.values():
            monitor.close()
