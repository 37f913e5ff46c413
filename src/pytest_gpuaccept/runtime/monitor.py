"""A card's sensors and counters, read in another process so that a hung driver cannot hang pytest."""

from pathlib import Path
from typing import Protocol

from pytest_gpuaccept.core import Counter, Fault, Message, Remedy, missing_evidence, msg
from pytest_gpuaccept.core.device import Health, Link, Sample
from pytest_gpuaccept.system.log_events import Event
from pytest_gpuaccept.workers.call import Call, R
from pytest_gpuaccept.workers.worker import WorkerError, spare_or_new_worker


class Monitor(Protocol):
    """One card's readings, from whatever source. A reading that is not known is None. Each method may raise Fault."""

    deadline: float
    # Whether some readings come from a slow source, and so are in only some samples.
    partial_samples: bool = False

    def health(self) -> Health: ...
    def sample(self) -> Sample: ...
    def link(self) -> Link: ...
    def close(self) -> None: ...

    def counters(self) -> dict[str, float | None]:
        """Running totals, keyed by the metric that their growth is."""

    def users(self) -> frozenset[int] | None:
        """The processes that are on the card before any of ours is; None if that is not known."""
        return self.sample().pids

    def bytes_sent(self) -> dict[str, Counter]:
        """By kind of link."""
        return {}

    def new_events(self) -> list[Event] | None:
        """What the driver itself has reported since the last call; None if it reports nothing."""
        return None

    def catch_up(self, since: float) -> None:
        """Wait until `counters` is no older than this time. Never called while a load runs."""
        return

    def release_driver(self) -> None:
        """Hold nothing of it open until the next reading."""
        return

    def warnings(self) -> list[Message]:
        """Readings that were discarded, and sources that stopped answering."""
        return []


class DriverWorker:
    """Makes the calls that can hang in a driver."""

    def __init__(self, source: str, remedy: Remedy, log: Path | None) -> None:
        self._source, self._remedy = source, remedy
        self._worker = spare_or_new_worker(log)
        self._stalled: Fault | None = None

    def call(self, call: Call[R], deadline: float) -> R:
        try:
            return self._worker.call(call, timeout=deadline)
        except WorkerError as error:
            message = msg("the sensors stopped answering ({source}: {error})", source=self._source, error=error.reason)
            # Callers that were queued behind the stalled call find only a dead worker.
            self._stalled = self._stalled or missing_evidence("sampler_stalled", message, self._remedy)
            raise self._stalled from None

    def close(self) -> None:
        self._worker.close()
