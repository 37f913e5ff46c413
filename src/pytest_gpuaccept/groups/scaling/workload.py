"""Weak scaling of an fp64 conjugate gradient. With no preconditioner, its rate is no HPCG score."""

import math
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from pytest_gpuaccept.core import Level, msg
from pytest_gpuaccept.groups.scaling.spec import Scaling, Solves, WeakScaling, rank_groups
from pytest_gpuaccept.groups.scaling.workload_kernels import FusedPasses
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.child import found_wrong
from pytest_gpuaccept.workloads.device import current, seconds_between
from pytest_gpuaccept.workloads.gemm_checking import Wrong
from pytest_gpuaccept.workloads.kernels import trusted
from pytest_gpuaccept.workloads.ranks import Rank, subgroup

_ITERATIONS = 50
# For each point and iteration: 27 multiply-adds in the operator, and 5 in the vectors.
_OPERATIONS = 2 * (27 + 5)
# The vectors that the three passes must read or write: 2, 3 and 5.
_BYTES = 8 * 10
# Rounding alone makes the two residuals differ by about 1e-12.
_TOLERANCE = 1e-8


class Passes:
    """The three passes of a conjugate gradient on HPCG's 27-point operator, in plain torch.

    The operator has 26 on its diagonal and -1 for each neighbour. `p` has one more plane at each end, for the halos.
    """

    name = "torch"

    def apply(self, p: Tensor, ap: Tensor) -> Tensor:
        """ap = A p. Returns p · ap."""
        # The sum over a 3 x 3 x 3 box, one axis at a time.
        along_z = (p[:-2] + p[1:-1]).add_(p[2:])
        along_y = _with_neighbours(along_z, 1, out=ap)
        box = _with_neighbours(along_y, 2, out=along_z)
        torch.sub(box, p[1:-1], alpha=27, out=ap).neg_()
        return torch.dot(p[1:-1].flatten(), ap.flatten())

    def reduce_residual(self, r: Tensor, ap: Tensor, alpha: Tensor) -> Tensor:
        """r -= alpha ap. Returns r · r."""
        r.addcmul_(ap, alpha, value=-1)
        return torch.dot(r.flatten(), r.flatten())

    def advance(self, x: Tensor, p: Tensor, r: Tensor, alpha: Tensor, beta: Tensor) -> None:
        """x += alpha p, and then p = r + beta p."""
        x.addcmul_(p[1:-1], alpha)
        torch.addcmul(r, p[1:-1], beta, out=p[1:-1])


def _with_neighbours(values: Tensor, axis: int, out: Tensor) -> Tensor:
    inner = values.shape[axis] - 1
    torch.add(values.narrow(axis, 0, inner), values.narrow(axis, 1, inner), out=out.narrow(axis, 0, inner))
    out.select(axis, inner).copy_(values.select(axis, inner))
    out.narrow(axis, 1, inner).add_(values.narrow(axis, 0, inner))
    return out


class Solver:
    """One cube of a stack along z. The right-hand side is that of a solution of all ones."""

    def __init__(self, rank: Rank, members: list[int], group: Any, side: int, passes: Passes | FusedPasses) -> None:
        self._rank, self._group, self._passes, self._alone = rank, group, passes, len(members) == 1
        where, place = current().where, members.index(rank.number)
        self._p = torch.zeros(side + 2, side, side, dtype=torch.float64, device=where)
        self._x, self._r, self._ap = (torch.empty_like(self._p[1:-1]) for _ in range(3))
        across, along = (torch.full((side,), 3, dtype=torch.float64, device=where) for _ in range(2))
        across[0] = across[-1] = 2
        self._halos = []
        for neighbour, edge, halo, end in ((place - 1, 1, 0, 0), (place + 1, -2, -1, -1)):
            if 0 <= neighbour < len(members):
                planes = ((dist.isend, self._p[edge]), (dist.irecv, self._p[halo]))
                self._halos += [dist.P2POp(move, plane, members[neighbour], group) for move, plane in planes]
            else:
                along[end] = 2
        self._b = 27 - along[:, None, None] * across[:, None] * across
        self._first = self._sum(self._b.square().sum())

    def solve(self) -> tuple[float, float]:
        """The seconds that it took, and the square of the residual's norm. Nothing in the loop waits for the host."""
        self._x.zero_()
        self._r.copy_(self._b)
        self._p[1:-1] = self._b
        squared, start = self._first, current().mark()
        for _ in range(_ITERATIONS):
            self._exchange_halos()
            alpha = squared / self._sum(self._passes.apply(self._p, self._ap))
            earlier, squared = squared, self._sum(self._passes.reduce_residual(self._r, self._ap, alpha))
            self._passes.advance(self._x, self._p, self._r, alpha, squared / earlier)
        return seconds_between(start, current().mark()), squared.item()

    def check(self) -> tuple[float, Wrong]:
        """The true residual over the first, by plain torch; and the points at which the solver's own differs."""
        # A halo that never arrives would make another operator, and a consistent solution to that.
        unlike = int((self._times(torch.ones_like(self._x)) != self._b).sum())
        true = self._b - self._times(self._x)
        drifted = int((~((true - self._r).abs() <= _TOLERANCE)).sum())
        wrong = Wrong(unlike, msg("the operator is wrong")) + Wrong(drifted, msg("the residual is not the true one"))
        return math.sqrt((self._sum(true.square().sum()) / self._first).item()), wrong

    def _times(self, vector: Tensor) -> Tensor:
        self._p[1:-1] = vector
        self._exchange_halos()
        Passes().apply(self._p, self._ap)
        return self._ap

    def _exchange_halos(self) -> None:
        self._rank.milestone()
        for request in dist.batch_isend_irecv(self._halos) if self._halos else ():
            request.wait()

    def _sum(self, value: Tensor) -> Tensor:
        if not self._alone:
            self._rank.step()
            dist.all_reduce(value, group=self._group)
        return value


def measure(rank: Rank, scaling: Scaling, level: Level) -> WeakScaling:
    passes, by_count, wrong = _fastest_passes(scaling), {}, Wrong()
    for members in rank_groups(rank.makes):
        group = subgroup(tuple(members))
        rank.barrier()
        if rank.number in members:
            solver = Solver(rank, members, group, scaling.side, passes)
            by_count[len(members)], found = _repeat(rank, solver, group, scaling, level)
            wrong += Wrong(found.count, msg("on {count} cards, {detail}", count=len(members), detail=found.detail))
            found_wrong(wrong.count, wrong.detail)
            del solver
        rank.barrier()
    return WeakScaling(
        method=f"built-in, {passes.name}",
        detail=msg("{side}³ points a card", side=scaling.side),
        by_count=by_count,
        wrong=wrong.count,
        wrong_detail=wrong.detail,
    )


def _repeat(rank: Rank, solver: Solver, group: Any, scaling: Scaling, level: Level) -> tuple[Solves, Wrong]:
    _, expected = solver.solve()
    timings, differing, until = list[float](), 0, clock.now() + scaling.duration.at(level)
    while not timings or rank.min_over_ranks(until - clock.now(), group=group)[0] > 0:
        seconds, squared = solver.solve()
        timings.append(seconds)
        differing += not math.isclose(squared, expected, rel_tol=1e-6)
    residual, wrong = solver.check()
    points_per_second = scaling.side**3 * _ITERATIONS * len(timings) / sum(timings) / 1e9
    solves = Solves(points_per_second * _OPERATIONS, points_per_second * _BYTES, residual)
    return solves, wrong + Wrong(differing, msg("the same solve gave another result"))


def _fastest_passes(scaling: Scaling) -> Passes | FusedPasses:
    self_test = partial(_agrees_with_torch, side=scaling.side)
    fast = trusted(partial(FusedPasses, scaling.side), self_test) if scaling.path == "auto" else None
    return fast() if fast else Passes()


def _agrees_with_torch(passes: FusedPasses, side: int) -> bool:
    def outcome(passes: Passes | FusedPasses) -> list[Tensor]:
        where, generator = current().where, current().generator(9)
        p = torch.rand(side + 2, side, side, dtype=torch.float64, device=where, generator=generator)
        x, r, ap, (alpha, beta) = p[2:].clone(), p[:-2].clone(), torch.empty_like(p[2:]), p[0, 0, :2].clone()
        sums = [passes.apply(p, ap), passes.reduce_residual(r, ap, alpha)]
        passes.advance(x, p, r, alpha, beta)
        return [*sums, x, p]

    both = zip(outcome(passes), outcome(Passes()), strict=True)
    return all(torch.allclose(fast, plain, rtol=1e-9, atol=1e-9) for fast, plain in both)
