"""Does each card compute correctly, and as fast as it should?"""

import pytest

from pytest_gpuaccept.core.errors import NotApplicable
from pytest_gpuaccept.core.names import BATCHED_DTYPES, DTYPES, ELEMENTWISE
from pytest_gpuaccept.core.results import EMULATED_MM
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.loads import Loads
from pytest_gpuaccept.runtime.readings import work_per_clock, work_per_watt

pytestmark = pytest.mark.compute


@pytest.mark.parametrize("dtype", DTYPES)
def test_gemm(gpu: Gpu, dtype: str, loads: Loads, judge: Judge) -> None:
    """Each card multiplies correctly, and fast enough, in each number format."""
    run = loads.run("gemm.measure", dtype).of(gpu)
    judge.wrong_results(f"gemm_wrong.{dtype}", run)
    judge.figure(f"gemm.{dtype}", run)
    judge.figure(f"gemm_burst.{dtype}", run, lambda run: run.result.burst)
    judge.figure(f"gemm_per_watt.{dtype}", run, work_per_watt)
    judge.figure(f"gemm_per_clock.{dtype}", run, work_per_clock)
    if run.result.method == EMULATED_MM:
        judge.note(f"{dtype} is emulated on {gpu.card.architecture}, so it is slower than fp32 on a healthy card.")


@pytest.mark.parametrize("dtype", DTYPES)
def test_gemm_spread(gpus: list[Gpu], dtype: str, loads: Loads, judge: Judge) -> None:
    """No card lags behind the others of its model."""
    if len(gpus) < 2:
        raise NotApplicable("there is only one card")
    for model, runs in loads.run("gemm.measure", dtype).like_cards().items():
        judge.spread(f"gemm_spread.{dtype}", {name: run.result.rate for name, run in runs.items()}, model=model)


@pytest.mark.parametrize("dtype", BATCHED_DTYPES)
def test_gemm_batched(gpu: Gpu, dtype: str, loads: Loads, judge: Judge) -> None:
    """The same for a batch of matrices."""
    run = loads.run("gemm.measure_batched", dtype).of(gpu)
    judge.wrong_results(f"gemm_batched_wrong.{dtype}", run)
    judge.figure(f"gemm_batched.{dtype}", run)
    judge.figure(f"gemm_batched_per_clock.{dtype}", run, work_per_clock)


@pytest.mark.parametrize("kind", ELEMENTWISE)
def test_elementwise(gpu: Gpu, kind: str, loads: Loads, judge: Judge) -> None:
    """The integer units agree with the CPU."""
    run = loads.run("elementwise.measure", kind).of(gpu)
    judge.wrong_results(f"elementwise_wrong.{kind}", run)
    judge.figure(f"elementwise.{kind}", run)


def test_launch_latency(gpu: Gpu, loads: Loads, judge: Judge) -> None:
    """Kernels start promptly."""
    run = loads.run("elementwise.measure_launches").of(gpu)
    judge.wrong_results("launch.wrong", run)
    judge.figure("launch.latency", run, lambda run: run.result.latency)
    judge.figure("launch.interval", run, lambda run: run.result.interval)
