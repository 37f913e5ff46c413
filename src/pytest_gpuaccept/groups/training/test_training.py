"""Do the cards train a model together?"""

from statistics import fmean, median, pstdev
from typing import TYPE_CHECKING

from pytest_gpuaccept.core import ALL_GPUS, GIB, msg
from pytest_gpuaccept.groups.training.spec import Trained, Training
from pytest_gpuaccept.runtime.api import Gpu, Judge, Ranks, Reading, RemoteModule

if TYPE_CHECKING:
    from pytest_gpuaccept.groups.training import workload
else:
    workload = RemoteModule("pytest_gpuaccept.groups.training.workload")

# Part of the method: the text is made so that the loss falls by far more.
_LEAST_FALL = 1


def test_training(gpus: list[Gpu], ranks: Ranks, judge: Judge) -> None:
    """The loss falls, all ranks end with the same weights, and none holds the others back."""
    results = {name: run.result for name, run in ranks.run(workload.measure, Training).items()}
    slowest = max(results.values(), key=lambda result: sum(result.timings))
    for name, value in _figures(slowest, len(gpus)).items():
        judge(f"training.{name}", value, on=gpus, method=slowest.method, detail=slowest.detail)
    finite = _judge_losses(judge, results)
    for make in dict.fromkeys(gpu.card.make for gpu in gpus):
        alike = {gpu.name: results[gpu.name] for gpu in gpus if gpu.card.make == make}
        _judge_own_work(judge, alike)
        if finite and len(alike) > 1:
            judge.agreement("training.diverged", {name: result.digest for name, result in alike.items()}, model=make)


def _figures(run: Trained, cards: int) -> dict[str, float]:
    step = fmean(run.timings)
    return {
        "parameters": run.parameters / 1e6,
        "batch": run.batch,
        "sequence": run.sequence,
        "steps": len(run.timings),
        "warmup": run.warmup,
        "step_time": step * 1e3,
        "jitter": 100 * pstdev(run.timings) / step,
        "tokens": cards * run.batch * run.sequence / step,
        "samples": cards * run.batch / step,
        "throughput": run.batch * run.sequence * run.operations_a_token / step / 1e12,
    }


def _judge_losses(judge: Judge, results: dict[str, Trained]) -> bool:
    """Whether all were finite. One card's NaN reaches the others a step later, so the first to have one is named."""
    firsts = {name: result.losses.index(None) for name, result in results.items() if None in result.losses}
    if not firsts:
        losses = [fmean(loss or 0 for loss in step) for step in zip(*(r.losses for r in results.values()), strict=True)]
        # Not the last step alone, since a sound run's loss can spike.
        first, late = losses[0], median(losses[len(losses) // 2 :])
        judge("training.nonfinite", 0, on=ALL_GPUS)
        judge("training.final_loss", losses[-1], on=ALL_GPUS)
        fall = 100 * (1 - late / first) if first else 0
        detail = msg("from {first:.4g} to {late:.4g}", first=first, late=late)
        judge.readings([Reading("training.loss_fall", ALL_GPUS, fall, detail, _LEAST_FALL)])
        return True
    step = min(firsts.values())
    earliest = [name for name in firsts if firsts[name] == step]
    detail = msg("first in step {step}", step=step + 1)
    for name in earliest[:1] if len(earliest) == len(results) else earliest:
        subject = ALL_GPUS if len(earliest) == len(results) > 1 else name
        judge("training.nonfinite", results[name].losses.count(None), on=subject, detail=detail)
    return False


def _judge_own_work(judge: Judge, alike: dict[str, Trained]) -> None:
    own = {name: median(result.own_seconds) for name, result in alike.items()}
    for name, result in alike.items():
        judge("training.peak_memory", result.peak_bytes and result.peak_bytes / GIB, on=name)
        judge("training.own_time", own[name] * 1e3, on=name)
        if others := [seconds for other, seconds in own.items() if other != name]:
            judge("training.lag", 100 * (own[name] / median(others) - 1), on=name)
