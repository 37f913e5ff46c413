"""Do all the cards together stand a long burn, and then a pulsed one?"""

import pytest

from pytest_gpuaccept.model.catalogue import SENSORS
from pytest_gpuaccept.core.errors import NotApplicable
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.loads import Loads
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.readings import Reading, power_curve, work_per_clock

pytestmark = pytest.mark.stress


def test_stress(gpu: Gpu, loads: Loads, judge: Judge) -> None:
    """Each card stays correct, fast, steady and cool at full power."""
    run = loads.run("stress.measure").of(gpu)
    judge.wrong_results("stress.wrong", run)
    judge("stress.products", run.result.products, on=gpu)
    if run.result.wrong:
        return
    judge.figure("stress.throughput", run)
    judge.figure("stress.jitter", run, lambda run: run.result.jitter)
    judge.figure("stress.droop", run, lambda run: run.result.droop)
    if gpu.card.vendor == "cpu":
        return
    health = gpu.station.health()
    power_limit = health.numbers.get("setting.power_limit")
    power = _steady_power(run)
    judge.figure("stress.power_mean", run, _steady_power)
    judge("stress.power_of_limit", 100 * power / power_limit if power and power_limit else None, on=gpu)
    judge.figure("stress.per_clock", run, work_per_clock)
    judge.figure("stress.clock_lowest", run, lambda run: run.steady.lowest("clock") if run.watched("clock") else None)
    for sensor in SENSORS:
        metric = f"stress.temp_{sensor}"
        hottest = _hottest(run, f"temp_{sensor}")
        judge.readings([Reading(metric, gpu.name, hottest, reference=health.defaults.get(metric))])
    for metric, value in power_curve(run).items():
        judge(metric, value, on=gpu)


def test_stress_balance(gpus: list[Gpu], loads: Loads, judge: Judge) -> None:
    """Like cards make the same product, and run about as hot on about as much power."""
    if len(gpus) < 2:
        raise NotApplicable("there is only one card")
    for model, runs in loads.run("stress.measure").like_cards().items():
        judge.agreement("stress.disagreement", {name: run.result.digest for name, run in runs.items()}, model=model)
        burnt = {name: run for name, run in runs.items() if not run.result.wrong}
        _judge_spread(judge, "stress.temp_spread", model, burnt, next(iter(runs.values())).whole.temperature)
        _judge_spread(judge, "stress.power_spread", model, burnt, "power")


def _steady_power(run: Load) -> float | None:
    return run.steady.mean("power") if run.watched("power") else None


def _hottest(run: Load, reading: str) -> float | None:
    return run.whole.highest(reading) if run.watched(reading) else None


def _judge_spread(judge: Judge, metric: str, model: str, runs: dict[str, Load], reading: str) -> None:
    means = {name: mean for name, run in runs.items() if (mean := run.steady.mean(reading)) is not None}
    if len(means) > 1:
        judge.spread(metric, means, model=model)
