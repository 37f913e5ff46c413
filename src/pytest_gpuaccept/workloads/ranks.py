"""This worker as one rank of a process group, which reports its progress to the parent."""

import math
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from pytest_gpuaccept.core import Action, advise, missing_evidence, msg
from pytest_gpuaccept.workers.child import pulse
from pytest_gpuaccept.workers.membership import Membership, Progress
from pytest_gpuaccept.workloads.device import current

R = TypeVar("R")

_PULSE_SECONDS = 0.2
_BARRIER_POLL = 0.005


class Rank:
    def __init__(self, membership: Membership) -> None:
        self.number, self.size = membership.rank, len(membership.makes)
        if hosts := membership.among_hosts:
            self.number, self.size = hosts.first_rank + membership.rank, hosts.size
        self.makes, self._membership, self._store = membership.makes, membership, _open_store(membership, self.number)
        self._barriers = self._passed = self._steps = 0
        self._fences: deque[Callable[[], bool]] = deque()
        self._counting = threading.Lock()

    def join(self) -> None:
        os.environ.update(self._membership.env)
        # Longer than the parent's deadline, so that the rank at fault is found before the others give up.
        timeout = timedelta(seconds=4 * self._membership.deadline)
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
        """Through the store, so that a card which only waits stays idle."""
        current().synchronize()
        with self._counting:
            self._fences.clear()
            self._barriers, self._passed, self._steps = self._barriers + 1, 0, 0
        key, arrived = f"barrier {self._barriers}", 1
        while self._store.add(key, arrived) < self.size:
            arrived = 0
            time.sleep(_BARRIER_POLL * math.ceil(self.size / 16))

    def leave(self) -> None:
        """After the last barrier. Among hosts the store ends with the first rank, so that one goes last."""
        key, left = f"left {self._barriers}", 1
        while self._membership.among_hosts and self._store.add(key, left) < self.size and self.number == 0:
            left = 0
            time.sleep(_BARRIER_POLL)

    def min_over_ranks(self, *values: float, group: Any = None) -> list[float]:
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


def _open_store(membership: Membership, number: int) -> Any:
    stores: Any = dist
    if not (hosts := membership.among_hosts):
        return stores.FileStore(str(membership.store), -1)
    # A socket of our own, since the store would listen on every address.
    address, is_master = (hosts.address, hosts.port), number == 0
    own = {"master_listen_fd": socket.create_server(address, backlog=4096).detach()} if is_master else {}
    timeout = timedelta(seconds=4 * membership.deadline)
    return stores.TCPStore(*address, is_master=is_master, timeout=timeout, wait_for_workers=False, **own)


_rank: Rank | None = None


def run_as_rank(membership: Membership, function: Callable[..., R], args: tuple[Any, ...]) -> R:
    global _rank
    library = current().collectives
    if not (dist.is_available() and dist.is_backend_available(library)):
        message = msg("torch {version} was built without {library}", version=torch.__version__, library=library)
        raise missing_evidence("unsupported", message, advise(Action.FIX_SETUP, "Install a torch build that has it."))
    rank = _rank = _rank or Rank(membership)
    with _pulsing(rank):
        current().release_memory()
        if not dist.is_initialized():
            rank.join()
        rank.barrier()
        result = function(rank, *args)
        rank.barrier()
        rank.leave()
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
