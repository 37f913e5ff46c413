"""The one device that this worker drives, behind the few operations in which a GPU and the CPU differ."""

import copy
import gc
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import torch

from pytest_gpuaccept.workers import clock

_MOST_CLOCK_DRIFT = 0.5
_NEARLY_ALL = 0.93


class Mark:
    """A point in the device's queue of work. On a GPU, a torch.cuda.Event takes its place."""

    def __init__(self) -> None:
        self.queued, self.at = clock.now(), time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end_event: "Mark") -> float:
        return (end_event.at - self.at) * 1e3


def seconds_between(start: Mark, end: Mark) -> float:
    end.synchronize()
    seconds = start.elapsed_time(end) / 1e3
    # A paused VM's clocks may stand still, while its card's goes on.
    if seconds > (now := clock.now()) - start.queued + _MOST_CLOCK_DRIFT:
        clock.pauses.append((start.queued, now))
    return seconds


def architecture_of(properties: Any) -> str:
    # gfx906 reports the capability of Hopper, so on ROCm only the name is reliable.
    if torch.version.hip:
        return str(getattr(properties, "gcnArchName", "gfx")).partition(":")[0]
    return f"sm{properties.major}{properties.minor}"


def settle_cublas_workspace(where: torch.device) -> None:
    """Left set, the variable is parsed anew for each product, which takes the host longer than fp8 takes the card."""
    if torch.__version__ < "2.10" and not torch.version.hip:
        # These refuse cuBLAS in the deterministic mode, unless it was set at the first product.
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        square = torch.ones(8, 8, device=where)
        torch.mm(square, square)
    os.environ.pop("CUBLAS_WORKSPACE_CONFIG", None)


class WorkerDevice:
    """The CPU, with a budget that stands for device memory."""

    architecture = "cpu"
    collectives = "gloo"
    multiprocessors: int | None = None

    def __init__(self, memory_bytes: int) -> None:
        self.where = torch.device("cpu")
        self._budget = memory_bytes
        torch.set_num_threads(1)

    def mark(self) -> Mark:
        return Mark()

    def free_and_total_memory(self) -> tuple[int, int]:
        return self._budget, self._budget

    def memory_to_fill(self) -> tuple[int, int]:
        """Free and total, for a load that takes nearly all of it."""
        return self.free_and_total_memory()

    def host_words(self, count: int, *, pinned: bool) -> torch.Tensor:
        return torch.empty(count, dtype=torch.int64)

    def own_stream(self) -> AbstractContextManager[object]:
        return nullcontext()

    def synchronize(self) -> None:
        pass

    def fence(self) -> Callable[[], bool]:
        """Returns a test, which does not block, of whether the work queued so far is done."""
        return lambda: True

    def wait_for(self, other: "WorkerDevice") -> None:
        """Work queued here from now on starts after what is queued there."""

    def peer(self, index: int | None) -> "WorkerDevice":
        """Another card, driven from this process."""
        return self

    def make_current(self) -> None:
        """For this thread."""

    def release_memory(self) -> None:
        pass

    def take_peak_memory(self) -> int | None:
        """Since the last call."""
        return None

    def generator(self, seed: int) -> torch.Generator:
        return torch.Generator(self.where).manual_seed(seed)


class CudaDevice(WorkerDevice):
    """An NVIDIA, AMD or Hygon card: torch calls them all cuda."""

    collectives = "nccl"

    def __init__(self, index: int) -> None:
        self.where = torch.device("cuda", index)
        torch.cuda.set_device(index)
        properties = torch.cuda.get_device_properties(index)
        self.multiprocessors = properties.multi_processor_count
        self.architecture = architecture_of(properties)
        # Every card's worker checks results on the CPU at once.
        torch.set_num_threads(min(8, len(os.sched_getaffinity(0))))
        # Runs a kernel, so that a torch with none for this card fails here.
        torch.ones(1, device=self.where).add_(1).item()
        settle_cublas_workspace(self.where)

    def mark(self) -> Mark:
        event: Any = torch.cuda.Event(enable_timing=True)
        event.queued = clock.now()
        event.record()
        return cast(Mark, event)

    def free_and_total_memory(self) -> tuple[int, int]:
        self.release_memory()
        return torch.cuda.mem_get_info(self.where)

    def memory_to_fill(self) -> tuple[int, int]:
        # torch still has the blocks of the last such load. To give them back and take them again costs 0.35 s.
        free, total = torch.cuda.mem_get_info(self.where)
        kept = torch.cuda.memory_reserved(self.where) - torch.cuda.memory_allocated(self.where)
        return (free + kept, total) if kept > _NEARLY_ALL * total else self.free_and_total_memory()

    def release_memory(self) -> None:
        # A load that raised can leave its buffers in a reference cycle, and DDP always does.
        if torch.cuda.memory_allocated(self.where) > 2**28:
            gc.collect()
        torch.cuda.empty_cache()

    def take_peak_memory(self) -> int | None:
        peak = torch.cuda.max_memory_allocated(self.where)
        torch.cuda.reset_peak_memory_stats(self.where)
        return peak

    def host_words(self, count: int, *, pinned: bool) -> torch.Tensor:
        return torch.empty(count, dtype=torch.int64, pin_memory=pinned)

    def own_stream(self) -> AbstractContextManager[object]:
        self.make_current()
        return torch.cuda.stream(torch.cuda.Stream())

    def synchronize(self) -> None:
        torch.cuda.current_stream(self.where).synchronize()

    def fence(self) -> Callable[[], bool]:
        event = torch.cuda.Event()
        event.record()
        return event.query

    def wait_for(self, other: WorkerDevice) -> None:
        torch.cuda.current_stream(self.where).wait_stream(torch.cuda.current_stream(other.where))

    def peer(self, index: int | None) -> WorkerDevice:
        assert index is not None
        other = copy.copy(self)
        other.where = torch.device("cuda", index)
        other.architecture = architecture_of(torch.cuda.get_device_properties(index))
        return other

    def make_current(self) -> None:
        torch.cuda.set_device(self.where)


_current: WorkerDevice | None = None


def use(device: WorkerDevice) -> None:
    global _current
    _current = device


def current() -> WorkerDevice:
    if _current is None:
        raise RuntimeError("no device is open in this process")
    return _current


@contextmanager
def deterministic(*, strictly: bool = True) -> Iterator[None]:
    """Strictly, an operation that cannot repeat itself bit for bit raises."""
    # Not torch.use_deterministic_algorithms, which first takes seconds to import the compiler.
    torch._C._set_deterministic_algorithms(True, warn_only=not strictly)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)
