"""Our own kernels: compiled at run time by the compiler that torch carries, and launched on torch's stream."""

import ctypes
from collections.abc import Callable, Mapping
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch

from pytest_gpuaccept.core import Fault, Problem, msg
from pytest_gpuaccept.core.load_metrics import WRONG_RESULT
from pytest_gpuaccept.workloads.compiler import THREADS, Compiler, Unbuildable
from pytest_gpuaccept.workloads.device import current

T = TypeVar("T")
# By CUDA's name, HIP's.
_IN_HIP = {
    "cuModuleLoadData": "hipModuleLoadData",
    "cuModuleGetFunction": "hipModuleGetFunction",
    "cuLaunchKernel": "hipModuleLaunchKernel",
    "cuMemcpyDtoDAsync_v2": "hipMemcpyDtoDAsync",
}
# From cuda.h: a function's most dynamic shared memory, and the most that a device lets a block ask for.
_MOST_DYNAMIC_SHARED, _MOST_SHARED_OF_A_BLOCK = 8, 97
# Every compute unit since GCN has at least this, and needs no asking.
_SHARED_ON_AMD = 64 * 1024
_given_up: list[str] = []


def give_up(reason: str) -> None:
    _given_up.append(reason)


def compiler_name() -> str:
    return "hiprtc" if torch.version.hip else "nvrtc"


@cache
def _library() -> ctypes.CDLL:
    """torch's own link to its compiler and to the driver, under this name on every vendor's build."""
    if current().architecture == "cpu":
        raise Unbuildable("the CPU runs no kernels")
    if _given_up:
        raise Unbuildable(_given_up[0])
    try:
        return ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libcaffe2_nvrtc.so"))
    except OSError as error:
        raise Unbuildable(str(error)) from None


def _driver(function: str, *args: object, failure: type[Exception] = RuntimeError) -> None:
    name = _IN_HIP[function] if torch.version.hip else function
    if status := getattr(_library(), name)(*args):
        raise failure(f"{'HIP' if torch.version.hip else 'CUDA'} error: {name} returned {status}")


def _stream() -> c_void_p:
    return c_void_p(torch.cuda.current_stream().cuda_stream)


class Kernel:
    def __init__(self, module: c_void_p, name: str) -> None:
        self._function, self._shared_bytes = c_void_p(), 0
        _driver("cuModuleGetFunction", byref(self._function), module, name.encode(), failure=Unbuildable)

    def take_all_shared_memory(self) -> int:
        """Each block then has a multiprocessor to itself. Returns the bytes."""
        most = c_int(_SHARED_ON_AMD)
        if not torch.version.hip:
            _driver("cuDeviceGetAttribute", byref(most), _MOST_SHARED_OF_A_BLOCK, current().where.index)
            _driver("cuFuncSetAttribute", self._function, _MOST_DYNAMIC_SHARED, most, failure=Unbuildable)
        self._shared_bytes = most.value
        return most.value

    def __call__(self, blocks: int, *args: torch.Tensor | int) -> None:
        values = (c_int64 * len(args))(*(one if isinstance(one, int) else one.data_ptr() for one in args))
        addresses = (c_void_p * len(args))(*(ctypes.addressof(values) + 8 * n for n in range(len(args))))
        grid = (blocks, 1, 1, THREADS, 1, 1)
        _driver("cuLaunchKernel", self._function, *grid, self._shared_bytes, _stream(), addresses, None)


def load(file: Path, name: str, constants: Mapping[str, int] = {}, on: torch.device | None = None) -> Kernel:
    """For the worker's card, or for the one that this thread has made current. Raises Unbuildable."""
    return Kernel(_module(file, on or current().where, tuple(constants.items())), name)


@cache
def _module(file: Path, where: torch.device, constants: tuple[tuple[str, int], ...]) -> c_void_p:
    compiler, module = Compiler(_library(), compiler_name()), c_void_p()
    code = compiler.compile(file, current().peer(where.index).architecture, dict(constants))
    # Makes the card's context current in this thread.
    torch.cuda.current_stream(where).synchronize()
    _driver("cuModuleLoadData", byref(module), code, failure=Unbuildable)
    return module


def copy_bytes(to: torch.Tensor, source: torch.Tensor) -> None:
    """The driver's bare copy, without the events by which torch orders two cards."""
    addresses = (c_void_p(to.data_ptr()), c_void_p(source.data_ptr()))
    _driver("cuMemcpyDtoDAsync_v2", *addresses, c_size_t(source.numel() * source.element_size()), _stream())


def gives_known_answer(what: str, self_test: Callable[[], bool]) -> bool:
    """Bad software fails alike each time, and is then left unused. Only a card fails once and passes next."""
    if self_test():
        return True
    if self_test():
        message = msg("{what} gave a wrong answer once, and the right one when it ran again", what=what)
        raise Fault(Problem("hardware", "wrong", message, WRONG_RESULT))
    print(f"{what} failed its self-test, and is not used")
    return False


def trusted(build: Callable[[], T], self_test: Callable[[T], bool]) -> Callable[[], T] | None:
    """`build`, if what it makes compiles and gives a known answer. The worker's log keeps the reason for None."""
    try:
        name = type(build()).__name__
    except Unbuildable as error:
        print(f"using plain torch: {error}")
        return None
    return build if gives_known_answer(name, lambda: self_test(build())) else None
