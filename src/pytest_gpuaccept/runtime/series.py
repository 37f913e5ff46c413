"""One card's samples, kept on disk so that memory stays flat however long the run."""

import math
import os
import struct
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_gpuaccept.core.device import READINGS, Sample
from pytest_gpuaccept.core.load_metrics import THROTTLE_REASONS

_ROW = struct.Struct(f"d{len(READINGS)}dqd")
_ROWS_PER_READ = 4096
_REASON_SETS = [
    frozenset(reason for bit, reason in enumerate(THROTTLE_REASONS) if mask >> bit & 1)
    for mask in range(2 ** len(THROTTLE_REASONS))
]


class Series:
    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._count = 0

    def append(self, sample: Sample) -> None:
        values = (math.nan if (value := getattr(sample, name)) is None else value for name in READINGS)
        mask = -1 if sample.throttle is None else _REASON_SETS.index(sample.throttle.intersection(THROTTLE_REASONS))
        os.pwrite(self._file.fileno(), _ROW.pack(sample.time, *values, mask, sample.took), self._count * _ROW.size)
        self._count += 1

    def between(self, start: float, end: float) -> Iterator[Sample]:
        """Only readings that were wholly made in the span."""
        count = self._count
        first = bisect_left(range(count), start, key=lambda row: _ROW.unpack(self._read(row, 1))[0])
        for row in range(first, count, _ROWS_PER_READ):
            for time, *values, mask, took in _ROW.iter_unpack(self._read(row, min(_ROWS_PER_READ, count - row))):
                if time > end:
                    return
                if time - took >= start:
                    readings = [None if math.isnan(value) else value for value in values]
                    yield Sample._make((time, *readings, None if mask < 0 else _REASON_SETS[mask], None, took))

    def close(self) -> None:
        self._file.close()

    def _read(self, row: int, count: int) -> bytes:
        return os.pread(self._file.fileno(), count * _ROW.size, row * _ROW.size)


@dataclass
class Statistics:
    """A running mean and spread (Welford's), with the extremes."""

    count: int = 0
    mean: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf
    _squares: float = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        step = value - self.mean
        self.mean += step / self.count
        self._squares += step * (value - self.mean)
        self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)

    @property
    def deviation(self) -> float:
        return math.sqrt(self._squares / self.count)


@dataclass
class Summary:
    """A reading that the card never gave is absent from `readings`, and so are unknown `throttle` shares."""

    readings: dict[str, Statistics] = field(default_factory=dict)
    throttle: dict[str, float] = field(default_factory=dict)

    @property
    def temperature(self) -> str:
        """The reading that stands for the card's temperature. An MI300X has no edge sensor."""
        return "temp_edge" if "temp_edge" in self.readings else "temp_junction"

    def mean(self, reading: str) -> float | None:
        return self.readings[reading].mean if reading in self.readings else None

    def highest(self, reading: str) -> float | None:
        return self.readings[reading].highest if reading in self.readings else None

    def lowest(self, reading: str) -> float | None:
        return self.readings[reading].lowest if reading in self.readings else None


class Tally:
    """A summary that grows sample by sample. One thread may add while another reads."""

    def __init__(self) -> None:
        self._readings = {name: Statistics() for name in READINGS}
        self._held = dict.fromkeys(THROTTLE_REASONS, 0)
        self._pairs = 0
        self._before: frozenset[str] | None = None

    def add(self, sample: Sample) -> None:
        for name, statistics in self._readings.items():
            if (value := getattr(sample, name)) is not None:
                statistics.add(value)
        # hw_slowdown flickers during a clock change, so a reason counts once two consecutive samples show it.
        if sample.throttle is not None and self._before is not None:
            self._pairs += 1
            for reason in sample.throttle & self._before & self._held.keys():
                self._held[reason] += 1
        self._before = sample.throttle

    def summary(self) -> Summary:
        shares = {reason: 100 * count / self._pairs for reason, count in self._held.items()} if self._pairs else {}
        return Summary({name: found for name, found in self._readings.items() if found.highest > -math.inf}, shares)


def summarise(samples: Iterable[Sample]) -> Summary:
    tally = Tally()
    for sample in samples:
        tally.add(sample)
    return tally.summary()
