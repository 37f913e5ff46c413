"""Do all the cards at once withstand a long burn, and then a pulsed one?"""

from typing import TYPE_CHECKING

from pytest_gpuaccept.core.device import SENSORS
from pytest_gpuaccept.core.errors import NotApplicable
from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.groups.stress.power_curve import power_curve
from pytest_gpuaccept.groups.stress.spec import Burn, Stress
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.loads import Loads
from pytest_gpuaccept.runtime.readings import Reading, work_per_clock
from pytest_gpuaccept.workers.call import RemoteModule

if TYPE_CHECKING:
    from pytest_gpuaccept.groups.stress import workload
else:
    workload = RemoteModule("pytest_gpuaccept.groups.stress.workload")


def test_stress(gpu: Gpu, loads: Loads, judge: Judge) -> None:
    """Each card stays correct, fast, steady and cool at full power."""
    run = loads.run(workload.measure, Stress).of(gpu)
    judge.wrong_results("stress.wrong", run)
    judge("stress.products", run.result.products, on=gpu)
    if run.result.wrong:
        return
    judge.figure("stress.throughput", run)
    judge.figure("stress.jitter", run, lambda run: run.result.jitter)
    judge.figure("stress.droop", run, lambda run: run.result.droop)
    if not gpu.card.is_gpu:
        return
    health = gpu.device.health()
    power_limit = health.numbers.get("setting.power_limit")
    power = _steady_power(run)
    judge.figure("stress.power_mean", run, _steady_power)
    judge("stress.power_of_limit", 100 * power / power_limit if power and power_limit else None, on=gpu)
    judge.figure("stress.per_clock", run, work_per_clock)
    judge.figure("stress.clock_lowest", run, lambda run: run.steady.lowest("clock") if run.watched("clock") else None)
    for sensor in SENSORS:
        metric, reading = f"stress.temp_{sensor}", f"temp_{sensor}"
        hottest = run.whole.highest(reading) if run.watched(reading) else None
        judge.readings([Reading(metric, gpu.name, hottest, reference=health.defaults.get(metric))])
    for metric, value in power_curve(run).items():
        judge(metric, value, on=gpu)


def test_stress_balance(gpus: list[Gpu], loads: Loads, judge: Judge) -> None:
    """Like cards make the same product, and run about as hot on about as much power."""
    if len(gpus) < 2:
        raise NotApplicable(msg("there is only one card"))
    for model, runs in loads.run(workload.measure, Stress).like_cards().items():
        judge.agreement("stress.disagreement", {name: run.result.digest for name, run in runs.items()}, model=model)
        temperature = next(iter(runs.values())).whole.temperature
        for metric, reading in (("stress.temp_spread", temperature), ("stress.power_spread", "power")):
            means = {name: run.steady.mean(reading) for name, run in runs.items() if not run.result.wrong}
            if len(known := {name: mean for name, mean in means.items() if mean is not None}) > 1:
                judge.spread(metric, known, model=model)


def _steady_power(run: Load[Burn]) -> float | None:
    return run.steady.mean("power") if run.watched("power") else None
