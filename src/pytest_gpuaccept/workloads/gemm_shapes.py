"""Shapes worth trying on a card."""

from typing import NamedTuple

from pytest_gpuaccept.core.messages import Message, msg
from pytest_gpuaccept.core.settings import Shape

# The output tile that one multiprocessor computes in the fastest library kernels.
_TILE_M, _TILE_N = 128, 256
_DEPTH = 16384


class Dimensions(NamedTuple):
    m: int
    n: int
    k: int
    layout: str = "nt"
    batch: int | None = None

    @classmethod
    def of(cls, shape: Shape) -> "Dimensions":
        return cls(shape.m, shape.n, shape.k, shape.layout)

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.k * (self.batch or 1)

    @property
    def detail(self) -> Message:
        shape = f"{self.m}x{self.n}x{self.k} {self.layout}"
        return msg("{batch} of {shape}", batch=self.batch, shape=shape) if self.batch else Message(shape)


def candidate_shapes(multiprocessors: int | None) -> list[Dimensions]:
    """Likeliest first.

    Whole waves leave no multiprocessor idle. With few waves the tiles stay in step and share their operands
    in the cache, which saves power, and at the power limit that is speed.
    """
    if multiprocessors is None:
        return [Dimensions(256, 256, 256)]
    waves = [_squarest(multiprocessors * count) for count in (1, 2)]
    return [*waves, Dimensions(32 * multiprocessors, 8192, _DEPTH), Dimensions(8192, 8192, 8192)]


def _squarest(tiles: int) -> Dimensions:
    grids = ((rows * _TILE_M, tiles // rows * _TILE_N) for rows in range(1, tiles + 1) if tiles % rows == 0)
    m, n = min(grids, key=sum)
    return Dimensions(m, n, _DEPTH)
