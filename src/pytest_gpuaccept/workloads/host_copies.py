"""Copies between the host and the card."""

from dataclasses import dataclass
from typing import Literal

import torch

from pytest_gpuaccept.core.names import Level
from pytest_gpuaccept.core.results import Rate
from pytest_gpuaccept.core.settings import Workload
from pytest_gpuaccept.core.units import MIB
from pytest_gpuaccept.workers.child import alone, rendezvous
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.patterns import ROW_BYTES, ROW_WORDS, Pattern, compare
from pytest_gpuaccept.workloads.timing import sustain_together


@dataclass(frozen=True)
class _Transfer:
    source: torch.Tensor
    destination: torch.Tensor
    seed: int

    def pattern(self, on: torch.Tensor) -> Pattern:
        return Pattern.random(len(on), self.seed, on.device)

    def copy(self) -> None:
        self.destination.copy_(self.source, non_blocking=True)


def measure(settings: Workload, level: Level, name: str, company: Literal["alone", "together"]) -> Rate:
    """Each end makes or checks the data itself, so only the copy under test can spoil it."""
    direction, _, pageable = name.partition("_")
    rows = int(settings.bandwidth.host_size * MIB) // ROW_BYTES
    ways = ("h2d", "d2h") if direction == "bidirectional" else (direction,)
    transfers = [_prepare(way, rows, pinned=not pageable) for way in ways]
    current().synchronize()

    duration = settings.bandwidth.duration.at(level)
    lanes = [(current().own_stream, transfer.copy) for transfer in transfers]
    if company == "alone":
        with alone():
            runs = sustain_together(lanes, duration)
    else:
        # No copy may be timed on a link that another card has already left.
        runs = sustain_together(lanes, duration, loaded_until=rendezvous() + 1.5 * duration)
    found = [compare(transfer.destination, transfer.pattern(transfer.destination)) for transfer in transfers]
    return Rate(
        method="pageable" if pageable else "pinned",
        detail=f"{rows * ROW_BYTES // MIB} MiB",
        rate=sum(rows * ROW_BYTES / run.seconds_a_call for run in runs) / 1e9,
        steady=runs[0].steady,
        timings=runs[0].timings,
        wrong=sum(mismatches.count for mismatches in found),
        wrong_detail=", ".join(filter(None, map(str, found))),
    )


def _prepare(way: str, rows: int, *, pinned: bool) -> _Transfer:
    host = current().host_words(rows * ROW_WORDS, pinned=pinned).view(rows, ROW_WORDS)
    card = torch.empty_like(host, device=current().where)
    transfer = _Transfer(host, card, seed=5) if way == "h2d" else _Transfer(card, host, seed=6)
    transfer.pattern(transfer.source).write_to(transfer.source)
    transfer.destination.zero_()
    return transfer
