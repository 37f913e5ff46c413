"""One card's NVML, in a worker of its own so that a card which hangs NVML takes only its own readings down."""

from pathlib import Path
from typing import TYPE_CHECKING

from pytest_gpuaccept.core.device import Card, Health, Link, Sample
from pytest_gpuaccept.core.interconnect import Counter
from pytest_gpuaccept.core.messages import Action, advise
from pytest_gpuaccept.runtime.monitor import DriverWorker, Monitor
from pytest_gpuaccept.system.kernel_log import Event
from pytest_gpuaccept.vendors.nvidia.log_rules import xid_event
from pytest_gpuaccept.workers.call import Call, RemoteModule

if TYPE_CHECKING:
    from pytest_gpuaccept.vendors.nvidia import nvml, nvml_links
else:
    nvml = RemoteModule("pytest_gpuaccept.vendors.nvidia.nvml")
    nvml_links = RemoteModule("pytest_gpuaccept.vendors.nvidia.nvml_links")

# The first call loads the driver, which takes seconds for each card where persistence mode is off.
_START_UP_FACTOR = 4
_IF_IT_HANGS = advise(Action.INSPECT, "See whether nvidia-smi hangs too, and look for Xids in the kernel log.")


class NvmlMonitor(Monitor):
    def __init__(self, index: int, deadline: float, log: Path | None) -> None:
        self._index, self.deadline = index, deadline
        self._worker = DriverWorker("NVML", _IF_IT_HANGS, log)

    def count_cards(self) -> int:
        return self._worker.call(Call(nvml.count_cards), self.deadline * _START_UP_FACTOR)

    def card(self) -> Card:
        return self._worker.call(Call(nvml.read_card, self._index), self.deadline * _START_UP_FACTOR)

    def health(self) -> Health:
        return self._worker.call(Call(nvml.read_health, self._index), self.deadline)

    def sample(self) -> Sample:
        return self._worker.call(Call(nvml.read_sample, self._index), self.deadline)

    def counters(self) -> dict[str, float | None]:
        return self._worker.call(Call(nvml.read_counters, self._index), self.deadline)

    def link(self) -> Link:
        return self._worker.call(Call(nvml.read_link, self._index), self.deadline)

    def bytes_sent(self) -> dict[str, Counter]:
        return self._worker.call(Call(nvml_links.bytes_sent, self._index), self.deadline)

    def new_events(self) -> list[Event] | None:
        codes = self._worker.call(Call(nvml.read_new_xids, self._index), self.deadline)
        return None if codes is None else list(map(xid_event, codes))

    def close(self) -> None:
        self._worker.close()
