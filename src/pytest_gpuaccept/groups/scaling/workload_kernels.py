"""The conjugate gradient's passes, each as one kernel of ours."""

from pathlib import Path

import torch
from torch import Tensor

from pytest_gpuaccept.workloads import kernels
from pytest_gpuaccept.workloads.compiler import THREADS
from pytest_gpuaccept.workloads.device import current

_SOURCE = Path(__file__).with_name("workload.cu")


class FusedPasses:
    def __init__(self, side: int) -> None:
        self.name, planes, tiles = kernels.compiler_name(), 16 if side % 16 == 0 else 8, -(-(side**2) // (2 * THREADS))
        self._apply, self._reduce_residual, self._advance = (
            kernels.load(_SOURCE, name, {"SIDE": side, "PLANES": planes, "TILES": tiles})
            for name in ("apply", "reduce_residual", "advance")
        )
        self._tile_sums, self._block_sums = (
            torch.empty(blocks, dtype=torch.float64, device=current().where)
            for blocks in (tiles * side // planes, -(-(side**3) // (4 * THREADS)))
        )

    def apply(self, p: Tensor, ap: Tensor) -> Tensor:
        self._apply(len(self._tile_sums), p, ap, self._tile_sums)
        return self._tile_sums.sum()

    def reduce_residual(self, r: Tensor, ap: Tensor, alpha: Tensor) -> Tensor:
        self._reduce_residual(len(self._block_sums), r, ap, alpha, self._block_sums)
        return self._block_sums.sum()

    def advance(self, x: Tensor, p: Tensor, r: Tensor, alpha: Tensor, beta: Tensor) -> None:
        self._advance(len(self._block_sums), x, p[1:-1], r, alpha, beta)
