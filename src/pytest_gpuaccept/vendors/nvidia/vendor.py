"""What is particular to NVIDIA's cards."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytest_gpuaccept.core.device import Card, TorchDevice
from pytest_gpuaccept.core.messages import Remedy
from pytest_gpuaccept.runtime.machine import Machine, Search
from pytest_gpuaccept.runtime.vendor import Vendor, only_match
from pytest_gpuaccept.system.pci import PciMatch
from pytest_gpuaccept.vendors.nvidia.advice import FABRIC_DOWN, remedy_for
from pytest_gpuaccept.vendors.nvidia.log_rules import XidRules


class Nvidia(Vendor):
    name = "nvidia"
    pci = PciMatch("10de", ("0300", "0302"))
    device_files = ("nvidia*",)
    log_rules = XidRules
    torch_errors = {r"Error 802|system not yet initialized": FABRIC_DOWN}
    collective_tests = "nccl-tests"
    perftest_flag = "--use_cuda"
    has_dcgm = True
    stable_model_name = True

    def discover(self, search: Search) -> Machine:
        from pytest_gpuaccept.vendors.nvidia.discovery import find_cards

        return find_cards(search.cards_of(self.name), search)

    def remedy(self, code: str, card: Card, params: Mapping[str, Any]) -> Remedy | None:
        return remedy_for(code, card.index, params)

    def find_in_torch(self, card: Card, devices: Sequence[TorchDevice]) -> TorchDevice | None:
        # Virtual machines can repeat a bus id, but never a UUID.
        if card.uuid and all(device.uuid for device in devices):
            uuid = card.uuid.removeprefix("GPU-")
            return only_match(devices, lambda device: str(device.uuid).removeprefix("GPU-"), uuid)
        return super().find_in_torch(card, devices)

    def environment(
        self, cards: Sequence[Card], torch_indexes: Callable[[], list[int]], env: Mapping[str, str]
    ) -> dict[str, str]:
        if all(card.vendor == self.name and card.uuid for card in cards):
            return {"CUDA_VISIBLE_DEVICES": ",".join(str(card.uuid) for card in cards)}
        return super().environment(cards, torch_indexes, env)


VENDOR = Nvidia()
