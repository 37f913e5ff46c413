"""Is this the machine that was ordered?"""

import pytest

from pytest_gpuaccept.system.host import toolkit_version
from pytest_gpuaccept.core.errors import Fault, NotApplicable
from pytest_gpuaccept.core.names import HOST
from pytest_gpuaccept.core.units import GIB
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.node import Rig

pytestmark = pytest.mark.inventory


def test_gpu_count(rig: Rig, judge: Judge) -> None:
    """Every card is there."""
    if any(card.vendor == "cpu" for card in rig.cards):
        raise NotApplicable("this is a run on the CPU")
    judge("inventory.gpu_count", len(rig.cards), on=HOST)


def test_chassis(rig: Rig, judge: Judge) -> None:
    """The chassis is the one on the delivery note."""
    judge.fact("chassis_serial", rig.host.chassis_serial(), on=HOST)
    if rig.host.chassis_serial_needs_root():
        judge.note("Only root can read the chassis serial, so it is not known.")


def test_card(gpu: Gpu, judge: Judge) -> None:
    """Each card is of the right model and size, and in its place."""
    card = gpu.card
    if card.problem and card.model is None and card.memory_bytes is None:
        raise Fault(card.problem)
    for fact in ("model", "vbios", "serial", "uuid", "bus_id", "slot", "numa_node", "driver", "architecture"):
        judge.fact(fact, getattr(card, fact), on=gpu)
    judge("inventory.memory", card.memory_bytes and card.memory_bytes / GIB, on=gpu)


@pytest.mark.usefixtures("loads")
def test_software(gpu: Gpu, judge: Judge) -> None:
    """torch is of the right version and can find each card."""
    view = gpu.station.torch_view()
    judge.fact("torch", view.version, on=gpu)
    judge.fact("runtime", view.runtime, on=gpu)
    if gpu.card.vendor in ("amd", "hygon"):
        judge.fact("toolkit", toolkit_version(), on=gpu)
    if gpu.card.vendor != "cpu":
        judge.fact("torch_index", gpu.station.torch_device().index, on=gpu)
