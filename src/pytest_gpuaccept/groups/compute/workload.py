"""Matrix multiplication: choose the shape and the path, check the answer, then time it."""

from functools import partial
from typing import NamedTuple

from pytest_gpuaccept.core import Dtype, Level
from pytest_gpuaccept.groups.compute.spec import Batched, Gemm, GemmRate
from pytest_gpuaccept.groups.compute.workload_cublaslt import int8_algorithms
from pytest_gpuaccept.workers.child import found_wrong
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.gemm import EMULATED_MM, Dimensions, Format, Multiply, candidate_shapes, format_of
from pytest_gpuaccept.workloads.gemm_checking import Reference, check_exact_answer
from pytest_gpuaccept.workloads.timing import burst, sustain

# A shape whose one product would take longer than this is not worth trying.
_LONGEST_TRIAL = 0.03
_MARGIN = 1.05
_REST = 0.2


class _Plan(NamedTuple):
    size: Dimensions
    method: str
    multiply: Multiply
    seconds_per_operation: float


def measure(gemm: Gemm, level: Level, dtype: Dtype) -> GemmRate:
    sizes = [Dimensions.of(gemm.shape[dtype])] if dtype in gemm.shape else candidate_shapes(current().multiprocessors)
    with (form := format_of(dtype)).precision():
        return _measure(form, sizes, gemm.warmup.at(level), gemm.duration.at(level))


def measure_batched(batched: Batched, level: Level, dtype: Dtype) -> GemmRate:
    size = Dimensions(batched.size, batched.size, batched.size, "nn", batched.batch)
    with (form := format_of(dtype)).precision():
        return _measure(form, [size], batched.duration.at(level) / 2, batched.duration.at(level))


def _measure(form: Format, sizes: list[Dimensions], warmup: float, duration: float) -> GemmRate:
    size, method, multiply, _ = _fastest(form, sizes)
    wrong = check_exact_answer(form, size, multiply)
    a, b = form.random_operands(size)
    reference, product = Reference(form, a, b), form.poisoned_product(size)
    call = partial(multiply, a, b, product)
    burst_seconds = burst(call, rest=min(_REST, warmup), window=0.005, windows=5)
    cold = reference.check(product)
    found_wrong(wrong.count + cold.count, (wrong + cold).detail)
    sustained = sustain(call, warmup, duration)
    # The last product was made by a hot card at its power limit, where marginal silicon fails.
    wrong += cold if cold.count else reference.check(product)
    return GemmRate(
        method=method,
        emulated=method == EMULATED_MM,
        detail=size.detail,
        rate=size.operations / sustained.seconds_per_call / 1e12,
        burst=size.operations / burst_seconds / 1e12,
        multiprocessors=current().multiprocessors,
        steady=sustained.steady,
        timings=sustained.timings,
        wrong=wrong.count,
        wrong_detail=wrong.detail,
    )


def _fastest(form: Format, sizes: list[Dimensions]) -> _Plan:
    plans: list[_Plan] = []
    for size in sizes:
        if not plans or plans[0].seconds_per_operation * size.operations <= _LONGEST_TRIAL:
            plans.append(_fastest_path(form, size))
    if _first_of_the_fastest(plans) is not plans[0]:
        # A busy host can slow one trial of a short product, so the likeliest shape must lose twice.
        plans[0] = min(plans[0], _fastest_path(form, sizes[0]), key=lambda plan: plan.seconds_per_operation)
    return _first_of_the_fastest(plans)


def _first_of_the_fastest(plans: list[_Plan]) -> _Plan:
    """A later shape must win by a margin, so that noise cannot make like cards choose differently."""
    best = min(plan.seconds_per_operation for plan in plans)
    return next(plan for plan in plans if plan.seconds_per_operation <= best * _MARGIN)


def _fastest_path(form: Format, size: Dimensions) -> _Plan:
    operands = (*form.random_operands(size), form.poisoned_product(size))
    paths = [form.plain_multiply(size)]
    if form.name == "int8" and size.layout == "nt" and current().architecture.startswith("sm"):
        paths = [("cublaslt", multiply) for multiply in _working_cublaslt(form, size)] or paths
    # Short, and each after a rest, so that no trial meets the power limit.
    costs = [burst(partial(multiply, *operands), rest=0.01, window=0.001, windows=3) for _, multiply in paths]
    return _Plan(size, *paths[costs.index(min(costs))], min(costs) / size.operations)


def _working_cublaslt(form: Format, size: Dimensions) -> list[Multiply]:
    """Nothing if it cannot be called, or gets a small product wrong; torch's path then decides whose fault that is."""
    small = Dimensions(128, 256, 512)
    try:
        if check_exact_answer(form, small, int8_algorithms(*small[:3])[0]).count:
            return []
        return list(int8_algorithms(*size[:3]))
    except (OSError, AttributeError):
        return []
