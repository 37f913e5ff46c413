"""What the rig can run on some cards, and the plainest such job: one function in each card's worker."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from pytest_gpuaccept.core.device import Link
from pytest_gpuaccept.core.errors import Fault
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.device import Station
from pytest_gpuaccept.workers.wire import Target
from pytest_gpuaccept.workers.worker import Listeners


class Meeting:
    """A barrier that does not wait for a card that has failed."""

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

    def take(self, name: str, meeting: Meeting) -> None:
        with self._changed:
            self._queue.append(name)
        meeting.wait(name)
        with self._changed:
            self._changed.wait_for(lambda: self._queue[0] == name)

    def give_up(self, name: str) -> None:
        with self._changed:
            if name in self._queue:
                self._queue.remove(name)
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._queue)


class Job(Protocol):
    """Each method is called once for each card, in a thread of that card's own."""

    phase: str
    # Then only the processes that were on a card beforehand are foreign.
    starts_programs: bool

    def prepare(self, station: Station) -> set[int]:
        """Returns the ids of any workers that it put on the card."""

    def perform(self, load: Load, meeting: Meeting) -> Any: ...


@dataclass
class CardJob:
    phase: str
    target: Target
    args_for: Callable[[Station], Sequence[Any]]
    timeout: float | None = None
    watch_link: bool = False
    turns: Turns = field(default_factory=Turns)
    starts_programs = False

    def prepare(self, station: Station) -> set[int]:
        return station.open()

    def perform(self, load: Load, meeting: Meeting) -> Any:
        station = load.station

        def on_heartbeat(_: None) -> None:
            if self.watch_link:
                load.links = _best(load.links, station.sensors.links())

        def on_turn(_: None) -> None:
            load.took_turns = True
            self.turns.take(name, meeting)

        name, timeout = station.card.name, self.timeout or station.profile.workload.deadline
        listeners: Listeners = {
            "heartbeat": on_heartbeat,
            "rendezvous": lambda _: meeting.wait(name),
            "turn": on_turn,
            "turn_over": lambda _: self.turns.give_up(name),
        }
        try:
            return station.call(self.phase, self.target, self.args_for(station), timeout, listeners)
        finally:
            self.turns.give_up(name)


def raise_any_error(loads: Iterable[Load]) -> None:
    """A fault that names no part is put down to the card whose load it ended."""
    for load in loads:
        if isinstance(error := load.error, Fault):
            raise Fault(replace(error.problem, subject=error.problem.subject or load.station.card.name))
        if error:
            raise error


def raise_if_absent(loads: Iterable[Load]) -> None:
    """After the meeting, when each card is either ready or known not to be."""
    raise_any_error(load for load in loads if not load.ready)


def _best(earlier: list[Link], now: list[Link]) -> list[Link]:
    """A link rests between transfers, so the best state seen during the load is its state under load."""

    def rank(links: list[Link]) -> tuple[int, int]:
        return sum(link.width or 0 for link in links), sum(link.generation or 0 for link in links)

    return max(now, earlier, key=rank)
