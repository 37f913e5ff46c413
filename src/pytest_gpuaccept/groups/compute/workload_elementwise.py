"""Integer elementwise loads, and the cost of launching a kernel."""

import statistics
import time

import torch

from pytest_gpuaccept.core import Level, Rate, msg
from pytest_gpuaccept.groups.compute.spec import Elementwise, Launches
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.timing import repeating, sustain

# The vectors repeat a block of this length, so that the CPU's answer for one block checks them all.
_BLOCK = 2**18
_LAUNCHES = 2000


def _xor_add(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, _spare: torch.Tensor) -> None:
    torch.bitwise_xor(a, b, out=out).add_(a)


def _unpack_add(packed: torch.Tensor, _b: torch.Tensor, out: torch.Tensor, spare: torch.Tensor) -> None:
    torch.bitwise_and(packed, 0x0F, out=out).add_(torch.bitwise_right_shift(packed, 4, out=spare))


_LOADS = {
    "int32": (torch.int32, _xor_add, 2),
    "int8": (torch.int8, _xor_add, 2),
    "int4_unpack": (torch.uint8, _unpack_add, 3),
}


def measure(settings: Elementwise, level: Level, name: str) -> Rate:
    dtype, operate, operations = _LOADS[name]
    block = min(_BLOCK, settings.elements)
    bounds, generator = torch.iinfo(dtype), torch.Generator().manual_seed(4)
    on_cpu = [torch.randint(bounds.min, bounds.max, (block,), dtype=dtype, generator=generator) for _ in range(4)]
    a, b, out, spare = (vector.to(current().where).repeat(settings.elements // block, 1) for vector in on_cpu)
    operate(*on_cpu)

    duration = settings.duration.at(level)
    sustained = sustain(repeating(lambda: operate(a, b, out, spare)), duration / 4, duration)
    return Rate(
        method="torch",
        detail=msg("{count} elements", count=out.numel()),
        rate=operations * out.numel() / sustained.seconds_per_call / 1e9,
        steady=sustained.steady,
        timings=sustained.timings,
        wrong=int((out != on_cpu[2].to(current().where)).sum()),
    )


def measure_launches(_settings: Elementwise, _level: Level) -> Launches:
    """By the host's clock, since the host's share of the time is the point."""
    device = current()
    counter = torch.zeros(1, dtype=torch.int32, device=device.where)
    round_trips = []
    for _ in range(_LAUNCHES):
        start = time.perf_counter()
        counter.add_(1)
        device.synchronize()
        round_trips.append(time.perf_counter() - start)
    start = time.perf_counter()
    for _ in range(_LAUNCHES):
        counter.add_(1)
    device.synchronize()
    interval = (time.perf_counter() - start) / _LAUNCHES
    # Long enough for the kernel's ticks to show other work on the host.
    time.sleep(0.05)
    return Launches(
        method="torch",
        interval=interval * 1e6,
        latency=statistics.median(round_trips) * 1e6,
        timings=round_trips[-100:],
        wrong=abs(2 * _LAUNCHES - int(counter.item())),
    )
