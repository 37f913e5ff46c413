"""Compute: matrix multiplication in each number format, integer operations, and kernel launches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from packaging.version import Version
from pydantic import model_validator

from pytest_gpuaccept.core import DTYPES, Action, Dtype, Message, Rate, Result, advise, msg
from pytest_gpuaccept.core.group import Check, Diagnosis, Group, Rule, Symptoms
from pytest_gpuaccept.core.load_metrics import CHECK_SPEED, WRONG_RESULT
from pytest_gpuaccept.core.metric import Metric, Noise
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.core.remedies import REPLACE_CARD
from pytest_gpuaccept.core.settings import Count, Durations, Layout, Shape, Side, Table, by_level
from pytest_gpuaccept.core.spread import percent_spread
from pytest_gpuaccept.groups.compute.titles import TITLES

BATCHED_DTYPES = ("fp64", "fp32")
ONE_LAYOUT = ("fp8", "fp4")
ELEMENTWISE = ("int32", "int8", "int4_unpack")
SPEED_UNITS = ("TFLOPS", "TOPS")
# Like cards on one software stack do the same work per clock, to well within this.
_ALIKE_PER_CLOCK = 0.85
# An earlier run could derive none, and is judged as it was.
_FLOORS_SINCE = Version("0.5")


class Gemm(Table):
    former_defaults = {"warmup": (1, 2, 5), "duration": (1, 4, 20)}

    # The power limit holds the rate down within 0.2 s. The rate then dips once a second, so whole seconds are timed.
    warmup: Durations = by_level(0.3, 1, 5)
    duration: Durations = by_level(1, 2, 20)
    shape: dict[Dtype, Shape] = {}
    # Tried too for a shape that is given, but for those of ONE_LAYOUT. The fastest counts.
    other_layouts: list[Layout] = []

    @model_validator(mode="after")
    def _shapes_that_run(self) -> "Gemm":
        for dtype, shape in self.shape.items():
            if dtype in ONE_LAYOUT and shape.layout != "nt":
                raise ValueError(f"shape.{dtype}.layout must be 'nt', the only layout in which {dtype.upper()} runs")
            if dtype == "fp4" and shape.k % 128:
                raise ValueError("shape.fp4.k must be a multiple of 128")
        return self


class Batched(Table):
    former_defaults = {"duration": (0.4, 2, 10)}

    size: Side = 2048
    batch: Count = 10
    duration: Durations = by_level(0.4, 1, 10)


class Elementwise(Table):
    former_defaults = {"duration": (0.2, 2, 10)}

    elements: Count = 2**26
    duration: Durations = by_level(0.2, 1, 10)


@dataclass(frozen=True, kw_only=True)
class GemmRate(Rate):
    burst: float | None
    multiprocessors: int | None
    products: int
    checked_by: str
    emulated: bool = False


@dataclass(frozen=True, kw_only=True)
class Launches(Result):
    latency: float
    interval: float


# fmt: off
def _metrics() -> Iterator[Metric]:
    metric = partial(Metric, group="compute", better="higher", symptom="speed", advice=CHECK_SPEED)
    wrong = partial(metric, better="lower", symptom="wrong", built_in="always-zero", advice=WRONG_RESULT)
    per_clock = msg("Sustained work in one clock cycle of one multiprocessor")
    wrong_elements = msg("Elements that differ from the exact answer or the reference")
    for dtype in DTYPES:
        unit, op = ("TOPS", "OP") if dtype == "int8" else ("TFLOPS", "FLOP")
        since = "0.5" if dtype == "fp4" else "0"
        gemm = partial(metric, check="test_gemm", variant=dtype, since=since)
        yield gemm(f"gemm.{dtype}", unit, msg("Sustained matrix multiplication on random data"), headline=True, margin=0.1, by_method=dtype == "int8")
        yield gemm(f"gemm_burst.{dtype}", unit, msg("The median of five 5 ms windows after a rest"), headline=True)
        yield gemm(f"gemm_per_watt.{dtype}", f"G{op}/J", msg("Sustained work over mean power"))
        yield gemm(f"gemm_per_clock.{dtype}", f"{op}/cycle", per_clock, symptom="per_clock")
        yield wrong(f"gemm_wrong.{dtype}", "", wrong_elements, check="test_gemm", variant=dtype, since=since)
        yield gemm(f"gemm_products.{dtype}", "", msg("Products made and checked"), symptom="", since=max(since, "0.4"))
        yield gemm(f"gemm_spread.{dtype}", "%", msg("(fastest - slowest) / mean, among cards of one model"), check="test_gemm_spread",
                   better="lower", headline=True, spread=percent_spread)
    for name in BATCHED_DTYPES:
        batched = partial(metric, check="test_gemm_batched", variant=name)
        yield batched(f"gemm_batched.{name}", "TFLOPS", msg("Sustained batched matrix multiplication"), headline=True, margin=0.1)
        yield batched(f"gemm_batched_per_clock.{name}", "FLOP/cycle", per_clock, symptom="per_clock")
        yield wrong(f"gemm_batched_wrong.{name}", "", wrong_elements, check="test_gemm_batched", variant=name)
    for name in ELEMENTWISE:
        work = msg("Two nibbles and an add: 3 operations a byte") if name == "int4_unpack" else msg("Xor and add: 2 operations an element")
        yield metric(f"elementwise.{name}", "GOPS", work, check="test_elementwise", variant=name, headline=True, margin=0.1)
        yield wrong(f"elementwise_wrong.{name}", "", msg("Elements that differ from the CPU's answer"), check="test_elementwise", variant=name)
    launch = partial(metric, check="test_launch_latency", better="lower", symptom="busy", host_bound=True,
                     advice=advise(Action.INSPECT, "Look at the CPU governor, NUMA binding and host load."))
    yield launch("launch.latency", "us", msg("Median time to launch a tiny kernel and see it finish"), headline=True)
    yield launch("launch.interval", "us", msg("Time for each launch when many are queued"))
    yield wrong("launch.wrong", "", msg("Launches that had no effect"), check="test_launch_latency")
# fmt: on


def _wrong_arithmetic(seen: Symptoms) -> Diagnosis | None:
    explanation = msg("{card} computes wrong results", card=seen.card.name)
    return Diagnosis(explanation, REPLACE_CARD) if seen.failing("wrong") else None


def _slow_software(seen: Symptoms) -> Diagnosis | None:
    found = next(iter(seen.failing("per_clock", ("warned", "failed"))), None)
    if not found or found.value is None or seen.failing("slowdown"):
        return None
    # If a like card does better on the same software, the software is not what is slow.
    if found.others and found.value < _ALIKE_PER_CLOCK * found.others[1]:
        return None
    params = {"card": seen.card.name, "method": found.method, "value": found.value, "unit": found.unit}
    remedy = advise(Action.FIX_SETUP, "Look at the torch, CUDA and cuBLAS versions, and at the shape and layout.")
    return Diagnosis(msg("{card} ran a slow software path ({method}: {value:.0f} {unit})", **params), remedy)


def _speed_without_a_floor(run: Run) -> Iterator[Message]:
    """Like cards can all be slow alike, so their agreement is not enough."""
    speeds = [m for m in run.measurements if m.unit in SPEED_UNITS and m.value is not None]
    floored = {m.subject for m in speeds if m.limit and m.limit.min and m.limit.severity == "fail"}
    timed = {m.subject for m in speeds if m.metric.startswith("gemm.")}
    cards = [card.name for card in run.tested_cards if card.is_gpu and card.name in timed - floored]
    if cards and run.made_by >= _FLOORS_SINCE:
        yield no_floor(cards)


def no_floor(cards: list[str]) -> Message:
    return msg("the speed of {cards}: the profile states no floor, and none could be derived", cards=cards)


_GEMM = Check(settings=("workload.gemm.warmup", "workload.gemm.duration", "workload.gemm.shape.{variant}*"))
GROUP = Group(
    "compute",
    list(_metrics()),
    checks={
        "test_gemm": replace(_GEMM, overlaid=("fp32", "fp16", "bf16", "int8")),
        "test_gemm_spread": _GEMM,
        "test_gemm_batched": Check(settings=("workload.batched.*",)),
        "test_elementwise": Check(settings=("workload.elementwise.*",), overlaid=ELEMENTWISE),
        "test_launch_latency": Check(settings=(), light_load=True),
    },
    settings={"gemm": Gemm, "batched": Batched, "elementwise": Elementwise},
    noise={
        "gemm_products.*": None,
        "elementwise.* gemm.* gemm_batched.*": Noise(0.03),
        "gemm_burst.* gemm*_per_clock.*": Noise(0.05),
        "gemm_spread.*": Noise(amount=3),
    },
    not_covered=_speed_without_a_floor,
    rules=[
        Rule(20, "wrong_arithmetic", _wrong_arithmetic, {"wrong"}),
        Rule(160, "slow_software", _slow_software, {"speed", "per_clock"}, "evidence"),
    ],
    titles=TITLES,
    key_figures=("gemm.bf16", "gemm.fp16", "gemm.fp32"),
    lasting=("wrong", "wrong_arithmetic"),
)
