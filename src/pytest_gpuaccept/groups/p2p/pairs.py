"""Work between two cards. One worker drives both, since two processes on a card would take turns."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_gpuaccept.core.errors import Fault, NotApplicable, Unavailable
from pytest_gpuaccept.runtime.jobs import Meeting, raise_if_absent
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.rank_faults import problem_of
from pytest_gpuaccept.runtime.device import Station
from pytest_gpuaccept.workers.wire import Target

Pair = tuple[str, str]
# By card, the peers with which its work has hung or crashed.
Mishaps = dict[str, set[str]]
_MOST_MISHAPS = 2


class PairJob:
    """Several pairs at once, no two of which share a card. The first card of each has the result."""

    starts_programs = False

    def __init__(
        self, phase: str, target: Target, args: Sequence[Any], pairs: Sequence[Pair], mishaps: Mishaps
    ) -> None:
        self.phase, self._target, self._args, self._mishaps = phase, target, args, mishaps
        self._pairs = {name: pair for pair in pairs for name in pair}
        self._done = {pair: threading.Event() for pair in pairs}

    def prepare(self, station: Station) -> set[int]:
        pids = station.open()
        station.release_memory()
        return pids

    def perform(self, load: Load, meeting: Meeting) -> Any:
        name = load.station.card.name
        meeting.wait(name)
        pair = self._pairs[name]
        first, second = (next(one for one in load.company if one.station.card.name == card) for card in pair)
        raise_if_absent([first, second])
        if load is second:
            self._done[pair].wait()
            return None
        try:
            return self._drive(load, second.station)
        finally:
            self._done[pair].set()

    def _drive(self, load: Load, peer: Station) -> Any:
        own = load.station

        def on_checkpoint(_: None) -> None:
            load.bytes_sent.append((own if len(load.bytes_sent) < 2 else peer).sensors.bytes_sent())

        args = (*self._args, None if peer.card.vendor == "cpu" else peer.torch_device().index)
        try:
            return own.attempt(self._target, args, own.profile.workload.deadline, {"checkpoint": on_checkpoint})
        except (Fault, NotApplicable, Unavailable):
            raise
        except Exception as error:
            raise self._mishap(own, peer, error) from None

    def _mishap(self, own: Station, peer: Station, error: Exception) -> Fault:
        """Either card may be the cause, so neither is given up until it has failed with a second peer too."""
        problem = problem_of(self.phase, own, error)
        own.retire_worker()
        for one, other in ((own, peer), (peer, own)):
            peers = self._mishaps.setdefault(one.card.name, set())
            peers.add(other.card.name)
            if len(peers) >= _MOST_MISHAPS and problem.cause != "out_of_memory":
                message = f"{self.phase} failed with both {' and '.join(sorted(peers))}; the card was not loaded again"
                one.fail(replace(problem, message=message))
        return Fault(replace(problem, subject=f"{own.card.name}>{peer.card.name}"))
