"""Does data move fast enough, and arrive unchanged?"""

from functools import partial

import pytest

from pytest_gpuaccept.model.faults import NotApplicable
from pytest_gpuaccept.model.names import DEVICE_COPIES, HOST_COPIES, PINNED_COPIES
from pytest_gpuaccept.plugin.handles import Gpu
from pytest_gpuaccept.plugin.judge import Judge
from pytest_gpuaccept.plugin.loads import Loads
from pytest_gpuaccept.rig.readings import link_state, share_of_link, share_of_memory_bus

pytestmark = pytest.mark.bandwidth


@pytest.mark.parametrize("copy", HOST_COPIES)
def test_host_copy(gpu: Gpu, copy: str, loads: Loads, judge: Judge) -> None:
    """Each card alone copies to and from memory on its own NUMA node at the speed of its link."""
    run = loads.run("host_copies.measure", copy, at_once=False, watch_link=True).of(gpu)
    judge.wrong_results(f"bandwidth_wrong.{copy}", run)
    judge.figure(f"bandwidth.{copy}", run)
    judge.figure(f"bandwidth_of_link.{copy}", run, partial(share_of_link, copy))
    judge.readings(link_state(gpu.card, run.links))
    if gpu.card.numa_node is not None and not gpu.station.on_own_numa_node:
        judge.note(f"{gpu} copied from another NUMA node: this process may use no CPU of node {gpu.card.numa_node}.")


@pytest.mark.parametrize("copy", PINNED_COPIES)
def test_host_copy_together(gpu: Gpu, gpus: list[Gpu], copy: str, loads: Loads, judge: Judge) -> None:
    """And still does while all the others copy, which shows what they share."""
    if len(gpus) < 2:
        raise NotApplicable("there is only one card")
    run = loads.run("host_copies.measure", copy, everyone=True, watch_link=True).of(gpu)
    judge.wrong_results(f"bandwidth_wrong.{copy}", run)
    judge.figure(f"bandwidth_together.{copy}", run)
    judge.figure(f"bandwidth_together_of_link.{copy}", run, partial(share_of_link, copy))
    judge.readings(link_state(gpu.card, run.links))


@pytest.mark.parametrize("copy", DEVICE_COPIES)
def test_device_bandwidth(gpu: Gpu, copy: str, loads: Loads, judge: Judge) -> None:
    """Each card reads and writes its own memory fast enough."""
    run = loads.run("device_copies.measure", copy).of(gpu)
    judge.wrong_results(f"bandwidth_wrong.{copy}", run)
    judge.figure(f"bandwidth.{copy}", run)
    judge.figure(f"bandwidth_of_bus.{copy}", run, share_of_memory_bus)
