"""Matrix products beside an all-reduce, as in a backward pass."""

from functools import partial

import torch
import torch.distributed as dist

from pytest_gpuaccept.core import MIB, Level, msg
from pytest_gpuaccept.core.settings import Shape
from pytest_gpuaccept.groups.nccl.spec import Collectives, Overlap
from pytest_gpuaccept.groups.nccl.workload import METHOD, Exchange
from pytest_gpuaccept.workloads.device import current, seconds_between
from pytest_gpuaccept.workloads.gemm import Dimensions, format_of
from pytest_gpuaccept.workloads.gemm_checking import Reference
from pytest_gpuaccept.workloads.ranks import Rank
from pytest_gpuaccept.workloads.timing import mark_after, time_calls

_LARGEST = 256 * MIB
# Several waves, so that the multiprocessors which NCCL takes cost their share and not a whole wave.
_SIDE = 4096
_SIDE_ON_A_CPU = 128
_MOST_PRODUCTS = 64
_ROUNDS_PER_ITERATION = 4


def measure(rank: Rank, settings: Collectives, level: Level, dtype: str, shape: Shape | None) -> Overlap:
    form, side = format_of(dtype), _SIDE if current().multiprocessors else _SIDE_ON_A_CPU
    size = Dimensions.of(shape) if shape else Dimensions(side, side, side)
    exchange = Exchange(rank, "all_reduce", min(_LARGEST, settings.bytes[-1]))
    a, b = form.random_operands(size)
    product = form.poisoned_product(size)
    rounds = _ROUNDS_PER_ITERATION * settings.iterations.at(level)

    def one_round(*, at_once: bool) -> None:
        rank.milestone()
        work = dist.all_reduce(exchange.received, async_op=True)
        if not at_once:
            work.wait()
        for _ in range(products):
            torch.mm(a, b, out=product)
        if at_once:
            work.wait()

    def timed(*, at_once: bool) -> float:
        call = partial(one_round, at_once=at_once)
        return seconds_between(mark_after(call, 1), mark_after(call, rounds)) / rounds

    with form.precision():
        exchange.reset()
        # As many products as last one all-reduce.
        (balance,) = rank.min_over_ranks(exchange.time(2) / time_calls(lambda: torch.mm(a, b, out=product)))
        products = min(max(1, round(balance)), _MOST_PRODUCTS)
        in_turn, at_once = timed(at_once=False), timed(at_once=True)
        exchange.reset()
        product.fill_(torch.nan)
        one_round(at_once=True)
        wrong = exchange.check() + Reference(form, a, b).check(product)
    gemm = f"{form.name} {size.detail}"
    return Overlap(
        method=METHOD,
        detail=msg("{size:g} MiB beside {count} of {gemm}", size=exchange.bytes / MIB, count=products, gemm=gemm),
        bytes_reduced=exchange.bytes,
        operations=products * size.operations,
        in_turn=in_turn,
        at_once=at_once,
        wrong=wrong.count,
        wrong_detail=wrong.detail,
    )
