"""A card's sensors and counters, read in another process so that a hung driver cannot hang pytest."""

from pathlib import Path
from typing import Any, Protocol

from pytest_gpuaccept.core.device import Card, Health, Link, Sample
from pytest_gpuaccept.core.errors import Fault, missing_evidence
from pytest_gpuaccept.core.interconnect import Counter
from pytest_gpuaccept.workers.wire import Target
from pytest_gpuaccept.workers.worker import Worker, WorkerDied, WorkerHung, WorkerRaised

# The first call loads the driver, which takes seconds for each card where persistence mode is off.
_START_UP_FACTOR = 4


class Monitor(Protocol):
    """One card's readings, from whatever source. Each method may raise Fault."""

    deadline: float

    def health(self) -> Health: ...
    def sample(self) -> Sample: ...
    def counters(self) -> dict[str, float | None]: ...
    def link(self) -> Link: ...
    def bytes_sent(self) -> dict[str, Counter]: ...
    def new_xids(self) -> list[int] | None: ...
    def close(self) -> None: ...

    def catch_up(self, since: float) -> None:
        """Wait until `counters` is no older than this time. Never called while a load runs."""

    def doubts(self) -> list[str]:
        """Readings that were not believed, and sources that fell silent."""


class DriverCalls:
    """The functions of one module, run in a worker."""

    def __init__(self, module: str, source: str, remedy: str, log: Path | None) -> None:
        self._module, self._source, self._remedy = module, source, remedy
        self._worker = Worker(log)
        self._stalled: Fault | None = None

    def call(self, function: str, *args: object, deadline: float) -> Any:
        try:
            return self._worker.call(Target(self._module, function), args, timeout=deadline)
        except (WorkerHung, WorkerDied, WorkerRaised) as error:
            # Callers that were queued behind the stalled call find only a dead worker.
            self._stalled = self._stalled or missing_evidence(
                "sampler_stalled", f"the sensors stopped answering ({self._source}: {error})", self._remedy
            )
            raise self._stalled from None

    def close(self) -> None:
        self._worker.close()


class NvmlMonitor:
    def __init__(self, index: int, deadline: float, log: Path | None) -> None:
        self._index, self.deadline = index, deadline
        remedy = "See whether nvidia-smi hangs too, and look for Xids in the kernel log."
        self._calls = DriverCalls("pytest_gpuaccept.vendors.nvidia.nvml", "NVML", remedy, log)

    def count_cards(self) -> int:
        count: int = self._call("count_cards", slack=_START_UP_FACTOR)
        return count

    def card(self) -> Card:
        card: Card = self._call("read_card", self._index, slack=_START_UP_FACTOR)
        return card

    def health(self) -> Health:
        health: Health = self._call("read_health", self._index)
        return health

    def sample(self) -> Sample:
        sample: Sample = self._call("read_sample", self._index)
        return sample

    def counters(self) -> dict[str, float | None]:
        return dict(self._call("read_counters", self._index))

    def link(self) -> Link:
        link: Link = self._call("read_link", self._index)
        return link

    def bytes_sent(self) -> dict[str, Counter]:
        return dict(self._call("read_bytes_sent", self._index))

    def new_xids(self) -> list[int] | None:
        codes: list[int] | None = self._call("read_new_xids", self._index)
        return codes

    def catch_up(self, since: float) -> None:
        pass

    def doubts(self) -> list[str]:
        return []

    def close(self) -> None:
        self._calls.close()

    def _call(self, function: str, *args: int, slack: int = 1) -> Any:
        return self._calls.call(function, *args, deadline=self.deadline * slack)
