"""Run one job on many cards at once, and note what happened to each card meanwhile."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pytest_gpuaccept.core import HOST, Fault, format_span
from pytest_gpuaccept.core.device import Link
from pytest_gpuaccept.runtime.device import Device
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.node import IDLE, Node
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.call import Call, R
from pytest_gpuaccept.workers.worker import Listeners


class Barrier:
    """Opens each time that all have come to it. Does not wait for a card that has ended or failed."""

    def __init__(self, names: Iterable[str]) -> None:
        self._at_work = set(names)
        self._waiting: set[str] = set()
        self._changed = threading.Condition()
        self._openings: list[float] = []
        self._unfinished: set[str] = set()
        self._in_use: dict[str, frozenset[str] | None] = {}

    def leave(self, name: str) -> None:
        with self._changed:
            self._at_work.discard(name)
            self._open_if_all_wait()

    def wait(self, name: str) -> float:
        """Gives the time at which it opened."""
        with self._changed:
            earlier = len(self._openings)
            self._waiting.add(name)
            self._open_if_all_wait()
            self._changed.wait_for(lambda: len(self._openings) > earlier)
            return self._openings[earlier]

    def _open_if_all_wait(self) -> None:
        if self._waiting >= self._at_work:
            self._waiting.clear()
            self._openings.append(clock.now())
            self._changed.notify_all()

    def take_turn(self, name: str, parts: frozenset[str] | None) -> None:
        """Once all are ready, each card has those parts of the machine to itself. None is all of it."""

        def is_free() -> bool:
            return all(parts and theirs and parts.isdisjoint(theirs) for theirs in self._in_use.values())

        with self._changed:
            self._unfinished.add(name)
            self.wait(name)
            self._changed.wait_for(is_free)
            self._in_use[name] = parts

    def end_turn(self, name: str) -> None:
        """None goes on until the last has had its turn."""
        with self._changed:
            if name in self._unfinished:
                self._unfinished.remove(name)
                self._in_use.pop(name, None)
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._unfinished)


class Job(Protocol[R]):
    """A group may define its own. Each method is called once for each card, in that card's own thread."""

    # Then only the processes that were on a card beforehand are foreign.
    starts_programs: bool = False

    def prepare(self, device: Device) -> set[int]:
        """Returns the process ids of any workers that it put on the card."""
        return device.open()

    def perform(self, load: Load[R], barrier: Barrier) -> R: ...


@dataclass
class CardJob(Job[R]):
    """One call in each card's worker."""

    call_for: Callable[[Device], Call[R]]
    timeout: float | None = None
    watch_link: bool = False
    # What a card needs to itself in its turn, if not the whole machine.
    parts_for: Callable[[Device], frozenset[str] | None] = lambda device: None

    def perform(self, load: Load[R], barrier: Barrier) -> R:
        device, timeout = load.device, self.timeout or load.device.profile.workload.deadline

        def read_links() -> None:
            # A link rests between transfers, so the best state seen during the load is its state under load.
            load.links = max(device.links(), load.links, key=_lanes_and_speed)

        def take_turn() -> None:
            load.took_turns = True
            barrier.take_turn(device.name, self.parts_for(device))

        listeners = Listeners(
            heartbeat=read_links if self.watch_link else None,
            rendezvous=lambda: barrier.wait(device.name),
            found_wrong=load.found_wrong,
            turn=take_turn,
            turn_over=lambda: barrier.end_turn(device.name),
        )
        try:
            return device.call(load.phase, self.call_for(device), timeout, listeners)
        finally:
            barrier.end_turn(device.name)


class JobRunner:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._running: list[Load[Any]] = []
        # The latest loads, and any earlier ones that no case has recorded.
        self._loads: list[Load[Any]] = []
        self._own_pids: set[int] = set()

    def run(self, phase: str, job: Job[R], devices: Sequence[Device]) -> list[Load[R]]:
        loads: list[Load[R]] = [Load(device, phase) for device in devices]
        self._loads = [*self.unrecorded(), *loads]
        barrier, self._running = Barrier(device.name for device in devices), loads
        # Daemons, so that Ctrl-C need not wait for them.
        threads = [threading.Thread(target=self._run_one, args=(job, load, barrier), daemon=True) for load in loads]
        self._node.phase, host = phase, self._node.watch_host()
        try:
            for load, thread in zip(loads, threads, strict=True):
                load.concurrent = loads
                thread.start()
            for thread in threads:
                thread.join()
        finally:
            self._node.phase, self._running = IDLE, []
        host_load = host.so_far()
        for load in loads:
            load.host_load = host_load
        return loads

    def at_work(self) -> list[str]:
        """The cards whose load has yet to end."""
        return [load.device.name for load in self._running if not (load.span or load.error)]

    def readings(self) -> Iterator[str]:
        """Of the cards at work, for a line of progress. This and `failures` are safe from any thread."""
        samples = [sample for load in self._running if (sample := load.device.sensors.latest)]
        temperature = "temp_edge" if any(sample.temp_edge for sample in samples) else "temp_junction"
        for reading, unit in (("power", "W"), (temperature, "°C"), ("clock", "MHz")):
            if values := [value for sample in samples if (value := getattr(sample, reading)) is not None]:
                yield format_span([round(value) for value in values], unit)

    def failures(self) -> list[str]:
        failed = (load for load in self._running if isinstance(load.error, Fault) or load.wrong)
        return [
            f"{load.device.name} FAILED in {load.phase}: {load.error or 'wrong results'}".splitlines()[0]
            for load in failed
        ]

    def unrecorded(self) -> list[Load[Any]]:
        return [load for load in self._loads if not load.recorded]

    def changes_not_yet_taken(self) -> list[Load[Any]]:
        """As the sensors last saw them. The kernel log, where it is open, has the driver's events too."""
        phase, log_is_closed = self._node.phase, self._node.events.closed_because
        return [
            Load(device, phase, growth=device.sensors.growth, events=device.sensors.events if log_is_closed else None)
            for device in self._node.devices.values()
        ]

    def changes_since_the_last_load(self) -> list[Load[Any]]:
        loads: dict[Device, Load[Any]] = {device: Load(device) for device in self._node.devices.values()}
        now = clock.now()
        self._node.on_each_device(lambda device: device.sensors.read(lambda monitor: monitor.catch_up(now)))
        self._node.on_each_device(lambda device: self._take_changes(loads[device]))
        for device in (device for device in loads if not device.broken):
            loads[device].silent_counters = device.sensors.silent_counters
        return list(loads.values())

    def _run_one(self, job: Job[R], load: Load[R], barrier: Barrier) -> None:
        device, began, before = load.device, 0.0, set[int]()
        try:
            self._own_pids |= job.prepare(device)
            began, device.sensors.tally = clock.now(), load.tally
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
            load.other_processes = {pid: self._node.host.process_name(pid) for pid in sorted(pids)}
        load.span, device.sensors.tally = (began, clock.now()), None
        self._take_changes(load)
        if device.broken:
            load.error = Fault(device.broken)
        self._node.log.keep_result(load.phase, device.card, load.result if load.error is None else repr(load.error))

    def _take_changes(self, load: Load[R]) -> None:
        device, events = load.device, self._node.events
        load.growth, load.growth_seconds = device.sensors.take_growth()
        if device.card.is_gpu:
            load.events = events.take(device.name, device.sensors.take_events())
            load.driver_events_only = bool(events.closed_because)
            load.host_events = events.take(HOST) or []


def raise_any_error(loads: Iterable[Load[R]]) -> None:
    """A fault that names no part is attributed to the card whose load it ended."""
    for load in loads:
        if isinstance(error := load.error, Fault):
            raise Fault(replace(error.problem, subject=error.problem.subject or load.device.card.subject))
        if error:
            raise error


def raise_if_absent(loads: Iterable[Load[R]]) -> None:
    """After the barrier, when each card is either ready or known not to be."""
    raise_any_error(load for load in loads if not load.ready)


def _lanes_and_speed(links: list[Link]) -> tuple[int, int]:
    return sum(link.width or 0 for link in links), sum(link.generation or 0 for link in links)
