"""INT8 multiplication through the cuBLASLt that torch loaded.

torch._int_mm offers cuBLASLt no workspace and no choice of algorithm, and so gets a kernel a third slower.
"""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache, partial

import torch

from pytest_gpuaccept.workloads.opening import loaded_library

# From cublasLt.h and library_types.h.
_R_8I, _R_32I, _COMPUTE_32I, _OP_T = 3, 10, 72, 1
_DESC_TRANSA, _PREF_MAX_WORKSPACE_BYTES = 3, 1
_HeuristicResult = c_uint64 * 12

_WORKSPACE_BYTES = 32 * 2**20
_MOST_ALGORITHMS = 6


@cache
def _library() -> ctypes.CDLL:
    if (library := loaded_library("libcublasLt")) is None:
        raise OSError("torch has not loaded libcublasLt")
    return library


def _call(function: str, *args: object) -> None:
    if status := getattr(_library(), f"cublasLt{function}")(*args):
        raise OSError(f"cublasLt{function} returned status {status}")


@cache
def _create(function: str, *args: int) -> c_void_p:
    """Descriptors are few and small, so they live as long as the worker."""
    handle = c_void_p()
    _call(function, byref(handle), *args)
    return handle


@cache
def _layout(element: int, rows: int, columns: int) -> c_void_p:
    handle = c_void_p()
    _call("MatrixLayoutCreate", byref(handle), element, c_uint64(rows), c_uint64(columns), c_int64(rows))
    return handle


def int8_algorithms(m: int, n: int, k: int) -> list[Callable[[torch.Tensor, torch.Tensor, torch.Tensor], None]]:
    """Ways to compute out = a @ b, with a row-major and b transposed. Raises OSError if there is none."""
    handle, operation = _create("Create"), _create("MatmulDescCreate", _COMPUTE_32I, _R_32I)
    preference, size = _create("MatmulPreferenceCreate"), c_size_t(_WORKSPACE_BYTES)
    _call("MatmulDescSetAttribute", operation, _DESC_TRANSA, byref(c_int(_OP_T)), c_size_t(4))
    _call("MatmulPreferenceSetAttribute", preference, _PREF_MAX_WORKSPACE_BYTES, byref(size), c_size_t(8))
    # cuBLASLt is column-major, so it is asked for the transposed product, with b first.
    of_b, of_a, of_out = _layout(_R_8I, k, n), _layout(_R_8I, k, m), _layout(_R_32I, n, m)
    results, found = (_HeuristicResult * _MOST_ALGORITHMS)(), c_int()
    layouts = (of_b, of_a, of_out, of_out)
    _call("MatmulAlgoGetHeuristic", handle, operation, *layouts, preference, _MOST_ALGORITHMS, results, byref(found))
    if not found.value:
        raise OSError("cuBLASLt has no INT8 algorithm for this shape")
    workspace = torch.empty(_WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")
    one, zero = c_int(1), c_int(0)

    def multiply(algorithm: int, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        at_a, at_b, at_out, scratch = (c_void_p(tensor.data_ptr()) for tensor in (a, b, out, workspace))
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        _call(
            "Matmul", handle, operation, byref(one), at_b, of_b, at_a, of_a, byref(zero),
            at_out, of_out, at_out, of_out, byref(results[algorithm]), scratch, size, stream,
        )  # fmt: skip

    return [partial(multiply, algorithm) for algorithm in range(found.value)]
