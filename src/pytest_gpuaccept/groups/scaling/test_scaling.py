"""Does each further card add its share?"""

from itertools import pairwise

from pytest_gpuaccept.core.messages import join, msg
from pytest_gpuaccept.core.subjects import ALL_GPUS
from pytest_gpuaccept.groups.scaling.sources import with_hpcg, with_torch
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.node import Node
from pytest_gpuaccept.runtime.programs import Programs
from pytest_gpuaccept.runtime.ranks import Ranks
from pytest_gpuaccept.runtime.readings import Reading

# Part of the method: a sound solver gets far below this on any grid.
_LARGEST_RESIDUAL = 0.5


def test_scaling(gpus: list[Gpu], node: Node, ranks: Ranks, programs: Programs, judge: Judge) -> None:
    """With the same work for each card, throughput rises with the cards, and nearly in proportion."""
    curve = with_hpcg(node, programs) if "hpcg" in node.profile.site.tools else with_torch(ranks)
    rates, method = curve.rates, curve.method
    for subject, (count, first) in curve.wrong.items():
        judge("scaling.wrong", count, on=subject, method=method, detail=first)
    if curve.residual is not None:
        judge.readings([Reading("scaling.residual", ALL_GPUS, curve.residual, reference=_LARGEST_RESIDUAL)])
    for card, rate in curve.alone.items():
        judge("scaling.cg_bandwidth", rate, on=card, method=method)
    for count, rate in rates.items():
        judge(f"{curve.metric}.{count}", rate, on=gpus, method=method)
    if len(rates) > 1:
        gains = {more: 100 * (rates[more] / rates[fewer] - 1) for fewer, more in pairwise(rates)}
        efficiencies = {count: 100 * rates[count] / (count * rates[1]) for count in gains}
        for metric, by_count in (("scaling.gain", gains), ("scaling.efficiency", efficiencies)):
            detail = join(msg("{share:.0f}% at {count} cards", share=share, count=n) for n, share in by_count.items())
            judge(metric, min(by_count.values()), on=gpus, method=method, detail=detail)
    if len({gpu.card.make for gpu in gpus}) > 1:
        judge.note(msg("Scaling ran on the cards of the commonest model only."))
