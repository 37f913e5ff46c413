"""The links between cards, and the RDMA ports that lead to other hosts."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, get_args

# `other` is any path that the machine does not show, as in a virtual machine.
LinkType = Literal["nvlink", "xgmi", "same_switch", "same_socket", "cross_socket", "other"]
LINK_TYPES: tuple[LinkType, ...] = get_args(LinkType)
SWITCH = "switch"


@dataclass(frozen=True)
class CardLink:
    number: int
    active: bool
    # GB/s, one way.
    rate: float | None = None
    # A bus id, or SWITCH.
    far_end: str | None = None


@dataclass(frozen=True)
class Interconnect:
    """One card's NVLink or xGMI, before any load."""

    kind: Literal["nvlink", "xgmi"]
    links: list[CardLink]
    # By metric.
    counts: dict[str, float | None] = field(default_factory=dict)
    fabric: str | None = None
    # Otherwise the links are those that the driver found at boot, and any may be down by now.
    is_live: bool = True

    @property
    def active(self) -> list[CardLink]:
        return [link for link in self.links if link.active]


@dataclass(frozen=True)
class Counter:
    """A running total of bytes, which starts again from zero at `wraps_at`."""

    total: int
    wraps_at: int = 2**64

    def since(self, earlier: "Counter") -> int:
        return (self.total - earlier.total) % self.wraps_at


@dataclass
class Port:
    device: str
    number: int
    state: str | None = None
    physical_state: str | None = None
    # Gb/s.
    rate: float | None = None
    link_layer: str | None = None
    firmware: str | None = None
    board: str | None = None
    guid: str | None = None
    lid: int | None = None
    gid: str | None = None
    bus_id: str | None = None
    pcie: str | None = None
    numa_node: int | None = None
    interface: str | None = None
    # The cards that share a PCIe switch with it. None where the bus does not show that, as in a virtual machine.
    beside: list[str] | None = None
    # Of a ConnectX through which the host manages the NVSwitches.
    manages_switches: bool = False
    # False for one that is not tested, such as a management port.
    in_fabric: bool = True

    @property
    def name(self) -> str:
        return f"{self.device}:{self.number}"

    @property
    def active(self) -> bool:
        return self.state == "ACTIVE"

    @property
    def has_link(self) -> bool:
        return self.active or self.physical_state == "LinkUp"

    @property
    def adapter(self) -> str:
        """The same for the ports of one board, which are mostly functions of one PCI device."""
        return self.bus_id.rpartition(".")[0] if self.bus_id else self.device

    def is_named(self, pattern: str) -> bool:
        return fnmatchcase(self.name, pattern) or fnmatchcase(self.device, pattern)

    def __str__(self) -> str:
        return self.name
