"""The host's processors, caches and NUMA nodes, and how much of them this process may use."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_gpuaccept.system.pci import cpu_list, read_int, read_text

# An Arm host gives only its cores' numbers. These are their names in lscpu; Grace has the first.
_ARM_CORES = {
    ("0x41", "0xd4f"): "Neoverse-V2",
    ("0x41", "0xd40"): "Neoverse-V1",
    ("0x41", "0xd0c"): "Neoverse-N1",
    ("0x41", "0xd49"): "Neoverse-N2",
    ("0x48", "0xd01"): "Kunpeng-920",
}


@dataclass(frozen=True)
class NumaNode:
    name: str
    cpus: frozenset[int]
    memory_bytes: int


@dataclass(frozen=True)
class Processors:
    sysroot: Path

    def model(self) -> str | None:
        cpuinfo = read_text(self.sysroot / "proc/cpuinfo") or ""
        names = re.findall(r"^model name\s*:\s*(.+)", cpuinfo, re.MULTILINE)
        ids = zip(
            *(re.findall(rf"^CPU {key}\s*:\s*(\w+)", cpuinfo, re.MULTILINE) for key in ("implementer", "part")),
            strict=False,
        )
        names = names or [_ARM_CORES.get(pair) or "Arm implementer {}, part {}".format(*pair) for pair in ids]
        return " and ".join(dict.fromkeys(" ".join(name.split()) for name in names)) or None

    def sockets(self) -> int | None:
        return len({read_text(file) for file in self._cpus.glob("cpu[0-9]*/topology/physical_package_id")}) or None

    def memory_bytes(self) -> int | None:
        return _kibibytes(self.sysroot / "proc/meminfo", "MemTotal")

    def cpus(self) -> set[int]:
        return cpu_list(read_text(self._cpus / "online"))

    def numa_nodes(self) -> list[NumaNode]:
        """Those with CPUs; the rest are the memory of GPUs and expanders."""
        folders = sorted((self.sysroot / "sys/devices/system/node").glob("node[0-9]*"), key=lambda f: int(f.name[4:]))
        return [
            NumaNode(f"numa{folder.name[4:]}", frozenset(cpus), _kibibytes(folder / "meminfo", "MemTotal") or 0)
            for folder in folders
            if (cpus := cpu_list(read_text(folder / "cpulist")))
        ]

    def cores(self, cpus: Iterable[int]) -> list[frozenset[int]]:
        """Each as its hardware threads."""
        siblings = (cpu_list(read_text(self._cpus / f"cpu{n}/topology/thread_siblings_list")) or {n} for n in cpus)
        return sorted(set(map(frozenset, siblings)), key=min)

    def cache_bytes(self, cpus: Iterable[int]) -> int:
        """All the caches of the two outer levels, since the last need not hold what the one before does."""
        caches = {}
        for folder in (folder for cpu in cpus for folder in self._cpus.glob(f"cpu{cpu}/cache/index*")):
            level, kibibytes = read_text(folder / "level"), read_int(folder / "size", r"^(\d+)K$")
            if kibibytes and level != "1":
                caches[level, read_text(folder / "shared_cpu_list")] = kibibytes * 1024
        return sum(caches.values())

    @property
    def _cpus(self) -> Path:
        return self.sysroot / "sys/devices/system/cpu"


@dataclass(frozen=True)
class Allowance:
    """What this process's own control group leaves it, which in a container is less than the host has."""

    root: Path = Path("/")

    def memory_bytes(self) -> int | None:
        room = [_kibibytes(self.root / "proc/meminfo", "MemAvailable")]
        for folder in self._groups("memory"):
            # Page cache counts as used, but gives way.
            cached = read_int(folder / "memory.stat", r"^(?:total_cache|file) (\d+)") or 0
            for names in (("memory.max", "memory.current"), ("memory.limit_in_bytes", "memory.usage_in_bytes")):
                limit, used = (read_int(folder / name) for name in names)
                if limit is not None and used is not None:
                    room.append(limit - used + cached)
        return min((one for one in room if one is not None), default=None)

    def cpus(self) -> int | None:
        """More threads than this would be throttled."""
        quotas = []
        for folder in self._groups("cpu"):
            old = f"{read_text(folder / 'cpu.cfs_quota_us')} {read_text(folder / 'cpu.cfs_period_us')}"
            if quota := re.fullmatch(r"(\d+) ([1-9]\d*)", read_text(folder / "cpu.max") or old):
                quotas.append(max(1, int(quota[1]) // int(quota[2])))
        return min(quotas, default=None)

    def of_cpus(self, count: int) -> int:
        """How many of so many can be kept busy."""
        return min(count, self.cpus() or count)

    def _groups(self, controller: str) -> Iterator[Path]:
        """Its own and all above it, in either version's layout."""
        for line in (read_text(self.root / "proc/self/cgroup") or "").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == "" or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (self.root / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))


def _kibibytes(file: Path, name: str) -> int | None:
    kibibytes = read_int(file, rf"\b{name}:\s+(\d+)")
    return kibibytes and kibibytes * 1024
