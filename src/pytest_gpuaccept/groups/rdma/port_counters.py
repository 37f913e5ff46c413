"""Watch the RDMA ports' counters over a run."""

import re
from collections.abc import Iterator, Sequence

from pytest_gpuaccept.groups.rdma.adapters import COUNTERS, Adapters
from pytest_gpuaccept.vendors.amd.deduplicate import Keep
from pytest_gpuaccept.core.profile import Profile, Tool
from pytest_gpuaccept.core.ports import PLAIN_NAME, Port
from pytest_gpuaccept.runtime.readings import Reading
from pytest_gpuaccept.system.program import Runner, find_program

# Not a counter of the adapter's: 1 while the port is down.
_DOWN = "found down"
_PAUSES = re.compile(r"^\s*([rt]x_prio\d_pause|[rt]x_pfc_ena_frames_pri\d):\s*(\d+)", re.MULTILINE)


class PortCounters:
    def __init__(self, adapters: Adapters, profile: Profile, keep: Keep) -> None:
        self._adapters, self._profile, self._keep = adapters, profile, keep
        self._ports: Sequence[Port] = ()
        self._last: dict[str, dict[str, int]] = {}

    def start(self, ports: Sequence[Port]) -> None:
        self._ports = [port for port in ports if port.in_fabric]
        self._last = {port.name: self._read(port) for port in self._ports}

    def take_growth(self, port: Port) -> Iterator[Reading]:
        """Since the last call. Unknown where the port has no such counter that can still move."""
        before, now = self._last[port.name], self._read(port)
        self._last[port.name] = now
        stuck = self.stuck(port, before)
        grown = {name: max(0, now[name] - before[name]) for name in now.keys() & before.keys() if name not in stuck}
        pauses = [name for name in grown if _PAUSES.match(f"{name}: 0")]
        for kind, names in (COUNTERS | {"pfc": dict.fromkeys(pauses)}).items():
            own = {name: grown[name] for name in names if name in grown}
            if kind == "link_down" and grown[_DOWN] and not any(own.values()):
                own[_DOWN] = 1
            detail = ", ".join(f"{name} +{count}" for name, count in own.items() if count)
            yield Reading(f"rdma_growth.{kind}", port.name, sum(own.values()) if own else None, detail)

    def last_look(self) -> list[Reading]:
        return [reading for port in self._ports for reading in self.take_growth(port) if reading.value]

    def stuck(self, port: Port, counts: dict[str, int] | None = None) -> list[str]:
        """Counters that have reached their largest value, and stay there."""
        counts = counts or self._last[port.name]
        return [
            name for names in COUNTERS.values() for name, most in names.items() if most and counts.get(name) == most
        ]

    def _read(self, port: Port) -> dict[str, int]:
        counts = self._adapters.counters(port) | self._pauses(port)
        self._keep("rdma-counters.txt", f"{port}: {' '.join(f'{name}={count}' for name, count in counts.items())}\n")
        return counts | {_DOWN: int(not self._adapters.is_active(port))}

    def _pauses(self, port: Port) -> dict[str, int]:
        """sysfs has none."""
        tool = self._profile.site.tools.get("ethtool", Tool())
        if port.link_layer != "Ethernet" or not (port.interface and PLAIN_NAME.fullmatch(port.interface)):
            return {}
        if not (path := find_program("ethtool", tool.path, ("/usr/sbin", "/sbin"))):
            return {}
        output = Runner(tool).run([path, *tool.args, "-S", port.interface], self._profile.workload.sensor_deadline)
        self._keep("ethtool.txt", output.transcript())
        return {name: int(count) for name, count in _PAUSES.findall(output.stdout)}
