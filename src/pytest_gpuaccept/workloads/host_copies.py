"""Copies between the host and the card."""

import ctypes
import time
from functools import cache

import torch

from pytest_gpuaccept.core import MIB, Message, join
from pytest_gpuaccept.core.results import HostCopy
from pytest_gpuaccept.workers.child import alone, rendezvous
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.mismatches import ROW_BYTES, ROW_WORDS
from pytest_gpuaccept.workloads.patterns import Pattern, compare
from pytest_gpuaccept.workloads.timing import repeating, seconds_of, sustain_lanes

# Small enough to land in the processor's cache, past its memory, and to slip between other programs' traffic.
_SHORT_COPY_BYTES, _SHORT_COPIES = 8 * MIB, 48
_READ_BYTES = 32 * MIB
# By the bytes read, since a few may sit in a cache.
_best_memory_rates: dict[int, float] = {}


class _Transfer:
    def __init__(self, way: str, rows: int, *, pinned: bool) -> None:
        host = current().host_words(rows * ROW_WORDS, pinned=pinned).view(rows, ROW_WORDS)
        card = torch.empty_like(host, device=current().where)
        self.host = host
        self.source, self.destination, self._seed = (host, card, 5) if way == "h2d" else (card, host, 6)
        self.pattern(self.source).write_to(self.source)
        self.destination.zero_()

    def pattern(self, on: torch.Tensor) -> Pattern:
        return Pattern.random(len(on), self._seed, on.device)

    def copy(self) -> None:
        self.destination.copy_(self.source, non_blocking=True)


def measure(name: str, mebibytes: float, duration: float, all_cards: bool = False) -> HostCopy:
    """Each end makes or checks the data itself, so only the copy under test can spoil it."""
    direction, _, pageable = name.partition("_")
    rows = int(mebibytes * MIB) // ROW_BYTES
    ways = ("h2d", "d2h") if direction == "bidirectional" else (direction,)
    transfers = [_Transfer(way, rows, pinned=not pageable) for way in ways]
    if name == "h2d":
        # What the processor has just written is still in its cache, from which a card reads up to 5% slower. As much
        # again pushes it out, as the second buffer does for both ways at once.
        current().host_words(rows * ROW_WORDS, pinned=True).add_(1)
    current().synchronize()

    lanes = [(current().own_stream, transfer.copy) for transfer in transfers]
    short_copies, memory_share = [], None
    if all_cards:
        runs = sustain_lanes(lanes, duration, meet_other_cards=rendezvous)
    else:
        with alone():
            runs = sustain_lanes(lanes, duration)
            memory_share = _memory_rate_over_its_best(transfers[0].host)
            short_copies = _short_copies(min(_SHORT_COPY_BYTES, rows * ROW_BYTES // 8))
    found = [compare(transfer.destination, transfer.pattern(transfer.destination)) for transfer in transfers]
    return HostCopy(
        method="pageable" if pageable else "pinned",
        detail=Message(f"{rows * ROW_BYTES // MIB} MiB"),
        rate=sum(rows * ROW_BYTES / run.seconds_per_call for run in runs) / 1e9,
        ways=len(ways),
        short_copies=short_copies,
        memory_share=memory_share,
        steady=runs[0].steady,
        timings=runs[0].timings,
        wrong=sum(mismatches.count for mismatches in found),
        wrong_detail=join(mismatches.detail for mismatches in found),
    )


def _short_copies(size: int) -> list[float]:
    """GB/s of each, in the faster direction. A link is as wide and as fast both ways, and a host's memory is not."""
    host, card = _short_buffers(size)

    def rates(to: torch.Tensor, source: torch.Tensor) -> list[float]:
        queue = repeating(lambda: to.copy_(source, non_blocking=True))
        return [size / max(seconds_of(spans), 1e-9) / 1e9 for spans in [queue(1) for _ in range(_SHORT_COPIES)]]

    return max(rates(host, card), rates(card, host), key=max)


@cache
def _short_buffers(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    return current().host_words(size // 8, pinned=True), torch.zeros(
        size // 8, dtype=torch.int64, device=current().where
    )


def _memory_rate_over_its_best(buffer: torch.Tensor) -> float:
    """In percent. The better of two parts of the buffer, since one interruption is no busy memory."""
    size, seconds = min(_READ_BYTES, buffer.numel() * 2), []
    scratch = _scratch(size)
    for part in range(2):
        began = time.perf_counter()
        ctypes.memmove(scratch.data_ptr(), buffer.data_ptr() + part * size, size)
        seconds.append(time.perf_counter() - began)
    rate = size / max(min(seconds), 1e-9)
    best = _best_memory_rates[size] = max(_best_memory_rates.get(size, 0), rate)
    return 100 * rate / best


@cache
def _scratch(size: int) -> torch.Tensor:
    return torch.zeros(size, dtype=torch.uint8)
