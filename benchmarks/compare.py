"""Measure the product beside its peers and baselines: one NVIDIA card, one run. See docs/design/benchmarks.md."""

import argparse
import math
import multiprocessing
import operator
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import peers
from busy_host import saturated_memory
from product import ProductRun, planned_seconds, run_product
from pytest_gpuaccept.core.profile import Workload
from pytest_gpuaccept.groups.bandwidth.spec import PINNED_COPIES
from pytest_gpuaccept.groups.compute.spec import Gemm
from pytest_gpuaccept.profiles.matching import profile_name
from pytest_gpuaccept.runtime.sensors import Sensors
from pytest_gpuaccept.vendors.nvidia import nvml
from pytest_gpuaccept.vendors.nvidia.monitor import NvmlMonitor
from rows import Row, band, ceiling, floor, print_table, ratio, time_against

_SUSTAINED_TARGETS = {"bf16": 1.07, "fp16": 1.07, "tf32": 1.02, "fp8": 1.15, "int8": 1.60}
_COPY_TARGETS = {"h2d": 0.99, "d2h": 0.99, "bidirectional": 0.95, "device": 1.01}
_BURN_SECONDS = 20


def in_subprocess(function: Callable[..., Any], *args: object) -> Any:
    """In a process that then ends, since the product refuses a card that another holds."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def _plain_loops() -> dict[str, float]:
    import baselines

    gemm, int8_layout = Gemm(), baselines.best_int8_layout()
    return {
        dtype: baselines.sustained(
            dtype, gemm.warmup.quick, gemm.duration.quick, layout=int8_layout if dtype == "int8" else "nt"
        )
        for dtype in _SUSTAINED_TARGETS
    }


def _unchecked_burn(dtype: str, shape: tuple[int, int, int]) -> float:
    import baselines

    return baselines.sustained(dtype, 0.2 * _BURN_SECONDS, 0.8 * _BURN_SECONDS, shape)


def compute(given: argparse.Namespace) -> Iterator[Row]:
    runs, plain = [], []
    for turn in range(5):
        runs.append(run_product(given.uuid, "-m", "compute"))
        if turn % 2 == 0:
            plain.append(in_subprocess(_plain_loops))
    for dtype, target in _SUSTAINED_TARGETS.items():
        ours = statistics.median(run.values[f"gemm.{dtype}"] for run in runs)
        what = f"{dtype} sustained ({runs[0].methods[f'gemm.{dtype}']}) against plain torch"
        yield ratio(what, ours, statistics.median(loops[dtype] for loops in plain), target)
    for metric in (name for name in runs[0].values if name.startswith("gemm.")):
        rates = [run.values[metric] for run in runs]
        what = f"{metric}: variation over five runs at {len({run.methods[metric] for run in runs})} shape(s), %"
        yield ceiling(what, 100 * statistics.stdev(rates) / statistics.fmean(rates), 0.5)
    yield ceiling("`pytest -m compute`, slowest of five, s", max(run.seconds for run in runs), 45)
    if given.mamf_finder:
        best, ours = (
            peers.mamf_finder(given.mamf_finder),
            statistics.median(run.values["gemm_burst.bf16"] for run in runs),
        )
        yield ratio(
            f"bf16 burst against mamf-finder's best median ({best['median'][1]})", ours, best["median"][0], 1.04
        )
        yield ratio(f"bf16 burst against its best single product ({best['max'][1]})", ours, best["max"][0], None)


def _copies(given: argparse.Namespace, where: str, copies: list[str]) -> Iterator[Row]:
    if not given.nvbandwidth:
        return
    only = ("-m", "bandwidth", "-k", " or ".join(f"{copy}]" for copy in copies))
    # With no floor, since a copy that fell short would be measured again.
    lifted = "".join(f'limits."bandwidth{of}.{copy}" = false\n' for copy in PINNED_COPIES for of in ("", "_of_link"))
    # In many turns, since a shared host's memory bandwidth drifts by more than the targets' margins.
    pairs = [
        (run_product(given.uuid, *only, profile=_for_one_card(given) + lifted), peers.nvbandwidth(given.nvbandwidth))
        for _ in range(given.turns)
    ]
    for copy in copies:
        ours, theirs = [run.values[f"bandwidth.{copy}"] for run, _ in pairs], [peer[copy] for _, peer in pairs]
        error = statistics.stdev(map(operator.truediv, ours, theirs)) / math.sqrt(len(pairs))
        what = f"{copy} against nvbandwidth{where} (standard error {error:.3f}), GB/s"
        yield ratio(what, statistics.median(ours), statistics.median(theirs), _COPY_TARGETS[copy])


def bandwidth(given: argparse.Namespace) -> Iterator[Row]:
    return _copies(given, "", list(_COPY_TARGETS))


def busy_bandwidth(given: argparse.Namespace) -> Iterator[Row]:
    with saturated_memory():
        yield from _copies(given, " on a busy host", list(PINNED_COPIES))


def memory(given: argparse.Namespace) -> Iterator[Row]:
    for path, target in (("auto", 0.85), ("torch", 0.25)):
        run = run_product(
            given.uuid, "-k", "test_memory and not errors or device_bandwidth", f"--hw-set=workload.memory.path={path}"
        )
        tests = [result for phase, result in run.results.items() if phase.startswith("test_memory[")]
        slowest = min(test["tested_bytes"] / max(test["timings"]) for test in tests) / 1e9
        yield ratio(
            f"slowest memory pass ({tests[0]['method']}) against the on-card copy, GB/s",
            slowest,
            run.values["bandwidth.device"],
            target,
        )
        if path == "auto" and given.cuda_memtest:
            own = run.results["test_memory[own_address]"]
            seconds, size = peers.cuda_memtest(given.cuda_memtest)
            ours = own["tested_bytes"] / sum(own["timings"]) / 1e9
            yield ratio("own-address test against cuda_memtest, GB tested a second", ours, size / seconds / 1e9, 170)


def together(given: argparse.Namespace) -> Iterator[Row]:
    for path, target in (("auto", 0.9), ("torch", None)):
        run = run_product(
            given.uuid, "-k", "test_scaling or device_bandwidth", f"--hw-set=workload.scaling.path={path}"
        )
        what = f"conjugate gradient ({run.methods['scaling.cg_bandwidth'].strip()}) against the on-card copy, GB/s"
        yield ratio(what, run.values["scaling.cg_bandwidth"], run.values["bandwidth.device"], target)
    run = run_product(given.uuid, "-m", "training", level="standard")
    tflops, share = run.values["training.throughput"], run.values["training.of_peak"]
    what = f"training, {run.values['training.tokens']:.0f} tokens/s, against the bf16 peak, TFLOPS"
    yield ratio(what, tflops, 100 * tflops / share, 0.58)


def stress(given: argparse.Namespace) -> Iterator[Row]:
    run = run_product(given.uuid, "-m", "stress", f"--hw-set=workload.stress.duration={_BURN_SECONDS}")
    dtype, *shape = re.search(r"(\w+) (\d+)x(\d+)x(\d+)", run.methods["stress.throughput"]).groups()
    unchecked = in_subprocess(_unchecked_burn, dtype, tuple(map(int, shape)))
    yield ratio(
        "stress throughput with checking against without, TFLOPS", run.values["stress.throughput"], unchecked, 0.97
    )
    yield floor("stress: memory busy, %", run.values["stress.memory_busy"], 80)
    if given.gpu_burn:
        watts = peers.gpu_burn(given.gpu_burn, given.gpu, _BURN_SECONDS)
        yield ratio("stress power against gpu-burn -tc, W", run.values["stress.power_mean"], watts, 0.99)


def _for_one_card(given: argparse.Namespace) -> str:
    return f'extends = "{given.profile}"\nlevel = "quick"\nexpect.gpu_count = 1\n'


def _whole_run(given: argparse.Namespace, level: str) -> ProductRun:
    profile = _for_one_card(given)
    return run_product(given.uuid, "--hw-strict", level=level, profile=profile, keep=given.keep, may_fail=True)


def _accepted(given: argparse.Namespace, level: str, seconds: float) -> Iterator[Row]:
    estimate, planning = planned_seconds(given.uuid, level, _for_one_card(given))
    run = _whole_run(given, level)
    what = f"{run.verdict} at {level}, with {run.warnings} warnings, s"
    yield ceiling(what, run.seconds if run.verdict == "ACCEPTED" else math.inf, seconds)
    yield band(f"  the plan's estimate, made in {planning:.1f} s, against it", estimate, run.seconds, 0.8, 1.2)
    if given.earlier:
        then = run_product(given.uuid, level=level, profile=_for_one_card(given), may_fail=True, python=given.earlier)
        yield time_against(f"  against the earlier release, which said {then.verdict}", run.seconds, then.seconds, None)


def quick(given: argparse.Namespace) -> Iterator[Row]:
    return (row for _ in range(given.runs) for row in _accepted(given, "quick", 60))


def standard(given: argparse.Namespace) -> Iterator[Row]:
    return _accepted(given, "standard", 260)


def busy(given: argparse.Namespace) -> Iterator[Row]:
    with saturated_memory():
        for _ in range(given.runs):
            run = _whole_run(given, "quick")
            what = f"on a busy host, {run.verdict} {run.causes} in {run.seconds:.0f} s; rejections"
            yield ceiling(what, run.verdict == "REJECTED", 0)


def _checked_and_unchecked() -> dict[str, tuple[float, float]]:
    import checking

    return checking.checked_and_unchecked()


def checks(_given: argparse.Namespace) -> Iterator[Row]:
    """Not lower, to within the scatter of a second's rate, and at most 1% higher."""
    for dtype, (checked, unchecked) in in_subprocess(_checked_and_unchecked).items():
        yield band(f"{dtype} with every product checked against without", checked, unchecked, 0.997, 1.01)


def _plain_loop(side: int, seconds: float) -> float:
    import baselines

    return baselines.sustained("bf16", seconds / 2, seconds, (side,) * 3)


def sampler(given: argparse.Namespace) -> Iterator[Row]:
    """A plain loop with the product's sampler at its fastest, and without; in the order on, off, off, on."""
    monitor = NvmlMonitor(given.gpu, 15, None)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, closing(monitor):
        pool.submit(_plain_loop, 8192, 4).result()
        for side, turns, seconds in ((8192, 16, 1.5), (2048, 12, 1.0)):
            rates, samples = {True: [], False: []}, []
            for turn in range(turns):
                sensors = Sensors(monitor, Workload(), Path(tempfile.gettempdir()), sys.exit)
                if sampling := turn % 4 in (0, 3):
                    sensors.start("quick", samples.append)
                rates[sampling].append(pool.submit(_plain_loop, side, seconds).result())
                sensors.stop()
            on, off = statistics.fmean(rates[True]), statistics.fmean(rates[False])
            error = 100 * math.hypot(*(statistics.stdev(one) / math.sqrt(len(one)) for one in rates.values())) / off
            what = f"bf16 at {side}³ lost to the sampler ({len(samples)} samples; standard error {error:.2f}), %"
            yield ceiling(what, 100 * (1 - on / off), 0.5)


def main() -> None:
    every = (quick, standard, busy, compute, checks, bandwidth, busy_bandwidth, memory, together, stress, sampler)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--gpu", type=int, default=0, help="the card's index in nvidia-smi")
    parser.add_argument("--runs", type=int, default=3, help="how many of quick, and of busy")
    parser.add_argument("--turns", type=int, default=9, help="how many beside nvbandwidth; at least 2")
    parser.add_argument("--keep", type=Path, help="a folder for the runs of quick, standard and busy")
    parser.add_argument("--earlier", metavar="PYTHON", type=os.path.abspath, help="one that has an earlier release")
    for peer in ("mamf-finder", "nvbandwidth", "cuda-memtest", "gpu-burn"):
        parser.add_argument(
            f"--{peer}", type=lambda path: Path(path).resolve(strict=True), help="its path; else its rows are left out"
        )
    given = parser.parse_args()
    card = nvml.read_card(given.gpu)
    given.uuid, given.profile = card.uuid, profile_name(card)
    # With one card there is nothing to hide, and hiding costs the product a second import of torch.
    if nvml.count_cards() > 1:
        os.environ["CUDA_VISIBLE_DEVICES"] = card.uuid
    print(f"{card.model}, driver {card.driver}\n")
    print_table(row for name in given.only for row in parts[name](given))


if __name__ == "__main__":
    main()
