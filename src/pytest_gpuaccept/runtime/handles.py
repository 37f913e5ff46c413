"""What the `gpu`, `gpu_pair` and `telemetry` fixtures give to a check."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_gpuaccept.core import Subject
from pytest_gpuaccept.core.device import Sample
from pytest_gpuaccept.runtime.device import Device, opening
from pytest_gpuaccept.runtime.loads import Loads
from pytest_gpuaccept.runtime.series import Summary, summarise
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.call import Call, Target


class Gpu:
    def __init__(self, device: Device, loads: Loads) -> None:
        self.device, self._loads = device, loads
        self.card = card = device.card
        self.name, self.index, self.model = card.name, card.index, card.model
        self.uuid, self.bus_id = card.uuid, card.bus_id

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return self.card.label

    def run(self, function: Callable[..., Any] | str, *args: Any, timeout: float | None = None) -> Any:
        """Call a module-level function, or one given by dotted name, in this card's worker.

        New tensors land on the card. Tensors in the result come back as numbers and lists.
        """
        return self._loads.call(self, Call(opening.run_site_function, _target(function), args), timeout).result


class GpuPair(NamedTuple):
    source: Gpu
    target: Gpu

    def __str__(self) -> str:
        return str(Subject.of_pair(*self))


class Telemetry:
    """The sensors, from the start of the running test."""

    def __init__(self) -> None:
        self._since = clock.now()

    def now(self, gpu: Gpu) -> Sample | None:
        return gpu.device.sensors.sample_now()

    def samples(self, gpu: Gpu) -> list[Sample]:
        return list(gpu.device.sensors.series.between(self._since, math.inf))

    def summary(self, gpu: Gpu) -> Summary:
        return summarise(gpu.device.sensors.series.between(self._since, math.inf))


def _target(function: Callable[..., Any] | str) -> Target:
    if isinstance(function, str):
        module, _, name = function.rpartition(":" if ":" in function else ".")
        if not module:
            raise ValueError(f"'{function}' is not a dotted name, such as 'mychecks.burn'")
        return Target(module, name)
    if "<" in getattr(function, "__qualname__", "<"):
        raise ValueError(
            f"gpu.run needs a module-level function, since it runs in another process; {function!r} is not one"
        )
    file = getattr(inspect.getmodule(function), "__file__", None)
    return Target(function.__module__, function.__qualname__, file)
