"""An RDMA port, as the record lists it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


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

    def is_named(self, pattern: str) -> bool:
        return fnmatchcase(self.name, pattern) or fnmatchcase(self.device, pattern)

    def __str__(self) -> str:
        return self.name
