"""Atomic adds by one card on another's memory. torch runs a kernel only where its tensors are, so this one is PTX."""

import ctypes
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_uint, c_void_p
from functools import cache

import torch

from pytest_gpuaccept.core import NotApplicable, Unavailable, msg
from pytest_gpuaccept.groups.p2p.spec import PairAtomics
from pytest_gpuaccept.workloads.device import WorkerDevice, current, seconds_between

_BLOCKS, _THREADS, _ADDS = 8, 128, 512
# CU_POINTER_ATTRIBUTE_DEVICE_POINTER in cuda.h.
_DEVICE_POINTER = 3
# The driver has no compiler for PTX, or may not use it. Any other error is a failure: the pair does have peer access.
_NO_COMPILER = (221, 223)
# Thread n of every block adds to counter n. The driver compiles this itself.
_KERNEL = b"""
.version 6.0
.target sm_60
.address_size 64
.visible .entry add_ones(.param .u64 counters, .param .u32 adds) {
    .reg .pred more;
    .reg .u32 left, lane, seen;
    .reg .u64 counter, offset;
    ld.param.u64 counter, [counters];
    ld.param.u32 left, [adds];
    cvta.to.global.u64 counter, counter;
    mov.u32 lane, %tid.x;
    mul.wide.u32 offset, lane, 4;
    add.u64 counter, counter, offset;
again:
    atom.global.add.u32 seen, [counter], 1;
    sub.u32 left, left, 1;
    setp.ne.u32 more, left, 0;
    @more bra again;
    ret;
}
"""


def measure(peer_index: int | None) -> PairAtomics:
    own, peer = current(), current().peer(peer_index)
    if not own.architecture.startswith("sm"):
        raise NotApplicable(msg("atomics on a peer's memory are tested on NVIDIA cards only"))
    # In another thread, so that this one's current card stays the worker's own.
    with ThreadPoolExecutor(1) as pool:
        rates, wrong = zip(*pool.map(_add, (own, peer, own, peer), (peer, own, own, peer)), strict=True)
    return PairAtomics(method="PTX", on_peer=(rates[0], rates[1]), local=(rates[2], rates[3]), wrong=sum(wrong))


def _add(adder: WorkerDevice, owner: WorkerDevice) -> tuple[float, int]:
    """Millions of adds a second, and the count of wrong sums."""
    counters = torch.empty(_THREADS, dtype=torch.int32, device=owner.where)
    address = c_void_p(counters.data_ptr())
    with adder.own_stream():
        # A copy makes torch turn peer access on.
        counters.copy_(torch.zeros_like(counters, device=adder.where))
        owner.synchronize()
        # Last, so that the driver's current context is this card's.
        adder.synchronize()
        # Fails unless this card can reach the address, which a kernel would find out by a page fault.
        _call("cuPointerGetAttribute", byref(c_void_p()), _DEVICE_POINTER, address)
        _launch(adder, address, 1)
        start = adder.mark()
        _launch(adder, address, _ADDS)
        seconds = seconds_between(start, adder.mark())
    return _BLOCKS * _THREADS * _ADDS / seconds / 1e6, int((counters != _BLOCKS * (1 + _ADDS)).sum())


def _launch(adder: WorkerDevice, address: c_void_p, adds: int) -> None:
    count, stream = c_uint(adds), c_void_p(torch.cuda.current_stream().cuda_stream)
    arguments = (c_void_p * 2)(ctypes.addressof(address), ctypes.addressof(count))
    _call("cuLaunchKernel", _kernel(adder.where), _BLOCKS, 1, 1, _THREADS, 1, 1, 0, stream, arguments, None)


@cache
def _kernel(_of_card: torch.device) -> c_void_p:
    module, function = c_void_p(), c_void_p()
    _call("cuModuleLoadData", byref(module), _KERNEL, refusals=_NO_COMPILER)
    _call("cuModuleGetFunction", byref(function), module, b"add_ones")
    return function


def _call(function: str, *args: object, refusals: Container[int] = ()) -> None:
    status = getattr(ctypes.CDLL("libcuda.so.1"), function)(*args)
    if status in refusals:
        reason = msg("the driver does not allow atomics here ({call} returned {code})", call=function, code=status)
        raise Unavailable(reason)
    if status:
        raise RuntimeError(f"CUDA error: {function} returned {status}")
