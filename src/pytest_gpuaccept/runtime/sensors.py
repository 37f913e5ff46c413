"""One card's sensors: its health at the start, its samples, and the growth of its counters."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pytest_gpuaccept.core.device import READINGS, Card, Health, Link, Sample
from pytest_gpuaccept.core.errors import Fault, cannot_write
from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.interconnect import Counter
from pytest_gpuaccept.core.messages import Action, Message, advise, msg
from pytest_gpuaccept.core.names import Level
from pytest_gpuaccept.core.profile import Workload
from pytest_gpuaccept.runtime.monitor import Monitor
from pytest_gpuaccept.runtime.sampler import Sampler
from pytest_gpuaccept.runtime.series import Series
from pytest_gpuaccept.system.kernel_log import Event
from pytest_gpuaccept.system.pci import PciBus

T = TypeVar("T")
_SHUTDOWN_MARGIN = 3
_CHECK_AIRFLOW = advise(Action.INSPECT, "Look at the airflow to this slot.")


def _has_readings(sample: Sample) -> bool:
    return sample.throttle is not None or any(getattr(sample, name) is not None for name in READINGS)


class Sensors:
    def __init__(
        self,
        card: Card,
        settings: Workload,
        monitor: Monitor | None,
        bus: PciBus,
        folder: Path,
        fail: Callable[[Problem], None],
    ) -> None:
        self._card, self._settings, self._monitor, self._bus = card, settings, monitor, bus
        self._folder, self._fail = folder, fail
        self.series = Series(folder)
        self.health: Health | None = None
        self.latest: Sample | None = None
        self._sampler: Sampler | None = None
        self._counters: dict[str, float] = {}
        self._pids: set[int] = set()
        self._last_full_sample: Sample | None = None

    def start(self, level: Level, keep: Callable[[Card, Sample], None]) -> None:
        """Reads the card's health first, while nothing has warmed it."""
        if self._monitor is None:
            return

        def on_sample(sample: Sample) -> None:
            self._store(sample)
            if _has_readings(sample):
                keep(self._card, sample)

        self._monitor.deadline = self._settings.sensor_deadline
        self.health = self._read(lambda monitor: monitor.health())
        self._last_full_sample = self.health.idle if self.health and self._monitor.partial_samples else None
        self.take_growth()
        self._sampler = Sampler(self._monitor, self._settings.sample_period.at(level), on_sample, self._fail)

    def sample_now(self) -> Sample | None:
        return self.latest if self._sampler and self._sampler.sample_now() else None

    def take_pids(self) -> set[int]:
        """Processes seen on the card since the last call."""
        self.sample_now()
        pids, self._pids = self._pids, set()
        return pids

    def pids_now(self) -> set[int]:
        """Those that were seen earlier are forgotten."""
        self._pids = set()
        return self.take_pids()

    def take_growth(self) -> dict[str, float]:
        """Growth since the last call, so that nothing falls between two loads."""
        totals = self._read(lambda monitor: monitor.counters()) or {}
        now = {name: total for name, total in totals.items() if total is not None}
        growth = {name: max(0.0, total - self._counters[name]) for name, total in now.items() if name in self._counters}
        self._counters |= now
        return growth

    def catch_up(self, since: float) -> None:
        self._read(lambda monitor: monitor.catch_up(since))

    def warnings(self) -> list[Message]:
        return self._monitor.warnings() if self._monitor else []

    def take_events(self) -> list[Event] | None:
        """Those that the driver reports itself, outside the kernel log."""
        return self._read(lambda monitor: monitor.new_events())

    def bytes_sent(self) -> dict[str, Counter]:
        return self._read(lambda monitor: monitor.bytes_sent()) or {}

    def links(self) -> list[Link]:
        """The card's own link, then each bridge's up to the root."""
        if not self._card.is_gpu:
            return []
        own, *bridges = self._bus.links(self._card.bus_id) if self._card.bus_id else [Link("", None, None)]
        reported = self._read(lambda monitor: monitor.link()) or own
        return [Link(own.bus_id, reported.generation or own.generation, reported.width or own.width), *bridges]

    def stop(self) -> None:
        if self._sampler:
            self._sampler.stop()

    def close(self) -> None:
        self.stop()
        if self._monitor:
            self._monitor.close()
        self.series.close()

    def _store(self, sample: Sample) -> None:
        try:
            if _has_readings(sample):
                self.series.append(sample)
        except OSError as error:
            raise Fault(cannot_write(self._folder, error)) from None
        self.latest = self._filled_in(sample)
        self._pids |= sample.pids or set()
        for reading in ("temp_edge", "temp_junction"):
            limit, celsius = self._abort_temperature(reading), getattr(sample, reading)
            if limit and celsius and celsius > limit:
                message = msg(
                    "the card reached {celsius:g} °C, past the abort temperature of {limit:g} °C; its load was stopped",
                    celsius=celsius,
                    limit=limit,
                )
                self._fail(Problem("hardware", "heat", message, _CHECK_AIRFLOW))

    def _filled_in(self, sample: Sample) -> Sample:
        """A vendor's tool answers less often than the card is sampled, so its last readings fill the gaps."""
        earlier = self._last_full_sample = sample if sample.took else self._last_full_sample
        if earlier is None or sample.time - earlier.time > self._settings.sensor_deadline:
            return sample
        return sample._replace(**{name: getattr(earlier, name) for name in READINGS if getattr(sample, name) is None})

    def _abort_temperature(self, reading: str) -> float | None:
        shutdown = self.health.shutdown.get(reading) if self.health else None
        limits = (self._settings.abort_temperature, shutdown and shutdown - _SHUTDOWN_MARGIN)
        return min(filter(None, limits), default=None)

    def _read(self, reading: Callable[[Monitor], T]) -> T | None:
        if self._monitor is None:
            return None
        try:
            return reading(self._monitor)
        except Fault as fault:
            self._fail(fault.problem)
            return None
