"""Size the loads on the host's memory, and run them in a worker of their own."""

import threading
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_gpuaccept.runtime.torch_errors import known_problem
from pytest_gpuaccept.system.processors import Allowance, Processors
from pytest_gpuaccept.core.errors import Fault, Problem, Unavailable, missing_evidence
from pytest_gpuaccept.core.names import Level
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.results import Stream
from pytest_gpuaccept.core.units import MIB
from pytest_gpuaccept.workers.wire import Target
from pytest_gpuaccept.workers.worker import SHORTEST_START_UP, Worker, WorkerDied, WorkerHung, WorkerRaised

# STREAM's rule.
_TIMES_THE_CACHES = 4
# The C library writes past the cache only in copies about this large.
_FOR_EACH_THREAD = 128 * MIB
_SMALLEST = 512 * MIB
_SHARE_OF_FREE = 0.6


def array_bytes(caches: int, threads: int, room: int | None) -> int:
    """Of each of three arrays."""
    wanted = max(_TIMES_THE_CACHES * caches, _FOR_EACH_THREAD * threads, _SMALLEST)
    fits = wanted if room is None else int(_SHARE_OF_FREE * room / 3)
    if fits < max(_TIMES_THE_CACHES * caches, 64 * MIB):
        message = (
            f"{(room or 0) // MIB} MiB of free memory is too little to get well past {caches // MIB} MiB of caches"
        )
        raise missing_evidence("unsupported", message, "Give the container more memory.")
    return min(wanted, fits)


class HostMemory:
    def __init__(self, processors: Processors, profile: Profile, level: Level, evidence: Path) -> None:
        self._processors, self._profile, self._level = processors, profile, level
        self._log = evidence / "worker-host.log"
        self._worker: Worker | None = None
        self._streams: dict[frozenset[int], Stream] = {}

    def start_worker(self) -> None:
        """Import torch in the background, while the cards' workers do."""

        def start() -> None:
            # The first check meets the same error, and names it. Closing the worker here would hide that.
            with suppress(WorkerDied, WorkerHung, WorkerRaised):
                self._ask(worker, "usable_cpus", [])

        worker = self._worker = self._new_worker()
        threading.Thread(target=start, daemon=True).start()

    def stream(self, cpus: Set[int], node_bytes: int | None = None) -> Stream:
        if frozenset(cpus) not in self._streams:
            usable, rounds = self._usable(cpus), self._profile.workload.host.rounds.at(self._level)
            self._streams[frozenset(cpus)] = self._call(
                "stream", usable, self._size(cpus, len(usable), node_bytes), rounds
            )
        return self._streams[frozenset(cpus)]

    def stream_again(self, cpus: Set[int], node_bytes: int | None = None) -> Stream:
        """The better of two runs. Other work on the host passes; a missing DIMM does not."""
        first = self._streams.pop(frozenset(cpus))
        second = self.stream(cpus, node_bytes)
        return max(first, second, key=lambda run: (run.wrong, run.rates["triad"]))

    def latency(self, cpus: Set[int], node_bytes: int | None) -> float:
        cpu = self._usable(cpus)[-1]
        return float(self._call("latency", cpu, self._size({cpu}, 1, node_bytes)))

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _usable(self, cpus: Set[int]) -> list[int]:
        if not (usable := self._call("usable_cpus", self._processors.cores(cpus))):
            raise Unavailable("this process may run on none of those CPUs")
        # Spread over the nodes and their caches, where a quota allows only some.
        count = min(len(usable), Allowance().cpus() or len(usable))
        return [usable[number * len(usable) // count] for number in range(count)]

    def _size(self, cpus: Set[int], threads: int, node_bytes: int | None) -> int:
        if size := self._profile.workload.host.array_size:
            return int(size * MIB)
        room = min(filter(None, (Allowance().memory_bytes(), node_bytes)), default=None)
        return array_bytes(self._processors.cache_bytes(cpus), threads, room)

    def _new_worker(self) -> Worker:
        return Worker(self._log, {**self._profile.site.env, "OMP_NUM_THREADS": "1"})

    def _ask(self, worker: Worker, function: str, *args: object) -> Any:
        target, deadline = Target("pytest_gpuaccept.groups.host.workload", function), self._profile.workload.deadline
        return worker.call(target, args, timeout=max(deadline, SHORTEST_START_UP))

    def _call(self, function: str, *args: object) -> Any:
        self._worker = self._worker or self._new_worker()
        try:
            return self._ask(self._worker, function, *args)
        except (WorkerDied, WorkerHung, WorkerRaised) as error:
            self.close()
            remedy = f"Look at evidence/{self._log.name}, and in the kernel log for the OOM killer."
            raise Fault(
                known_problem(str(error)) or Problem("evidence", "crash", f"the host's worker failed ({error})", remedy)
            ) from None
