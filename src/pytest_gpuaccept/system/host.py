"""The host's identity, and the parts of its set-up that GPU work depends on."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pytest_gpuaccept.core.units import GIB
from pytest_gpuaccept.system.pci import read_text

_CAP_IPC_LOCK = 1 << 14


@dataclass(frozen=True)
class Host:
    sysroot: Path

    def chassis_serial(self) -> str | None:
        serials = (read_text(self.sysroot / "sys/class/dmi/id" / name) for name in ("chassis_serial", "product_serial"))
        return next(filter(None, serials), None)

    def chassis_serial_needs_root(self) -> bool:
        return any(not os.access(file, os.R_OK) for file in (self.sysroot / "sys/class/dmi/id").glob("chassis_serial"))

    def module_version(self, name: str) -> str | None:
        return read_text(self.sysroot / "sys/module" / name / "version")

    def has_rdma_adapter(self) -> bool:
        return any((self.sysroot / "sys/class/infiniband").glob("*"))

    def shm_gibibytes(self) -> float | None:
        try:
            filesystem = os.statvfs("/dev/shm")
        except OSError:
            return None
        return filesystem.f_blocks * filesystem.f_frsize / GIB

    def lockable_gibibytes(self) -> float | None:
        """Where nothing limits it, all of the host's memory."""
        limit = self._proc("self/limits", r"Max locked memory\s+(\S+)")
        capabilities = int(self._proc("self/status", r"CapEff:\s+(\w+)") or "0", 16)
        if limit == "unlimited" or capabilities & _CAP_IPC_LOCK:
            total = self._proc("meminfo", r"MemTotal:\s+(\d+)")
            return int(total) * 1024 / GIB if total else None
        return int(limit) / GIB if limit else None

    def process_name(self, pid: int) -> str | None:
        return read_text(self.sysroot / f"proc/{pid}/comm")

    def uptime(self) -> float | None:
        seconds = self._proc("uptime", r"^([\d.]+)")
        return float(seconds) if seconds else None

    def _proc(self, file: str, pattern: str) -> str | None:
        match = re.search(pattern, read_text(self.sysroot / "proc" / file) or "")
        return match[1] if match else None
