"""Run one job on many cards at once, and note what happened to each card meanwhile."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from pytest_gpuaccept.core.errors import Fault
from pytest_gpuaccept.core.subjects import HOST
from pytest_gpuaccept.core.units import format_span
from pytest_gpuaccept.runtime.device import Device
from pytest_gpuaccept.runtime.evidence import EvidenceLog
from pytest_gpuaccept.runtime.jobs import Barrier, Job
from pytest_gpuaccept.runtime.load import Load, R
from pytest_gpuaccept.runtime.node import IDLE, Node

_PROGRESS_SECONDS = 10


class JobRunner:
    def __init__(self, node: Node, log: EvidenceLog) -> None:
        self.node, self._log = node, log
        self.on_progress: Callable[[str], None] = lambda text: None
        # The latest loads, and any earlier ones that no case has recorded.
        self._loads: list[Load[Any]] = []
        self._own_pids: set[int] = set()

    def run(self, phase: str, job: Job[R], devices: Sequence[Device]) -> list[Load[R]]:
        loads: list[Load[R]] = [Load(device, phase) for device in devices]
        self._loads = [*self.unrecorded(), *loads]
        barrier, began = Barrier(device.name for device in devices), time.monotonic()
        # Daemons, so that Ctrl-C need not wait for them.
        threads = [threading.Thread(target=self._run_one, args=(job, load, barrier), daemon=True) for load in loads]
        self.node.phase = phase
        try:
            for load, thread in zip(loads, threads, strict=True):
                load.concurrent = loads
                thread.start()
            for thread in threads:
                thread.join(_PROGRESS_SECONDS)
                while thread.is_alive():
                    self.on_progress(_progress(phase, time.monotonic() - began, loads))
                    thread.join(_PROGRESS_SECONDS)
        finally:
            self.node.phase = IDLE
        return loads

    def unrecorded(self) -> list[Load[Any]]:
        return [load for load in self._loads if not load.recorded]

    def changes_since_the_last_load(self) -> list[Load[Any]]:
        loads: dict[Device, Load[Any]] = {device: Load(device) for device in self.node.devices.values()}
        now = time.time()
        self.node.on_each_device(lambda device: device.sensors.catch_up(now))
        self.node.on_each_device(lambda device: self._take_changes(loads[device]))
        return list(loads.values())

    def _run_one(self, job: Job[R], load: Load[R], barrier: Barrier) -> None:
        device, began, before = load.device, 0.0, set[int]()
        try:
            self._own_pids |= job.prepare(device)
            began = time.time()
            before, load.ready = device.sensors.pids_now(), True
            load.result = job.perform(load, barrier)
        except Exception as error:
            load.error = error
        barrier.leave(device.name)
        if not load.ready or device.stopped:
            return
        during = device.sensors.take_pids()
        pids = (before if job.starts_programs else during) - self._own_pids
        if device.sensors.latest and device.sensors.latest.pids is not None:
            load.other_processes = {pid: self.node.host.process_name(pid) for pid in sorted(pids)}
        load.span = (began, time.time())
        self._take_changes(load)
        if device.broken:
            load.error = Fault(device.broken)
        self._log.keep_result(load.phase, device.card, load.result if load.error is None else repr(load.error))

    def _take_changes(self, load: Load[R]) -> None:
        device, events = load.device, self.node.events
        load.growth = device.sensors.take_growth()
        if device.card.is_gpu:
            load.events = events.take(device.name, device.sensors.take_events())
            load.driver_events_only = bool(events.closed_because)
            load.host_events = events.take(HOST) or []


def _progress(phase: str, seconds: float, loads: list[Load[R]]) -> str:
    samples = [sample for load in loads if (sample := load.device.sensors.latest)]
    parts = [f"{phase}: {seconds:.0f} s"]
    temperature = "temp_edge" if any(sample.temp_edge for sample in samples) else "temp_junction"
    for reading, unit in (("power", "W"), (temperature, "°C"), ("clock", "MHz")):
        if values := [value for sample in samples if (value := getattr(sample, reading)) is not None]:
            parts.append(format_span([round(value) for value in values], unit))
    for load in loads:
        if isinstance(load.error, Fault) or load.wrong:
            parts.append(f"{load.device.name} FAILED: {load.error or 'wrong results'}".splitlines()[0])
    return ", ".join(parts)
