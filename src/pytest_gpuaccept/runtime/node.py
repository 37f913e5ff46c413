"""All the cards under test, and the running of one job on many of them."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from pytest_gpuaccept.system.host import Host
from pytest_gpuaccept.groups.rdma.adapters import Adapters
from pytest_gpuaccept.system.kmsg import KernelLog
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.system.processors import Processors
from pytest_gpuaccept.system.topology import Topology
from pytest_gpuaccept.core.device import Card, Sample
from pytest_gpuaccept.core.errors import Fault
from pytest_gpuaccept.core.names import HOST, Level
from pytest_gpuaccept.core.units import format_span
from pytest_gpuaccept.profiles.matching import Profiles
from pytest_gpuaccept.runtime.events import Events
from pytest_gpuaccept.groups.host.memory_worker import HostMemory
from pytest_gpuaccept.runtime.jobs import Job, Meeting
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.machine import Machine
from pytest_gpuaccept.groups.rdma.port_counters import PortCounters
from pytest_gpuaccept.runtime.device import Station
from pytest_gpuaccept.runtime.worker_pool import Team

IDLE = "idle"
_PROGRESS_SECONDS = 10


class Notebook(Protocol):
    """Where raw readings and results go the moment they arrive."""

    evidence: Path

    def keep_sample(self, phase: str, card: Card, sample: Sample) -> None: ...
    def keep_evidence(self, name: str, text: str) -> None: ...
    def keep_result(self, phase: str, card: Card, result: object) -> None: ...


class Rig:
    def __init__(self, machine: Machine, profiles: Profiles, level: Level, sysroot: Path, notebook: Notebook) -> None:
        bus = PciBus(sysroot)
        self.cards, self.level, self.host, self._notebook = machine.cards, level, Host(sysroot), notebook
        self.events = Events(KernelLog(sysroot), bus, machine.cards)
        self.stations = {
            card.name: Station(card, profiles.of(card.name), machine.monitors.get(card.name), bus, notebook.evidence)
            for card in machine.cards
            if card.selection == "selected"
        }
        self.on_progress: Callable[[str], None] = lambda text: None
        # The latest loads, and any earlier ones that no case has recorded.
        self.loads: list[Load] = []
        self._stopped = False
        self._phase = IDLE
        self._own_pids: set[int] = set()
        for name in machine.monitors.keys() - self.stations.keys():
            machine.monitors[name].close()
        self._on_each(lambda station: station.sensors.start(level, self._keep_sample))
        healths = {name: station.sensors.health for name, station in self.stations.items()}
        self.interconnects = {
            name: health.interconnect for name, health in healths.items() if health and health.interconnect
        }
        self.bus, self.topology = bus, Topology(bus, machine.cards, self.interconnects)
        self.team = Team(list(self.stations.values()), profiles.host)
        self.processors, self.adapters, self.ports = Processors(sysroot), Adapters(bus), machine.ports
        self.host_memory = HostMemory(self.processors, profiles.host, level, notebook.evidence)
        self.port_counters = PortCounters(self.adapters, profiles.host, notebook.keep_evidence)

    def run(self, job: Job, stations: Sequence[Station]) -> list[Load]:
        loads = [Load(station, job.phase) for station in stations]
        self.loads = [*(load for load in self.loads if not load.recorded), *loads]
        self._phase = job.phase
        try:
            self._run_at_once(job, loads)
        finally:
            self._phase = IDLE
        return loads

    def last_look(self) -> list[Load]:
        """What changed on each card after its last load."""
        loads = {name: Load(station) for name, station in self.stations.items()}
        now = time.time()
        self._on_each(lambda station: station.sensors.catch_up(now))
        self._on_each(lambda station: self._take_changes(loads[station.card.name]))
        return list(loads.values())

    def doubts(self) -> dict[str, list[str]]:
        """What was not believed of the sensors, and of which cards."""
        cards: dict[str, list[str]] = {}
        for name, station in self.stations.items():
            for doubt in station.sensors.doubts():
                cards.setdefault(doubt, []).append(name)
        return cards

    def stop(self) -> None:
        self._stopped = True
        self.host_memory.close()
        for station in self.stations.values():
            station.stop()

    def close(self) -> None:
        self.stop()
        self._on_each(Station.close)
        self.team.disband()
        self.events.close()

    def _on_each(self, action: Callable[[Station], None]) -> None:
        with ThreadPoolExecutor(len(self.stations) or 1) as pool:
            list(pool.map(action, self.stations.values()))

    def _keep_sample(self, card: Card, sample: Sample) -> None:
        self._notebook.keep_sample(self._phase, card, sample)

    def _run_at_once(self, job: Job, loads: list[Load]) -> None:
        meeting = Meeting(load.station.card.name for load in loads)
        # Daemons, so that Ctrl-C need not wait for them.
        threads = [threading.Thread(target=self._run_one, args=(job, load, meeting), daemon=True) for load in loads]
        began = time.monotonic()
        for load, thread in zip(loads, threads, strict=True):
            load.company = loads
            thread.start()
        for thread in threads:
            thread.join(_PROGRESS_SECONDS)
            while thread.is_alive():
                self.on_progress(_progress(job.phase, time.monotonic() - began, loads))
                thread.join(_PROGRESS_SECONDS)

    def _run_one(self, job: Job, load: Load, meeting: Meeting) -> None:
        station, began, before = load.station, 0.0, set[int]()
        try:
            self._own_pids |= job.prepare(station)
            began = time.time()
            before, load.ready = station.sensors.pids_now(), True
            load.result = job.perform(load, meeting)
        except Exception as error:
            load.error = error
        meeting.leave(station.card.name)
        if not load.ready or self._stopped:
            return
        during = station.sensors.take_pids()
        pids = (before if job.starts_programs else during) - self._own_pids
        if station.sensors.latest and station.sensors.latest.pids is not None:
            load.other_processes = {pid: self.host.process_name(pid) for pid in sorted(pids)}
        load.span = (began, time.time())
        self._take_changes(load)
        if station.broken:
            load.error = Fault(station.broken)
        self._notebook.keep_result(job.phase, station.card, load.result if load.error is None else repr(load.error))

    def _take_changes(self, load: Load) -> None:
        load.growth = load.station.sensors.take_growth()
        if load.station.card.vendor != "cpu":
            load.events = self.events.take(load.station.card.name, load.station.sensors.take_xids())
            load.xids_only = bool(self.events.closed_because)
            load.host_events = self.events.take(HOST) or []


def _progress(phase: str, seconds: float, loads: list[Load]) -> str:
    samples = [sample for load in loads if (sample := load.station.sensors.latest)]
    parts = [f"{phase}: {seconds:.0f} s"]
    temperature = "temp_edge" if any(sample.temp_edge for sample in samples) else "temp_junction"
    for reading, unit in (("power", "W"), (temperature, "°C"), ("clock", "MHz")):
        if values := [value for sample in samples if (value := getattr(sample, reading)) is not None]:
            parts.append(format_span([round(value) for value in values], unit))
    for load in loads:
        if isinstance(load.error, Fault) or load.wrong:
            parts.append(f"{load.station.card.name} FAILED: {load.error or 'wrong results'}".splitlines()[0])
    return ", ".join(parts)
