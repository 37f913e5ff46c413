"""The conjugate gradient's passes, each as one kernel. Needs Triton, and so a C compiler."""

import torch
import triton
import triton.language as tl

from pytest_gpuaccept.groups.scaling.workload import Passes

_POINTS = 512
_PLANES = 16
_STREAMED = 2048


@triton.jit
def _square(plane: tl.tensor, at: tl.tensor, inside: tl.tensor, SIDE: tl.constexpr) -> tl.tensor:
    """The sum over 3 x 3 points of one plane."""
    x, y = at % SIDE, at // SIDE
    total = tl.zeros(at.shape, tl.float64)
    for dy in tl.static_range(-1, 2):
        for dx in tl.static_range(-1, 2):
            there = inside & (x + dx >= 0) & (x + dx < SIDE) & (y + dy >= 0) & (y + dy < SIDE)
            total += tl.load(plane + at + (dy * SIDE + dx), mask=there, other=0.0)
    return total


@triton.jit
def _apply(
    p: tl.tensor, ap: tl.tensor, sums: tl.tensor, SIDE: tl.constexpr, POINTS: tl.constexpr, PLANES: tl.constexpr
) -> None:
    # Marches along z, so that each plane's sums serve three planes of the result.
    at = tl.program_id(0) * POINTS + tl.arange(0, POINTS)
    inside = at < SIDE * SIDE
    first = tl.program_id(1).to(tl.int64) * PLANES * (SIDE * SIDE)
    plane, out = p + first, ap + first
    below, here = _square(plane, at, inside, SIDE), _square(plane + SIDE * SIDE, at, inside, SIDE)
    dot = tl.zeros((POINTS,), tl.float64)
    for _ in range(PLANES):
        plane += SIDE * SIDE
        above = _square(plane + SIDE * SIDE, at, inside, SIDE)
        centre = tl.load(plane + at, mask=inside, other=0.0)
        value = 27 * centre - (below + here + above)
        tl.store(out + at, value, mask=inside)
        dot += centre * value
        below, here, out = here, above, out + SIDE * SIDE
    tl.store(sums + tl.program_id(1) * tl.num_programs(0) + tl.program_id(0), tl.sum(dot, 0))


@triton.jit
def _reduce_residual(
    r: tl.tensor, ap: tl.tensor, alpha: tl.tensor, sums: tl.tensor, COUNT: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < COUNT
    value = tl.load(r + at, mask=inside, other=0.0) - tl.load(alpha) * tl.load(ap + at, mask=inside, other=0.0)
    tl.store(r + at, value, mask=inside)
    tl.store(sums + tl.program_id(0), tl.sum(value * value, 0))


@triton.jit
def _advance(
    x: tl.tensor,
    p: tl.tensor,
    r: tl.tensor,
    alpha: tl.tensor,
    beta: tl.tensor,
    COUNT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < COUNT
    direction = tl.load(p + at, mask=inside)
    tl.store(x + at, tl.load(x + at, mask=inside) + tl.load(alpha) * direction, mask=inside)
    tl.store(p + at, tl.load(r + at, mask=inside) + tl.load(beta) * direction, mask=inside)


class TritonPasses(Passes):
    name = "triton"

    def __init__(self, side: int, where: torch.device) -> None:
        self._side, self._planes = side, _PLANES if side % _PLANES == 0 else 8
        self._tiles = (triton.cdiv(side**2, _POINTS), side // self._planes)
        self._blocks = (triton.cdiv(side**3, _STREAMED),)
        self._tile_sums = torch.empty(self._tiles, dtype=torch.float64, device=where)
        self._block_sums = torch.empty(self._blocks, dtype=torch.float64, device=where)

    def apply(self, p: torch.Tensor, ap: torch.Tensor) -> torch.Tensor:
        _apply[self._tiles](p, ap, self._tile_sums, self._side, _POINTS, self._planes, num_warps=8)
        return self._tile_sums.sum()

    def reduce_residual(self, r: torch.Tensor, ap: torch.Tensor, alpha: torch.Tensor) -> torch.Tensor:
        _reduce_residual[self._blocks](r, ap, alpha, self._block_sums, r.numel(), _STREAMED, num_warps=8)
        return self._block_sums.sum()

    def advance(
        self, x: torch.Tensor, p: torch.Tensor, r: torch.Tensor, alpha: torch.Tensor, beta: torch.Tensor
    ) -> None:
        _advance[self._blocks](x, p[1:-1], r, alpha, beta, x.numel(), _STREAMED, num_warps=8)
