"""Run patterns over nearly all of the card's memory."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate, chain, pairwise

import torch

from pytest_gpuaccept.core import Level, msg
from pytest_gpuaccept.groups.memory.blocks import take_nearly_all
from pytest_gpuaccept.groups.memory.spec import Memory, MemoryTest
from pytest_gpuaccept.workers.child import found_wrong, heartbeat
from pytest_gpuaccept.workloads import kernels
from pytest_gpuaccept.workloads.device import current, seconds_between
from pytest_gpuaccept.workloads.mismatches import ROW_BYTES, ROW_WORDS, SWEEP_KERNEL, TILE_WORDS, Mismatches
from pytest_gpuaccept.workloads.patterns import FlipLog, Pattern, Sweeper
from pytest_gpuaccept.workloads.timing import pause

_SHARE_FOR_SCRATCH = 0.008
_LOW_BIT_OF_EACH_BYTE = 0x0101010101010101


def measure(settings: Memory, level: Level, name: str) -> MemoryTest:
    device = current()
    fast = _fast_sweeper(device) if settings.path == "auto" else None
    free, total = device.memory_to_fill()
    sweeper = fast() if fast else Sweeper(max(1, int(free * _SHARE_FOR_SCRATCH) // ROW_BYTES), device.where)
    blocks = take_nearly_all(free, _allocate)
    placed = list(zip(blocks, accumulate(map(len, blocks), initial=0), strict=False))
    rows = sum(map(len, blocks))
    retention = name == "retention"
    patterns = _patterns(name, rows, 1 if retention else settings.rounds.at(level))

    seconds_per_byte, moved, spent = [], 0, 0.0
    for number, (old, new) in enumerate(pairwise(chain([None], patterns, [None]))):
        if retention and old:
            pause(settings.retention_pause.at(level))
        downward = number > 0 and number % 2 == 0
        start = device.mark()
        for block, first in reversed(placed) if downward else placed:
            check, write = (pattern and pattern.part(first, len(block)) for pattern in (old, new))
            sweeper.sweep(block, first, check, write, downward)
        seconds = seconds_between(start, device.mark())
        size = rows * ROW_BYTES * (2 if old and new else 1)
        seconds_per_byte.append(seconds / size)
        moved, spent = moved + size, spent + seconds
        heartbeat()
        # The pass has been waited for and timed, so this holds nothing up.
        found = sweeper.mismatches()
        found_wrong(found.count, found.detail)

    return MemoryTest(
        method=sweeper.name,
        detail=msg("{size:.4g} GiB, {passes} passes", size=rows * ROW_BYTES / 2**30, passes=len(seconds_per_byte)),
        rate=moved / spent / 1e9,
        tested_bytes=rows * ROW_BYTES,
        # Each pass as the time to move the tested memory once, so that all passes compare.
        timings=[seconds * rows * ROW_BYTES for seconds in seconds_per_byte],
        share_of_free=100 * rows * ROW_BYTES / free,
        share_of_total=100 * rows * ROW_BYTES / total,
        wrong=found.count,
        wrong_detail=found.detail,
    )


def _patterns(name: str, rows: int, rounds: int) -> Iterator[Pattern]:
    """Each is checked in the pass that writes the next, and passes run up and down in turn."""
    where = current().where
    zeros, columns = torch.zeros(rows, dtype=torch.int64, device=where), torch.arange(ROW_WORDS, device=where)
    for turn in range(rounds):
        if name == "own_address":
            addresses = Pattern(torch.arange(rows, device=where) * ROW_BYTES, columns * 8)
            yield addresses.inverted() if turn % 2 else addresses
        elif name == "moving_inversions":
            for word in (0, 0x5555555555555555):
                plain = Pattern(zeros, torch.full_like(columns, word))
                yield from (plain, plain.inverted(), plain)
        elif name == "walking_bits":
            # Staggered along the row, so that neighbouring words differ too.
            walk = [Pattern(zeros, _LOW_BIT_OF_EACH_BYTE * 2 ** ((columns + step) % 8)) for step in range(8)]
            yield from (*walk, *(pattern.inverted() for pattern in walk))
        else:
            drawn = Pattern.random(rows, seed=turn, where=where)
            yield from (drawn, drawn.inverted())


def _allocate(rows: int) -> torch.Tensor | None:
    try:
        return torch.empty(rows, ROW_WORDS, dtype=torch.int64, device=current().where)
    except torch.cuda.OutOfMemoryError:
        return None


class KernelSweeper(Sweeper):
    """Checks one pattern and writes the next in a single pass."""

    def __init__(self) -> None:
        self._kernel = kernels.load(*SWEEP_KERNEL)
        self.name, self._log = kernels.compiler_name(), FlipLog(current().where)

    def sweep(
        self, block: torch.Tensor, first_row: int, check: Pattern | None, write: Pattern | None, downward: bool
    ) -> None:
        old, new = ((pattern.rows, pattern.columns) if pattern else (0, 0) for pattern in (check, write))
        tiles = block.numel() // TILE_WORDS
        self._kernel(tiles, block, *old, *new, self._log.words, first_row, *((tiles - 1, -1) if downward else (0, 1)))

    def mismatches(self) -> Mismatches:
        return self._log.read()


@cache
def _fast_sweeper(_of_device: object) -> Callable[[], Sweeper] | None:
    return kernels.trusted(KernelSweeper, passes_self_test)


def passes_self_test(sweeper: Sweeper) -> bool:
    """It must write a buffer right, and find a flip planted in it."""
    block = torch.zeros(2, ROW_WORDS, dtype=torch.int64, device=current().where)
    first, second = (Pattern.random(2, seed, current().where) for seed in (1, 2))
    sweeper.sweep(block, 0, None, first, downward=False)
    block[1, 7] ^= 1 << 40
    sweeper.sweep(block, 0, first, second, downward=True)
    sweeper.sweep(block, 0, second, None, downward=False)
    written = torch.equal(block, second.rows[:, None] ^ second.columns)
    return written and sweeper.mismatches() == Mismatches(1, [(ROW_BYTES + 56, 1 << 40)])
