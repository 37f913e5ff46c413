"""Does each further card add its share? By the site's HPCG, if the profile names one, or else the built-in solver."""

from itertools import pairwise
from typing import TYPE_CHECKING

from pytest_gpuaccept.core.messages import NO_MESSAGE, join, msg
from pytest_gpuaccept.core.subjects import ALL_GPUS
from pytest_gpuaccept.groups.scaling.hpcg_run import run_hpcg
from pytest_gpuaccept.groups.scaling.spec import Scaling, rank_groups
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.node import Node
from pytest_gpuaccept.runtime.programs import Programs
from pytest_gpuaccept.runtime.ranks import Ranks
from pytest_gpuaccept.runtime.readings import Reading
from pytest_gpuaccept.workers.call import RemoteModule

if TYPE_CHECKING:
    from pytest_gpuaccept.groups.scaling import workload
else:
    workload = RemoteModule("pytest_gpuaccept.groups.scaling.workload")

# Part of the method: a sound solver gets far below this on any grid.
_LARGEST_RESIDUAL = 0.5
# The metric's prefix, the method, and GFLOPS by the count of cards.
Curve = tuple[str, str, dict[int, float]]


def test_scaling(gpus: list[Gpu], node: Node, ranks: Ranks, programs: Programs, judge: Judge) -> None:
    """With the same work for each card, throughput rises with the cards, and nearly in proportion."""
    has_hpcg = "hpcg" in node.profile.site.tools
    prefix, method, rates = _hpcg(gpus, node, programs, judge) if has_hpcg else _built_in(ranks, judge)
    for count, rate in rates.items():
        judge(f"{prefix}.{count}", rate, on=gpus, method=method)
    if len(rates) > 1:
        gains = {more: 100 * (rates[more] / rates[fewer] - 1) for fewer, more in pairwise(rates)}
        efficiencies = {count: 100 * rates[count] / (count * rates[1]) for count in gains}
        for metric, by_count in (("scaling.gain", gains), ("scaling.efficiency", efficiencies)):
            detail = join(msg("{share:.0f}% at {count} cards", share=share, count=n) for n, share in by_count.items())
            judge(metric, min(by_count.values()), on=gpus, method=method, detail=detail)
    if len({gpu.card.make for gpu in gpus}) > 1:
        judge.note(msg("Scaling ran on the cards of the commonest model only."))


def _built_in(ranks: Ranks, judge: Judge) -> Curve:
    loads = {name: load for name, load in ranks.run(workload.measure, Scaling).items() if load.result.by_count}
    for load in loads.values():
        judge.wrong_results("scaling.wrong", load)
    name, first = next((name, load.result) for name, load in loads.items() if 1 in load.result.by_count)
    residual = max(solves.residual for solves in first.by_count.values())
    judge.readings([Reading("scaling.residual", ALL_GPUS, residual, reference=_LARGEST_RESIDUAL)])
    judge("scaling.cg_bandwidth", first.by_count[1].gigabytes_a_second, on=name, method=first.method)
    of_cards = [load.result.by_count for load in loads.values()]
    return (
        "scaling.cg",
        first.method,
        {n: n * min(own[n].gflops for own in of_cards if n in own) for n in first.by_count},
    )


def _hpcg(gpus: list[Gpu], node: Node, programs: Programs, judge: Judge) -> Curve:
    rates, invalid = {}, NO_MESSAGE
    for members in rank_groups([gpu.card.make for gpu in gpus]):
        result = run_hpcg(node, programs, [gpus[rank].device for rank in members])
        if result.valid is False or result.gflops is None:
            invalid = msg("on {count} cards: {reason}", count=len(members), reason=result.problems[0])
            break
        rates[len(members)] = result.gflops
    judge("scaling.wrong", 1 if invalid else 0, on=gpus, method="HPCG", detail=invalid)
    return "scaling.hpcg", "HPCG", rates
