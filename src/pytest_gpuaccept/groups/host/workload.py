"""STREAM and memory latency on the host, with no compiler. Each thread is pinned, and first touches its own memory."""

import ctypes
import mmap
import os
import statistics
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import perf_counter

import torch

from pytest_gpuaccept.core import msg
from pytest_gpuaccept.groups.host.spec import STREAM_KERNELS, Stream
from pytest_gpuaccept.workers.child import heartbeat

_SCALAR = 3.0
_TOLERANCE = 1e-13
_TIMED_PASSES = 2
# Bytes, as STREAM's OFFSET: on huge pages, aligned arrays would meet in the same cache sets and memory banks.
# A third of 4 KiB keeps all three apart, since a load stalls behind a store whose address has the same low 12 bits.
_STAGGER = 1344
_WORDS_PER_LINE = 8
_HOPS, _WALKS = 100_000, 7


def usable_cpus(cores: Sequence[frozenset[int]]) -> list[int]:
    """One hardware thread of each core that this process may run on."""
    allowed = os.sched_getaffinity(0)
    return [min(core & allowed) for core in cores if core & allowed]


def stream(cpus: Sequence[int], array_bytes: int, rounds: int) -> Stream:
    torch.set_num_threads(1)
    elements, barrier = array_bytes // 8 // len(cpus), threading.Barrier(len(cpus))
    timed: dict[tuple[int, str], list[float]] = {(n, name): [] for n in range(rounds) for name in STREAM_KERNELS}

    def work(cpu: int) -> int:
        os.sched_setaffinity(0, {cpu})
        a, b, c = (_array(elements, torch.float64, n * _STAGGER).fill_(value) for n, value in enumerate((1, 2, 0)))
        kernels: dict[str, Callable[[], object]] = {
            # As a compiler makes of STREAM's loop: the C library's copy writes past the cache.
            "copy": lambda: ctypes.memmove(c.data_ptr(), a.data_ptr(), 8 * elements),
            "scale": lambda: torch.mul(c, _SCALAR, out=b),
            "add": lambda: torch.add(a, b, out=c),
            "triad": lambda: torch.add(b, c, alpha=_SCALAR, out=a),
        }
        for (_, name), seconds in timed.items():
            barrier.wait()
            _time(kernels[name], seconds, len(cpus))
            heartbeat()
        return sum(_count_wrong(array, value) for array, value in zip((a, b, c), _expected(rounds), strict=True))

    def guarded(cpu: int) -> int:
        try:
            return work(cpu)
        except threading.BrokenBarrierError:
            return 0
        except BaseException:
            barrier.abort()
            for seconds in timed.values():
                seconds += [1.0] * len(cpus)
            raise

    with ThreadPoolExecutor(len(cpus)) as pool:
        wrong = sum(pool.map(guarded, cpus))
    passes = {key: sum(1 / seconds for seconds in of_threads) for key, of_threads in timed.items()}
    medians = {name: statistics.median(passes[n, name] for n in range(rounds)) for name in STREAM_KERNELS}
    rates = {name: moved * 8 * elements * medians[name] / 1e9 for name, moved in STREAM_KERNELS.items()}
    detail = msg("{threads} threads, arrays of {size:.0f} MiB", threads=len(cpus), size=elements * len(cpus) / 2**17)
    seconds = {name: [len(cpus) / passes[n, name] for n in range(rounds)] for name in STREAM_KERNELS}
    return Stream(method="torch", detail=detail, rates=rates, seconds=seconds, threads=len(cpus), wrong=wrong)


def latency(cpu: int, size: int) -> float:
    """Nanoseconds: a hop along a random cycle of cache lines, less the interpreter's time on a cached one."""
    with ThreadPoolExecutor(1, initializer=os.sched_setaffinity, initargs=(0, {cpu})) as pinned:

        def seconds_per_hop(size: int) -> float:
            # Taking the pages and shuffling the lines each take about half a second.
            words = pinned.submit(lambda: _array(size // 8, torch.int64).zero_())
            order = torch.randperm(size // 8 // _WORDS_PER_LINE, generator=torch.Generator().manual_seed(14))
            return pinned.submit(_seconds_per_hop, words.result(), order.mul_(_WORDS_PER_LINE)).result()

        return (seconds_per_hop(size) - seconds_per_hop(2**14)) * 1e9


def _time(kernel: Callable[[], object], seconds: list[float], threads: int) -> None:
    """Python's threads start one by one, so each is timed only after a pass, and goes on until all have been.

    To repeat a kernel changes nothing, since none reads what it writes.
    """
    kernel()
    start = perf_counter()
    for _ in range(_TIMED_PASSES):
        kernel()
    seconds.append((perf_counter() - start) / _TIMED_PASSES)
    while len(seconds) < threads:
        kernel()


def _array(elements: int, dtype: torch.dtype, offset: int = 0) -> torch.Tensor:
    """Fresh pages, which the kernel takes from the node of the thread that first writes them."""
    pages = mmap.mmap(-1, offset + 8 * elements, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(pages, dtype=dtype, offset=offset)


def _expected(rounds: int) -> tuple[float, float, float]:
    a = b = c = 1.0
    for _ in range(rounds):
        b = _SCALAR * a
        c = a + b
        a = b + _SCALAR * c
    return a, b, c


def _count_wrong(array: torch.Tensor, value: float) -> int:
    low, high = value * (1 - _TOLERANCE), value * (1 + _TOLERANCE)
    lowest, highest = torch.aminmax(array)
    return 0 if low <= lowest and highest <= high else int((~((array >= low) & (array <= high))).sum())


def _seconds_per_hop(words: torch.Tensor, order: torch.Tensor) -> float:
    words[order] = order.roll(-1)
    chain = memoryview((ctypes.c_int64 * len(words)).from_address(words.data_ptr())).cast("B").cast("q")
    # From the line that was written first, and so has long left the cache.
    at, walks = int(order[0]), []
    for _ in range(_WALKS):
        start = perf_counter()
        for _ in range(_HOPS // 5):
            at = chain[chain[chain[chain[chain[at]]]]]
        walks.append((perf_counter() - start) / _HOPS)
        heartbeat()
    return statistics.median(walks)
