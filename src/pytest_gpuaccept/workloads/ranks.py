"""This worker as one rank of a process group, which tells the parent how far it has come."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist

from pytest_gpuaccept.model.faults import missing_evidence
from pytest_gpuaccept.model.ranks import Membership, Progress
from pytest_gpuaccept.workers.child import pulse, resolve
from pytest_gpuaccept.workers.wire import Target
from pytest_gpuaccept.workloads.device import current

_PULSE_SECONDS = 0.2
_BARRIER_POLL = 0.005


class Rank:
    def __init__(self, seat: Membership) -> None:
        self.number, self.size, self.makes = seat.rank, len(seat.makes), seat.makes
        self._seat, self._store = seat, dist.FileStore(str(seat.store), -1)  # type: ignore[attr-defined]
        self._barriers = self._passed = self._steps = 0
        self._fences: deque[Callable[[], bool]] = deque()
        self._counting = threading.Lock()

    def join(self) -> None:
        os.environ.update(self._seat.env)
        # Longer than the parent's deadline, so that the rank at fault is found before the others give up.
        timeout = timedelta(seconds=4 * self._seat.deadline)
        self.step()
        dist.init_process_group(
            current().collectives, store=self._store, rank=self.number, world_size=self.size, timeout=timeout
        )

    def step(self) -> None:
        """Call before whatever waits for the other ranks."""
        self._steps += 1

    def milestone(self) -> None:
        """A step that also counts once the device gets there. The host runs ahead, and so cannot show a hung card."""
        self.step()
        self._fences.append(current().fence())

    def barrier(self) -> None:
        """Through the file, so that a card which only waits stays idle."""
        current().synchronize()
        with self._counting:
            self._fences.clear()
            self._barriers, self._passed, self._steps = self._barriers + 1, 0, 0
        key, arrived = f"barrier {self._barriers}", 1
        while self._store.add(key, arrived) < self.size:
            arrived = 0
            time.sleep(_BARRIER_POLL)

    def agree_on_least(self, *values: float, group: Any = None) -> list[float]:
        """Ranks that decided by their own clocks, or cards, would not make the same calls."""
        self.step()
        shared = torch.tensor(values, dtype=torch.float64, device=current().where)
        dist.all_reduce(shared, dist.ReduceOp.MIN, group)
        return shared.tolist()

    def progress(self) -> Progress:
        with self._counting:
            while self._fences and self._fences[0]():
                self._fences.popleft()
                self._passed += 1
            return self._barriers, self._passed, self._steps


_rank: Rank | None = None


def run_as_rank(seat: Membership, target: Target, args: tuple[Any, ...]) -> Any:
    global _rank
    if not (dist.is_available() and dist.is_backend_available(current().collectives)):
        message = f"torch {torch.__version__} was built without {current().collectives}"
        raise missing_evidence("unsupported", message, "Install a torch build that has it.")
    rank = _rank = _rank or Rank(seat)
    with _pulsing(rank):
        current().release_memory()
        if not dist.is_initialized():
            rank.join()
        rank.barrier()
        result = resolve(target)(rank, *args)
        rank.barrier()
        return result


@cache
def subgroup(ranks: tuple[int, ...]) -> Any:
    """Every rank must ask, member or not."""
    return dist.group.WORLD if len(ranks) == dist.get_world_size() else dist.new_group(list(ranks))


@contextmanager
def _pulsing(rank: Rank) -> Iterator[None]:
    over = threading.Event()

    def beat() -> None:
        current().make_current()
        while not over.wait(_PULSE_SECONDS):
            pulse(rank.progress())

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
