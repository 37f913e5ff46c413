"""All that differs from one maker's cards to another's. Each package under `vendors/` has one `VENDOR`.

Every profile load imports this module and each `vendor.py`, so they leave discovery and drivers to later imports.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, cast

from pytest_gpuaccept.core.device import Card, TorchDevice
from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.messages import Action, Remedy, advise
from pytest_gpuaccept.core.registry import VendorSpec, registry
from pytest_gpuaccept.system.kernel_log import LogRules
from pytest_gpuaccept.system.pci import PciMatch

if TYPE_CHECKING:
    from pytest_gpuaccept.core.group import Parser
    from pytest_gpuaccept.runtime.machine import Machine, Search


class Vendor(VendorSpec, Protocol):
    """A subclass gives `name` and `discover`, and whatever else differs from these defaults."""

    is_gpu: bool = True
    tools: tuple[str, ...] = ()
    parsers: "Mapping[str, Parser]" = {}
    pci: PciMatch | None = None
    # Patterns of the files under /dev that a user must be able to open.
    device_files: tuple[str, ...] = ()
    log_rules: type[LogRules] = LogRules
    # By a pattern of the error that torch raises.
    torch_errors: Mapping[str, Problem] = {}
    # Its build of nccl-tests, and perftest's option for its memory.
    collective_tests: str | None = None
    perftest_flag: str | None = None
    has_dcgm: bool = False
    # Whether a card has the same model name under every driver and tool, so that a profile may expect it.
    stable_model_name: bool = False

    def discover(self, search: "Search") -> "Machine":
        """Its cards, numbered from `search.first_index`, with their monitors."""

    def make(self, card: Card) -> str | None:
        return (card.model or card.pci_id) if self.stable_model_name else (card.pci_id or card.model)

    def remedy(self, code: str, card: Card, params: Mapping[str, Any]) -> Remedy | None:
        return None

    def software(self) -> dict[str, str | None]:
        """By fact, the versions of its software that neither the driver nor torch reports."""
        return {}

    def find_in_torch(self, card: Card, devices: Sequence[TorchDevice]) -> TorchDevice | None:
        """Only where exactly one device fits: order proves nothing."""
        return only_match(devices, lambda device: device.bus_id, card.bus_id)

    def environment(
        self, cards: Sequence[Card], torch_indexes: Callable[[], list[int]], env: Mapping[str, str]
    ) -> dict[str, str]:
        """What to add to `env` so that a program sees only these cards, in this order. `torch_indexes` starts torch."""
        # HIP's list indexes what ROCr's own leaves visible, as torch's numbers index HIP's or CUDA's list.
        names = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
        listed = next((env[name].split(",") for name in names if env.get(name)), None)
        return dict.fromkeys(names, ",".join(listed[index] if listed else str(index) for index in torch_indexes()))


def vendors() -> list[Vendor]:
    return cast(list[Vendor], list(registry().vendors.values()))


def vendor_of(card: Card) -> Vendor:
    return cast(Vendor, registry().vendors[card.vendor])


def run_command(command: str) -> Remedy:
    return advise(Action.FIX_SETUP, "Run `{command}`.", command=command)


def inspect_clocks(command: str) -> Remedy:
    return advise(Action.INSPECT, "Look at `{command}`, and at the card's power supply and cooling.", command=command)


def only_match(
    devices: Sequence[TorchDevice], key: Callable[[TorchDevice], str | None], wanted: str | None
) -> TorchDevice | None:
    found = [device for device in devices if wanted and key(device) == wanted]
    return found[0] if len(found) == 1 else None
