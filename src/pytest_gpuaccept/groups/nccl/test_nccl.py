"""Do all the cards together exchange data correctly, and fast enough?"""

from statistics import fmean, pstdev

import pytest

from pytest_gpuaccept.groups.nccl.collectives import COLLECTIVES, SIZE_NAMES, Collective, bus_bandwidth
from pytest_gpuaccept.core.errors import NotApplicable
from pytest_gpuaccept.groups.nccl.sources import measure_collective
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.ranks import Together

pytestmark = pytest.mark.nccl


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_collective(gpus: list[Gpu], collective: Collective, together: Together, judge: Judge) -> None:
    """Each collective is right, and its worst repeat is fast enough, at each size."""
    if len(gpus) < 2:
        raise NotApplicable("there is only one card")
    run = measure_collective(together, collective)
    for subject, (count, first) in run.wrong.items():
        judge(f"nccl_wrong.{collective}", count, on=subject, method=run.source, detail=first)
    for size, repeats in run.repeats.items():
        for prefix, figure in (("nccl", min), ("nccl_mean", fmean), ("nccl_deviation", pstdev)):
            judge(f"{prefix}.{collective}.{SIZE_NAMES[size]}", figure(repeats), on=gpus, method=run.source)
    if run.note:
        judge.note(run.note)


def test_overlap(gpus: list[Gpu], together: Together, judge: Judge) -> None:
    """A product and an all-reduce that run at once are both right, and take no longer than in turn."""
    if len(gpus) < 2:
        raise NotApplicable("there is only one card")
    runs = together.as_ranks("overlap.measure").values()
    for run in runs:
        judge.wrong_results("nccl_overlap.wrong", run)
    slowest = max((run.result for run in runs), key=lambda result: result.at_once)
    figures = {
        "gemm": slowest.operations / slowest.at_once / 1e12,
        "bandwidth": bus_bandwidth("all_reduce", slowest.bytes_reduced, slowest.at_once, len(gpus)),
        "time": 100 * slowest.at_once / max(run.result.in_turn for run in runs),
    }
    for name, value in figures.items():
        judge(f"nccl_overlap.{name}", value, on=gpus, method=slowest.method, detail=slowest.detail)
