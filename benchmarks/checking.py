"""What checking every product does to the rate: the product's own loop, with the checks and without."""

import statistics
from functools import partial

from pytest_gpuaccept.core import DTYPES
from pytest_gpuaccept.groups.compute.workload import shapes_to_try
from pytest_gpuaccept.groups.compute.workload_cublaslt import int8_algorithms
from pytest_gpuaccept.workloads import device
from pytest_gpuaccept.workloads.gemm import format_of
from pytest_gpuaccept.workloads.gemm_checking import Operands
from pytest_gpuaccept.workloads.products import RepeatedProduct, Ring
from pytest_gpuaccept.workloads.timing import repeating, sustain


def checked_and_unchecked() -> dict[str, tuple[float, float]]:
    """TFLOPS by dtype, in the order without, with, with, without."""
    device.use(device.CudaDevice(0))
    rates = {}
    for dtype in (one for one in DTYPES if one != "fp4"):
        size = shapes_to_try(dtype)[0]
        with (form := format_of(dtype)).precision():
            multiply = int8_algorithms(*size[:3])[0] if dtype == "int8" else form.unprobed_multiply(size)[1]
            operands, ring = Operands(form, size), Ring.for_products_of(form.product_bytes(size))
            checked = partial(RepeatedProduct(operands, multiply).queue, ring)
            unchecked = repeating(partial(multiply, operands.a, operands.b, form.poisoned_product(size)))
            turns = ((unchecked, 1), (checked, 0.3), (checked, 0.3), (unchecked, 0.3))
            tflops = [size.operations / sustain(queue, warmup, 1).seconds_per_call / 1e12 for queue, warmup in turns]
        rates[dtype] = statistics.fmean(tflops[1:3]), statistics.fmean(tflops[::3])
    return rates
