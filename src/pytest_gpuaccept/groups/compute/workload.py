"""Matrix multiplication: choose the shape and the path, then time it, and check every product."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pytest_gpuaccept.core import Action, Dtype, Level, advise, missing_evidence, msg
from pytest_gpuaccept.groups.compute.spec import ONE_LAYOUT, Batched, Gemm, GemmRate
from pytest_gpuaccept.groups.compute.workload_cublaslt import int8_algorithms
from pytest_gpuaccept.workers.child import found_wrong
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.driver import gives_known_answer
from pytest_gpuaccept.workloads.gemm import EMULATED_MM, Dimensions, Format, Multiply, candidate_shapes, format_of
from pytest_gpuaccept.workloads.gemm_checking import Operands, Wrong, check_exact_answer, fp4_gives_known_answer
from pytest_gpuaccept.workloads.products import RepeatedProduct, Ring
from pytest_gpuaccept.workloads.timing import Queue, Spans, burst, sustain

# A shape whose one product would take longer than this is not worth trying.
_LONGEST_TRIAL = 0.03
_MARGIN = 1.05
_REST = 0.1
# So short a product loses 2 to 5% to the start and end of its kernel. The usual depth is still tried, and checked
# against the tighter bound on rounding that it allows.
_DEEPER = {"fp16": 4, "bf16": 4, "fp8": 4, "int8": 4}


class _Plan(NamedTuple):
    size: Dimensions
    method: str
    multiply: Multiply
    seconds_per_operation: float


def shapes_to_try(dtype: Dtype) -> list[Dimensions]:
    """Likeliest first."""
    sizes = candidate_shapes(current().multiprocessors)
    if dtype in _DEEPER and current().multiprocessors:
        sizes.insert(0, sizes[0]._replace(k=_DEEPER[dtype] * sizes[0].k))
    return sizes


def measure(gemm: Gemm, level: Level, dtype: Dtype) -> GemmRate:
    sizes = shapes_to_try(dtype)
    if shape := gemm.shape.get(dtype):
        layouts = dict.fromkeys([shape.layout, *(gemm.other_layouts if dtype not in ONE_LAYOUT else ())])
        sizes = [Dimensions.of(shape)._replace(layout=layout) for layout in layouts]
    with (form := format_of(dtype)).precision():
        if dtype == "fp4" and not fp4_gives_known_answer(form, form.plain_multiply):
            message = msg("fp4 gets even a small product wrong, each time, so the library may be at fault")
            raise missing_evidence("library", message, advise(Action.FIX_SETUP, "Try another version of torch."))
        return _measure(form, sizes, gemm.warmup.at(level), gemm.duration.at(level))


def measure_batched(batched: Batched, level: Level, dtype: Dtype) -> GemmRate:
    size = Dimensions(batched.size, batched.size, batched.size, "nn", batched.batch)
    with (form := format_of(dtype)).precision():
        return _measure(form, [size], batched.duration.at(level) / 2, batched.duration.at(level))


def _measure(form: Format, sizes: list[Dimensions], warmup: float, duration: float) -> GemmRate:
    bench = _Bench(form, Ring.for_products_of(max(map(form.product_bytes, sizes))))
    size, method, multiply, _ = bench.fastest(sizes)
    bench.count(check_exact_answer(form, size, multiply))
    with bench.checked(Operands(form, size), multiply) as queue:
        # A batch has no metric for its burst.
        burst_seconds = None if size.batch else burst(queue, rest=min(_REST, warmup), window=0.005, windows=5)
        sustained = sustain(queue, warmup, duration)
    return GemmRate(
        method=method,
        emulated=method == EMULATED_MM,
        detail=size.detail,
        rate=size.operations / sustained.seconds_per_call / 1e12,
        burst=burst_seconds and size.operations / burst_seconds / 1e12,
        multiprocessors=current().multiprocessors,
        products=bench.products,
        checked_by=bench.checked_by,
        steady=sustained.steady,
        timings=sustained.timings,
        wrong=bench.wrong.count,
        wrong_detail=bench.wrong.detail,
    )


class _Bench:
    """Every product in one format is made here, so that none goes unchecked."""

    def __init__(self, form: Format, ring: Ring) -> None:
        self._form, self._ring = form, ring
        self.wrong, self.products, self.checked_by = Wrong(), 0, ""

    def count(self, wrong: Wrong) -> None:
        self.wrong += wrong
        found_wrong(self.wrong.count, self.wrong.detail)

    @contextmanager
    def checked(self, operands: Operands, multiply: Multiply) -> Iterator[Queue]:
        product = RepeatedProduct(operands, multiply)
        self.count(product.wrong_in_the_first())

        def queue(count: int) -> Spans:
            # Told at once, since the load may never end.
            if product.saw_any_differ and not self.wrong.count and not told:
                told.append(product.wrong_in_the_rest())
                found_wrong(told[0].count, told[0].detail)
            return product.queue(self._ring, count)

        told: list[Wrong] = []
        yield queue
        self.count(product.wrong_in_the_rest())
        self.products, self.checked_by = self.products + product.made, product.checked_by

    def fastest(self, sizes: list[Dimensions]) -> _Plan:
        plans: list[_Plan] = []
        for size in sizes:
            if size[:3] == sizes[0][:3] or plans[0].seconds_per_operation * size.operations <= _LONGEST_TRIAL:
                plans.append(self._fastest_path(size, is_the_only=len(sizes) == 1))
        if _first_of_the_fastest(plans) is not plans[0]:
            # A busy host can slow one trial of a short product, so the likeliest shape must lose twice.
            plans[0] = min(plans[0], self._fastest_path(sizes[0]), key=lambda plan: plan.seconds_per_operation)
        return _first_of_the_fastest(plans)

    def _fastest_path(self, size: Dimensions, *, is_the_only: bool = False) -> _Plan:
        form, costs = self._form, []
        paths = [form.plain_multiply(size)]
        if form.name == "int8" and size.layout == "nt" and current().architecture.startswith("sm"):
            paths = [("cublaslt", multiply) for multiply in _working_cublaslt(form, size)] or paths
        if is_the_only and len(paths) == 1:
            return _Plan(size, *paths[0], 0)
        operands = Operands(form, size, tiled=True)
        for _, multiply in paths:
            with self.checked(operands, multiply) as queue:
                # Short, and each after a rest, so that no trial meets the power limit.
                costs.append(burst(queue, rest=0.01, window=0.001, windows=3))
        return _Plan(size, *paths[costs.index(min(costs))], min(costs) / size.operations)


def _first_of_the_fastest(plans: list[_Plan]) -> _Plan:
    """A later shape must win by a margin, so that noise cannot make like cards choose differently."""
    best = min(plan.seconds_per_operation for plan in plans)
    return next(plan for plan in plans if plan.seconds_per_operation <= best * _MARGIN)


def _working_cublaslt(form: Format, size: Dimensions) -> list[Multiply]:
    """Nothing if it cannot be called, or always gets a small product wrong."""
    small = Dimensions(128, 256, 512)
    try:
        multiply = int8_algorithms(*small[:3])[0]
        works = gives_known_answer("cuBLASLt", lambda: not check_exact_answer(form, small, multiply).count)
        return list(int8_algorithms(*size[:3])) if works else []
    except (OSError, AttributeError):
        return []
