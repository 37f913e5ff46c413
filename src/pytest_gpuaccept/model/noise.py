"""How far a metric moves between two runs of one healthy machine."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from pytest_gpuaccept.model.metric import Metric


@dataclass(frozen=True)
class Noise:
    # A change must pass both: a share of the value, and an amount in the metric's unit.
    share: float = 0.0
    amount: float = 0.0

    def covers(self, one: float, other: float) -> bool:
        return abs(one - other) <= max(self.share * max(abs(one), abs(other)), self.amount)


# The first match wins. None is a figure that says more of the moment than of the machine: sensors around a load of a
# second, the shape of a power curve, a count of work done. Counts and sizes have no noise at all.
_BY_NAME: dict[str, Noise | None] = {
    "load.other_processes load.power_limit load.application_clock setting.*": Noise(),
    "load.* *throttle.sw_power_cap *_deviation.* *.counted_on_* rdma_growth.pfc rdma_growth.?[cn][np]": None,
    "stress.products stress.ramp_time stress.fall_time stress.overshoot stress.ripple stress.pulse_swing": None,
    "stress.cooling stress.idle_* training.peak_memory training.final_loss training.loss_fall scaling.residual": None,
    "*_pageable": Noise(0.35),
    "bandwidth.device* bandwidth_of_bus.* elementwise.* gemm.* gemm_batched.* stress.throughput": Noise(0.03),
    "gemm_burst.* gemm*_per_clock.* stress.per_clock stress.power_mean stress.power_of_limit": Noise(0.05),
    "memory_rate.* training.tokens training.samples training.throughput training.of_peak": Noise(0.05),
    "training.step_time training.own_time": Noise(0.05),
    "gemm_spread.* *.jitter stress.droop training.lag throttle.*": Noise(amount=3),
    "inventory.memory host.memory numa.memory* memory.share_* nvlink.speed rdma.rate": Noise(0.01),
    "idle.power stress.power_spread": Noise(0.4, 20),
    "stream* numa.* stress.clock_lowest nccl*": Noise(0.15),
}
_BY_UNIT = {"": Noise(), "°C": Noise(amount=10), "us": Noise(0.3), "s": Noise(amount=0.25)}
_ANY_OTHER = Noise(0.1)


@cache
def noise_of(metric: Metric) -> Noise | None:
    if metric.built_in == "always-zero":
        return Noise()
    for patterns, noise in _BY_NAME.items():
        if any(fnmatchcase(metric.name, pattern) for pattern in patterns.split()):
            return noise
    return _BY_UNIT.get(metric.unit, _ANY_OTHER)
