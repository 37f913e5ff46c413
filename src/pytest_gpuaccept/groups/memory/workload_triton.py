"""Check one pattern and write the next in a single pass over memory. Needs Triton, and so a C compiler."""

import torch
import triton
import triton.language as tl

from pytest_gpuaccept.workloads.patterns import MOST_LOGGED, ROW_WORDS, Mismatches, Pattern, Sweeper

_TILE_WORDS = 1024
_WARPS = 8


@triton.jit(do_not_specialize=["first_row", "first_tile", "step"])
def _sweep(
    block: tl.tensor,
    check_rows: tl.tensor,
    check_columns: tl.tensor,
    write_rows: tl.tensor,
    write_columns: tl.tensor,
    log: tl.tensor,
    first_row: tl.tensor,
    first_tile: tl.tensor,
    step: tl.tensor,
    CHECK: tl.constexpr,
    WRITE: tl.constexpr,
    TILE: tl.constexpr,
    ROW: tl.constexpr,
    LOGGED: tl.constexpr,
) -> None:
    tile = (first_tile + step * tl.program_id(0)).to(tl.int64)
    row = tile // (ROW // TILE)
    columns = tile % (ROW // TILE) * TILE + tl.arange(0, TILE)
    words = block + row * ROW + columns
    if CHECK:
        flipped = tl.load(words) ^ tl.load(check_columns + columns) ^ tl.load(check_rows + row)
        bad = (flipped != 0).to(tl.int32)
        count = tl.sum(bad, 0)
        if count > 0:
            slot = tl.atomic_add(log, count.to(tl.int64)) + tl.cumsum(bad, 0) - 1
            kept = (bad != 0) & (slot < LOGGED)
            tl.store(log + 1 + 2 * slot, ((first_row + row) * ROW + columns) * 8, mask=kept)
            tl.store(log + 2 + 2 * slot, flipped, mask=kept)
    if WRITE:
        tl.store(words, tl.load(write_columns + columns) ^ tl.load(write_rows + row))


class TritonSweeper(Sweeper):
    name = "triton"

    def __init__(self, where: torch.device) -> None:
        # The count of bad words, then an offset and the flipped bits for each of the first.
        self._log = torch.zeros(1 + 2 * MOST_LOGGED, dtype=torch.int64, device=where)

    def sweep(
        self, block: torch.Tensor, first_row: int, check: Pattern | None, write: Pattern | None, downward: bool
    ) -> None:
        old, new = check or write, write or check
        assert old is not None
        assert new is not None
        tiles = block.numel() // _TILE_WORDS
        order = (tiles - 1, -1) if downward else (0, 1)
        _sweep[(tiles,)](
            block, old.rows, old.columns, new.rows, new.columns, self._log, first_row, *order,
            check is not None, write is not None, _TILE_WORDS, ROW_WORDS, MOST_LOGGED, num_warps=_WARPS,
        )  # fmt: skip

    def mismatches(self) -> Mismatches:
        count, *entries = self._log.tolist()
        found = Mismatches()
        found.add(count, list(zip(entries[::2], entries[1::2], strict=True))[:count])
        return found
