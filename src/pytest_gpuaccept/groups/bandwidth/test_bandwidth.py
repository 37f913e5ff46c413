"""Does data move fast enough, and arrive unchanged?"""

from collections.abc import Callable
from functools import partial

import pytest

from pytest_gpuaccept.core.errors import NotApplicable
from pytest_gpuaccept.core.names import DEVICE_COPIES, HOST_COPIES, PINNED_COPIES
from pytest_gpuaccept.core.units import format_number
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.loads import Loads
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.readings import Reading, link_state, share_of_link, share_of_memory_bus

pytestmark = pytest.mark.bandwidth


@pytest.mark.parametrize("copy", HOST_COPIES)
def test_host_copy(gpu: Gpu, copy: str, loads: Loads, judge: Judge) -> None:
    """Each card alone copies to and from memory on its own NUMA node at the speed of its link."""
    slow = partial(_slow_on_a_sound_link, "bandwidth", copy, judge)
    run = loads.run("host_copies.measure", copy, "alone", watch_link=True, again_if=slow).of(gpu)
    judge.wrong_results(f"bandwidth_wrong.{copy}", run)
    judge.figure(f"bandwidth.{copy}", run)
    judge.figure(f"bandwidth_of_link.{copy}", run, partial(share_of_link, copy))
    judge.readings(link_state(gpu.card, run.links))
    _tell_of_a_retry(run, slow, judge)
    if gpu.card.numa_node is not None and not gpu.station.on_own_numa_node:
        judge.note(f"{gpu} copied from another NUMA node: this process may use no CPU of node {gpu.card.numa_node}.")


@pytest.mark.parametrize("copy", PINNED_COPIES)
def test_host_copy_together(gpu: Gpu, gpus: list[Gpu], copy: str, loads: Loads, judge: Judge) -> None:
    """And still does while all the others copy, which shows what they share."""
    if len(gpus) < 2:
        raise NotApplicable("there is only one card")
    slow = partial(_slow_on_a_sound_link, "bandwidth_together", copy, judge)
    run = loads.run("host_copies.measure", copy, "together", everyone=True, watch_link=True, again_if=slow).of(gpu)
    judge.wrong_results(f"bandwidth_wrong.{copy}", run)
    judge.figure(f"bandwidth_together.{copy}", run)
    judge.figure(f"bandwidth_together_of_link.{copy}", run, partial(share_of_link, copy))
    judge.readings(link_state(gpu.card, run.links))
    _tell_of_a_retry(run, slow, judge)


@pytest.mark.parametrize("copy", DEVICE_COPIES)
def test_device_bandwidth(gpu: Gpu, copy: str, loads: Loads, judge: Judge) -> None:
    """Each card reads and writes its own memory fast enough."""
    run = loads.run("device_copies.measure", copy).of(gpu)
    judge.wrong_results(f"bandwidth_wrong.{copy}", run)
    judge.figure(f"bandwidth.{copy}", run)
    judge.figure(f"bandwidth_of_bus.{copy}", run, share_of_memory_bus)


def _slow_on_a_sound_link(prefix: str, copy: str, judge: Judge, run: Load) -> bool:
    """Other work on the host slows a copy for a while. Nothing makes a bad link fast for a while."""
    card = run.station.card
    rates = {f"{prefix}.{copy}": run.result.rate, f"{prefix}_of_link.{copy}": share_of_link(copy, run)}
    slow = any(
        rate and judge.would_fail(Reading(metric, card.name, rate), run.result.method) for metric, rate in rates.items()
    )
    return slow and not any(map(judge.would_fail, link_state(card, run.links)))


def _tell_of_a_retry(run: Load, slow: Callable[[Load], bool], judge: Judge) -> None:
    if run.earlier and slow(run.earlier) and not slow(run):
        judge.note(
            f"{run.station.card.name} reached only {format_number(run.earlier.result.rate)} GB/s in {run.phase}, "
            "and passed when it was measured again. Other work on the host can do that."
        )
