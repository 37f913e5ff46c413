"""Do the cards train a model together?"""

from statistics import fmean, median, pstdev
from typing import TYPE_CHECKING

from pytest_gpuaccept.core import ALL_GPUS, GIB, msg
from pytest_gpuaccept.groups.training.spec import Trained, Training, share_of_peak
from pytest_gpuaccept.runtime.api import Gpu, Judge, Loads, Ranks, Reading, RemoteModule

if TYPE_CHECKING:
    from pytest_gpuaccept.groups.training import workload
else:
    workload = RemoteModule("pytest_gpuaccept.groups.training.workload")

# Part of the method: the text is made so that the loss falls by far more.
_LEAST_FALL = 1


def test_training(gpus: list[Gpu], ranks: Ranks, loads: Loads, judge: Judge) -> None:
    """The loss falls, all ranks end with the same weights, and none holds the others back."""

    def train() -> dict[str, Trained]:
        return {name: run.result for name, run in ranks.run(workload.measure, Training).items()}

    def falls_short(results: dict[str, Trained]) -> bool:
        slowest = _slowest(results)
        figures: dict[str, float | None] = {**_figures(slowest, len(gpus))}
        figures["training.of_peak"] = share_of_peak(loads.node.profile, slowest.method, figures["training.throughput"])
        is_right = len({one.digest for one in results.values()}) == 1 and all(
            None not in one.losses for one in results.values()
        )
        lagging = any(judge.any_would_fail({"training.lag": lag}, on=name) for name, lag in _lags(results).items())
        return is_right and (lagging or judge.any_would_fail(figures, on=gpus, method=slowest.method))

    slowest = _slowest(results := loads.retaken(train, falls_short))
    for metric, value in _figures(slowest, len(gpus)).items():
        judge(metric, value, on=gpus, method=slowest.method, detail=slowest.detail)
    finite = _judge_losses(judge, results)
    for make in dict.fromkeys(gpu.card.make for gpu in gpus):
        alike = {gpu.name: results[gpu.name] for gpu in gpus if gpu.card.make == make}
        _judge_own_work(judge, alike)
        if finite and len(alike) > 1:
            judge.agreement("training.diverged", {name: result.digest for name, result in alike.items()}, model=make)


def _slowest(results: dict[str, Trained]) -> Trained:
    return max(results.values(), key=lambda result: sum(result.timings))


def _figures(run: Trained, cards: int) -> dict[str, float]:
    step = fmean(run.timings)
    figures = {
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
    return {f"training.{name}": value for name, value in figures.items()}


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
    lags = _lags(alike)
    for name, result in alike.items():
        judge("training.peak_memory", result.peak_bytes and result.peak_bytes / GIB, on=name)
        judge("training.own_time", median(result.own_seconds) * 1e3, on=name)
        if lags:
            judge("training.lag", lags[name], on=name)


def _lags(results: dict[str, Trained]) -> dict[str, float]:
    own = {name: median(result.own_seconds) for name, result in results.items()}
    others = {name: [seconds for other, seconds in own.items() if other != name] for name in own}
    return {name: 100 * (own[name] / median(others[name]) - 1) for name in own if others[name]}
