"""The `host_memory` fixture: size the loads on the host's memory, and run them in a worker of their own."""

import threading
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import pytest

from pytest_gpuaccept.core import MIB, Action, Fault, Unavailable, advise, missing_evidence, msg
from pytest_gpuaccept.core.record import Case
from pytest_gpuaccept.groups.host.spec import HostMemory, Stream
from pytest_gpuaccept.runtime.api import Call, Loads, Node, RemoteModule
from pytest_gpuaccept.runtime.host_load import HostLoad
from pytest_gpuaccept.runtime.torch_errors import known_problem
from pytest_gpuaccept.system.processors import Allowance
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.clock import Span
from pytest_gpuaccept.workers.worker import SHORTEST_START_UP, Worker, WorkerError

if TYPE_CHECKING:
    from pytest_gpuaccept.groups.host import workload
else:
    workload = RemoteModule("pytest_gpuaccept.groups.host.workload")

R = TypeVar("R")

# STREAM's rule.
_TIMES_THE_CACHES = 4
# The C library writes past the cache only in copies about this large.
_BYTES_PER_THREAD = 128 * MIB
_SMALLEST = 512 * MIB
_SHARE_OF_FREE = 0.6
_AFTER_A_CRASH = advise(Action.INSPECT, "Look at evidence/worker-host.log, and in the kernel log for the OOM killer.")


def array_bytes(caches: int, threads: int, room: int | None) -> int:
    """Of each of three arrays."""
    wanted = max(_TIMES_THE_CACHES * caches, _BYTES_PER_THREAD * threads, _SMALLEST)
    fits = wanted if room is None else int(_SHARE_OF_FREE * room / 3)
    if fits < max(_TIMES_THE_CACHES * caches, 64 * MIB):
        sizes = {"free": (room or 0) // MIB, "caches": caches // MIB}
        message = msg("{free} MiB of free memory is too little to get well past {caches} MiB of caches", **sizes)
        raise missing_evidence("unsupported", message, advise(Action.FIX_SETUP, "Give the container more memory."))
    return min(wanted, fits)


class MemoryWorker:
    def __init__(self, node: Node) -> None:
        self._processors, self._level = node.processors, node.level
        self._settings = node.profile.workload.of(HostMemory)
        self._env = {**node.profile.site.env, "OMP_NUM_THREADS": "1"}
        self._timeout = max(node.profile.workload.deadline, SHORTEST_START_UP)
        self._log = node.evidence / "worker-host.log"
        self._worker: Worker | None = None
        self._streams: dict[frozenset[int], tuple[Stream, Span, HostLoad]] = {}
        self._watch_host = node.watch_host
        # Told when each result was measured, and on how busy a host, since a later check may use it again.
        self.on_use: Callable[[Span, HostLoad], None] = lambda span, host_load: None

    def start(self) -> None:
        """Import torch in the background, while the cards' workers do."""

        def start() -> None:
            # The first check meets the same error, and names it. Closing the worker here would hide that.
            with suppress(WorkerError):
                worker.call(Call(workload.usable_cpus, []), timeout=self._timeout)

        worker = self._worker = Worker(self._log, self._env)
        threading.Thread(target=start, daemon=True).start()

    def stream(self, cpus: Set[int], node_bytes: int | None = None) -> Stream:
        if frozenset(cpus) not in self._streams:
            usable, rounds = self._usable(cpus), self._settings.rounds.at(self._level)
            size, began, host = self._size(cpus, len(usable), node_bytes), clock.now(), self._watch_host()
            result = self._call(Call(workload.stream, usable, size, rounds))
            self._streams[frozenset(cpus)] = result, (began, clock.now()), host.so_far()
        result, span, host_load = self._streams[frozenset(cpus)]
        self.on_use(span, host_load)
        return result

    def retry_stream(self, cpus: Set[int], node_bytes: int | None = None) -> Stream:
        """The better of two runs. Other work on the host passes; a missing DIMM does not."""
        first, *_ = self._streams.pop(frozenset(cpus))
        second = self.stream(cpus, node_bytes)
        return max(first, second, key=lambda run: (run.wrong, run.rates["triad"]))

    def latency(self, cpus: Set[int], node_bytes: int | None) -> float:
        cpu, began, host = self._usable(cpus)[-1], clock.now(), self._watch_host()
        nanoseconds = self._call(Call(workload.latency, cpu, self._size({cpu}, 1, node_bytes)))
        self.on_use((began, clock.now()), host.so_far())
        return nanoseconds

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _usable(self, cpus: Set[int]) -> list[int]:
        if not (usable := self._call(Call(workload.usable_cpus, self._processors.cores(cpus)))):
            raise Unavailable(msg("this process may run on none of those CPUs"))
        # Spread over the nodes and their caches, where a quota allows only some.
        count = Allowance().of_cpus(len(usable))
        return [usable[number * len(usable) // count] for number in range(count)]

    def _size(self, cpus: Set[int], threads: int, node_bytes: int | None) -> int:
        if size := self._settings.array_size:
            return int(size * MIB)
        room = min(filter(None, (Allowance().memory_bytes(), node_bytes)), default=None)
        return array_bytes(self._processors.cache_bytes(cpus), threads, room)

    def _call(self, call: Call[R]) -> R:
        self._worker = self._worker or Worker(self._log, self._env)
        try:
            return self._worker.call(call, timeout=self._timeout)
        except WorkerError as error:
            self.close()
            if known := known_problem(str(error)):
                raise Fault(known) from None
            message = msg("the host's worker failed ({error})", error=error.reason)
            raise missing_evidence("crash", message, _AFTER_A_CRASH) from None


_WORKER = pytest.StashKey[MemoryWorker]()


def pytest_gpuaccept_start(config: pytest.Config, node: Node, cases: Sequence[Case]) -> None:
    worker = config.stash[_WORKER] = MemoryWorker(node)
    node.on_stop(worker.close)
    if any(case.group == "host" and case.check != "test_processors" and not case.site for case in cases):
        worker.start()


@pytest.fixture
def host_memory(pytestconfig: pytest.Config, loads: Loads) -> MemoryWorker:
    """Internal to the shipped checks: loads on the host's memory."""

    def on_use(span: Span, host_load: HostLoad) -> None:
        """A check that measures one node after another is as disturbed as the worst of them."""
        loads.rests_on(span)
        if not (loads.host_load and loads.host_load.is_busy):
            loads.host_load = host_load

    worker = pytestconfig.stash[_WORKER]
    worker.on_use = on_use
    return worker
