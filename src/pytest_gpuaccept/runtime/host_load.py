"""What else the host was doing while something was measured."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_gpuaccept.core import HOST
from pytest_gpuaccept.core.host_load import OTHERS, STOLEN, VIRTUAL, shows_other_work
from pytest_gpuaccept.system.pci import PciBus, read_text
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.worker import Worker

# The kernel counts in ticks of 10 ms, so a shorter time shows nothing.
_SHORTEST = 0.05


class HostLoad(NamedTuple):
    # Each by its metric. One that this machine does not show is absent.
    values: dict[str, float]

    @property
    def is_busy(self) -> bool:
        return any(shows_other_work(*reading) for reading in self.values.items())

    def readings(self) -> Iterator[tuple[str, str, float]]:
        return ((metric, HOST, value) for metric, value in self.values.items())


class _Ticks(NamedTuple):
    at: float
    at_work: int
    stolen: int
    all: int
    own: int


class HostWatch:
    """From its making until `so_far`."""

    def __init__(self, sysroot: Path, bus: PciBus) -> None:
        self._stat, self._bus = sysroot / "proc/stat", bus
        self._began = self._read()

    def so_far(self) -> HostLoad:
        values, before, after = {VIRTUAL: float(self._bus.is_virtual)}, self._began, self._read()
        if before and after and after.at - before.at > _SHORTEST and after.all > before.all:
            seconds, at_work, stolen, every, own = (new - old for old, new in zip(before, after, strict=True))
            values[OTHERS] = max(0, at_work - own) / os.sysconf("SC_CLK_TCK") / seconds
            values[STOLEN] = 100 * stolen / every
        return HostLoad(values)

    def _read(self) -> _Ticks | None:
        if len(fields := (read_text(self._stat) or "").split(maxsplit=9)[1:9]) < 8:
            return None
        user, nice, system, *_, stolen = ticks = list(map(int, fields))
        own = sum(map(_ticks_of, [os.getpid(), *Worker.unreaped()]))
        return _Ticks(clock.now(), user + nice + system, stolen, sum(ticks), own)


def _ticks_of(pid: int) -> int:
    """With those of the children that it has waited for, such as an outside program."""
    after_its_name = (read_text(Path(f"/proc/{pid}/stat")) or "").rpartition(")")[2].split()
    return sum(map(int, after_its_name[11:15]))
