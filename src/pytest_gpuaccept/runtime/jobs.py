"""Work that runs on some cards at once, and the simplest such job: one call in each card's worker."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol

from pytest_gpuaccept.core.device import Link
from pytest_gpuaccept.core.errors import Fault
from pytest_gpuaccept.runtime.device import Device
from pytest_gpuaccept.runtime.load import Load, R
from pytest_gpuaccept.workers.call import Call
from pytest_gpuaccept.workers.worker import Listeners


class Barrier:
    """Does not wait for a card that has failed."""

    def __init__(self, names: Iterable[str]) -> None:
        self._awaited = set(names)
        self._changed = threading.Condition()
        self._opened = 0.0

    def leave(self, name: str) -> None:
        with self._changed:
            self._awaited.discard(name)
            if not self._awaited and not self._opened:
                self._opened = time.time()
                self._changed.notify_all()

    def wait(self, name: str) -> float:
        self.leave(name)
        with self._changed:
            return self._changed.wait_for(lambda: self._opened)


class Turns:
    """Once all are ready, each card has the machine to itself; none goes on until the last has had it."""

    def __init__(self) -> None:
        self._queue: list[str] = []
        self._changed = threading.Condition()

    def take(self, name: str, barrier: Barrier) -> None:
        with self._changed:
            self._queue.append(name)
        barrier.wait(name)
        with self._changed:
            self._changed.wait_for(lambda: self._queue[0] == name)

    def release(self, name: str) -> None:
        with self._changed:
            if name in self._queue:
                self._queue.remove(name)
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._queue)


class Job(Protocol[R]):
    """A group may define its own. Each method is called once for each card, in that card's own thread."""

    # Then only the processes that were on a card beforehand are foreign.
    starts_programs: bool

    def prepare(self, device: Device) -> set[int]:
        """Returns the process ids of any workers that it put on the card."""

    def perform(self, load: Load[R], barrier: Barrier) -> R: ...


@dataclass
class CardJob(Generic[R]):
    call_for: Callable[[Device], Call[R]]
    timeout: float | None = None
    watch_link: bool = False
    turns: Turns = field(default_factory=Turns)
    starts_programs = False

    def prepare(self, device: Device) -> set[int]:
        return device.open()

    def perform(self, load: Load[R], barrier: Barrier) -> R:
        device, timeout = load.device, self.timeout or load.device.profile.workload.deadline

        def read_links() -> None:
            load.links = _best(load.links, device.sensors.links())

        def take_turn() -> None:
            load.took_turns = True
            self.turns.take(device.name, barrier)

        listeners = Listeners(
            heartbeat=read_links if self.watch_link else None,
            rendezvous=lambda: barrier.wait(device.name),
            turn=take_turn,
            turn_over=lambda: self.turns.release(device.name),
        )
        try:
            return device.call(load.phase, self.call_for(device), timeout, listeners)
        finally:
            self.turns.release(device.name)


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


def _best(earlier: list[Link], now: list[Link]) -> list[Link]:
    """A link rests between transfers, so the best state seen during the load is its state under load."""

    def rank(links: list[Link]) -> tuple[int, int]:
        return sum(link.width or 0 for link in links), sum(link.generation or 0 for link in links)

    return max(now, earlier, key=rank)
