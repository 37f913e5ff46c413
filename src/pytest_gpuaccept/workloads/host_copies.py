"""Copies between the host and the card."""

import torch

from pytest_gpuaccept.core import MIB, Message, Rate, join
from pytest_gpuaccept.workers.child import alone, rendezvous
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.patterns import ROW_BYTES, ROW_WORDS, Pattern, compare
from pytest_gpuaccept.workloads.timing import sustain_lanes


class _Transfer:
    def __init__(self, way: str, rows: int, *, pinned: bool) -> None:
        host = current().host_words(rows * ROW_WORDS, pinned=pinned).view(rows, ROW_WORDS)
        card = torch.empty_like(host, device=current().where)
        self.source, self.destination, self._seed = (host, card, 5) if way == "h2d" else (card, host, 6)
        self.pattern(self.source).write_to(self.source)
        self.destination.zero_()

    def pattern(self, on: torch.Tensor) -> Pattern:
        return Pattern.random(len(on), self._seed, on.device)

    def copy(self) -> None:
        self.destination.copy_(self.source, non_blocking=True)


def measure(name: str, mebibytes: float, duration: float, all_cards: bool = False) -> Rate:
    """Each end makes or checks the data itself, so only the copy under test can spoil it."""
    direction, _, pageable = name.partition("_")
    rows = int(mebibytes * MIB) // ROW_BYTES
    ways = ("h2d", "d2h") if direction == "bidirectional" else (direction,)
    transfers = [_Transfer(way, rows, pinned=not pageable) for way in ways]
    current().synchronize()

    lanes = [(current().own_stream, transfer.copy) for transfer in transfers]
    if all_cards:
        # No copy may be timed on a link that another card has already left.
        runs = sustain_lanes(lanes, duration, loaded_until=rendezvous() + 1.5 * duration)
    else:
        with alone():
            runs = sustain_lanes(lanes, duration)
    found = [compare(transfer.destination, transfer.pattern(transfer.destination)) for transfer in transfers]
    return Rate(
        method="pageable" if pageable else "pinned",
        detail=Message(f"{rows * ROW_BYTES // MIB} MiB"),
        rate=sum(rows * ROW_BYTES / run.seconds_per_call for run in runs) / 1e9,
        steady=runs[0].steady,
        timings=runs[0].timings,
        wrong=sum(mismatches.count for mismatches in found),
        wrong_detail=join(mismatches.detail for mismatches in found),
    )
