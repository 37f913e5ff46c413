"""Two workers with no sensors, links or log."""

from collections.abc import Callable, Mapping, Sequence

from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.runtime.vendor import Machine, Search, Vendor


class Cpu(Vendor):
    name = "cpu"
    is_gpu = False

    def discover(self, search: Search) -> Machine:
        return Machine([Card(f"cpu{index}", index, self.name, model="CPU worker") for index in range(2)])

    def environment(
        self, cards: Sequence[Card], torch_indexes: Callable[[], list[int]], env: Mapping[str, str]
    ) -> dict[str, str]:
        return {}


VENDOR = Cpu()
