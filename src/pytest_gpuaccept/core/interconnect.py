"""The links between cards."""

from dataclasses import dataclass, field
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
