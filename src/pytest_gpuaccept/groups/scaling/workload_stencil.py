"""The three passes of a conjugate gradient on HPCG's 27-point operator, in plain torch.

The operator has 26 on its diagonal and -1 for each neighbour. `p` has one more plane at each end, for the halos.
"""

from typing import Protocol

import torch

Tensor = torch.Tensor


class Passes(Protocol):
    name: str

    def apply(self, p: Tensor, ap: Tensor) -> Tensor:
        """ap = A p. Returns p · ap."""

    def reduce_residual(self, r: Tensor, ap: Tensor, alpha: Tensor) -> Tensor:
        """r -= alpha ap. Returns r · r."""

    def advance(self, x: Tensor, p: Tensor, r: Tensor, alpha: Tensor, beta: Tensor) -> None:
        """x += alpha p, and then p = r + beta p."""


class TorchPasses:
    name = "torch"

    def apply(self, p: Tensor, ap: Tensor) -> Tensor:
        # The sum over a 3 x 3 x 3 box, one axis at a time.
        along_z = (p[:-2] + p[1:-1]).add_(p[2:])
        along_y = _with_neighbours(along_z, 1, out=ap)
        box = _with_neighbours(along_y, 2, out=along_z)
        torch.sub(box, p[1:-1], alpha=27, out=ap).neg_()
        return torch.dot(p[1:-1].flatten(), ap.flatten())

    def reduce_residual(self, r: Tensor, ap: Tensor, alpha: Tensor) -> Tensor:
        r.addcmul_(ap, alpha, value=-1)
        return torch.dot(r.flatten(), r.flatten())

    def advance(self, x: Tensor, p: Tensor, r: Tensor, alpha: Tensor, beta: Tensor) -> None:
        x.addcmul_(p[1:-1], alpha)
        torch.addcmul(r, p[1:-1], beta, out=p[1:-1])


def _with_neighbours(values: Tensor, axis: int, out: Tensor) -> Tensor:
    inner = values.shape[axis] - 1
    torch.add(values.narrow(axis, 0, inner), values.narrow(axis, 1, inner), out=out.narrow(axis, 0, inner))
    out.select(axis, inner).copy_(values.select(axis, inner))
    out.narrow(axis, 1, inner).add_(values.narrow(axis, 0, inner))
    return out
