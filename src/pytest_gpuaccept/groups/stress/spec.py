"""Stress: a long burn of all cards at once, a pulsed one, and a soak."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from packaging.version import Version
from pydantic import Field, model_validator

from pytest_gpuaccept.core import LEVELS, Action, Level, Message, Result, advise, msg
from pytest_gpuaccept.core.group import Check, Diagnosis, Group, Rule, Symptoms
from pytest_gpuaccept.core.load_metrics import CHECK_COOLING, CHECK_SPEED, SENSOR_NAMES, WRONG_RESULT
from pytest_gpuaccept.core.metric import Metric, Noise
from pytest_gpuaccept.core.settings import Durations, Seconds, Shape, Table, by_level, in_unit
from pytest_gpuaccept.core.spread import absolute_spread
from pytest_gpuaccept.groups.stress.soak_spec import FREE_THE_HOST, NOT_FULLY_LOADED, SOAK_CHECK, Soak, soak_metrics
from pytest_gpuaccept.groups.stress.titles import TITLES

LEAST_OF_DURATION = 0.95
_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.02, 2
_FEWEST_PERIODS, _MOST_PERIODS = 5, 13
FloatDtype = Literal["fp64", "fp32", "tf32", "fp16", "bf16"]


class Stress(Table):
    # None rotates through all that the card has.
    dtype: FloatDtype | None = None
    # Of the plain products that give the throughput, unless `dtype` names one for the whole burn.
    timed_dtype: FloatDtype = "fp16"
    shape: Shape | None = None
    memory_share: Annotated[float, in_unit("%"), Field(ge=1, le=95)] = 90
    duration: Durations = by_level(10, 120, 1800)
    pulsed: Durations = by_level(3, 15, 120)
    # None sweeps it.
    pulse_period: Seconds | None = None
    window: Seconds = 1
    rest: Durations = by_level(1.5, 5, 30)

    @model_validator(mode="after")
    def _long_enough(self) -> "Stress":
        if any(self.duration.at(level) < 5 * self.window for level in LEVELS):
            raise ValueError(f"duration must span at least 5 windows of {self.window:g} s, or jitter cannot be judged")
        return self

    def pulses(self, level: Level) -> list[float]:
        """The period of each. A sweep shares the time out evenly, and gives every period at least one pulse."""
        left = self.pulsed.at(level)
        if self.pulse_period:
            return [self.pulse_period] * max(1, round(left / self.pulse_period))
        steps = min(_MOST_PERIODS, max(_FEWEST_PERIODS, int(left / _LONGEST_PERIOD)))
        longest, pulses = min(_LONGEST_PERIOD, max(left * 2 / 3, _SHORTEST_PERIOD)), list[float]()
        for step in reversed(range(steps)):
            period = _SHORTEST_PERIOD * (longest / _SHORTEST_PERIOD) ** (step / (steps - 1))
            count = max(1 if step else 10, round(left / (step + 1) / period))
            pulses, left = [period] * count + pulses, left - count * period
        return pulses

    def as_before(self, version: Version) -> "Stress":
        if version >= Version("0.4"):
            return self
        return self.model_copy(
            update={
                "dtype": self.dtype or self.timed_dtype,
                "timed_dtype": "fp16",
                "pulse_period": self.pulse_period or 1,
            }
        )


@dataclass(frozen=True, kw_only=True)
class Burn(Result):
    dtypes: list[str]
    checked_by: str
    products: int
    wrong_in_products: tuple[int, Message]
    wrong_in_copies: tuple[int, Message]
    # Before the pulsed part.
    seconds_loaded: float
    multiprocessors: int | None
    digest: str
    # None if a wrong product ended the burn before its steady part.
    rate: float | None
    jitter: float | None
    droop: float | None
    # When the plain products were timed. `steady` is that of the mixed work.
    timed: tuple[float, float]
    rest_before: tuple[float, float]
    pulsed: tuple[float, float]
    rest_after: tuple[float, float]


# fmt: off
def _metrics() -> Iterator[Metric]:
    minor = partial(Metric, group="stress", check="test_stress", better="lower", advice=CHECK_COOLING)
    metric = partial(minor, headline=True)
    wrong = partial(metric, symptom="wrong", built_in="always-zero", advice=WRONG_RESULT)
    yield wrong("stress.wrong", "", msg("64-bit words of any product that differ from the confirmed reference"))
    yield wrong("stress.copy_wrong", "", msg("64-bit words of any copy that differ from the original"), symptom="memory", since="0.4")
    yield minor("stress.products", "", msg("Products made and checked"), better="higher")
    yield minor("stress.seconds", "s", msg("Time really spent under the steady load; at least 95% of the duration"), better="higher",
                kind="evidence", symptom="short_burn", built_in="reference", advice=FREE_THE_HOST)
    yield minor("stress.pulsed_seconds", "s", msg("Time really spent under the pulsed load"), better="higher", kind="evidence", advice=FREE_THE_HOST, since="0.5")
    speed = partial(metric, symptom="speed", better="higher")
    yield speed("stress.throughput", "TFLOPS", msg("Throughput of the plain products that end the burn, checking included"), advice=CHECK_SPEED, host_bound=True, margin=0.1)
    yield speed("stress.jitter", "%", msg("Standard deviation of each second's throughput, over the mean"), better="lower", host_bound=True)
    yield speed("stress.droop", "%", msg("Throughput lost from the first third of the steady part to the last"), better="lower", host_bound=True)
    yield speed("stress.power_mean", "W", msg("Steady mean power: was the card really loaded?"), kind="evidence", margin=0.15, advice=NOT_FULLY_LOADED, sensor="power")
    yield speed("stress.power_of_limit", "%", msg("Steady mean power over the card's power limit"), kind="evidence", advice=CHECK_SPEED)
    yield speed("stress.memory_busy", "%", msg("Steady mean share of the time in which the memory was at work"), kind="evidence", advice=CHECK_SPEED, since="0.4")
    yield speed("stress.clock_lowest", "MHz", msg("The lowest steady core clock"), margin=0.2, sensor="clock")
    for sensor, name in SENSOR_NAMES.items():
        yield metric(f"stress.temp_{sensor}", "°C", msg("The highest {sensor}, against the card's own threshold", sensor=name), at_power="stress.power_mean",
                     symptom="heat", built_in="reference", chart="bars")
    yield minor("stress.per_clock", "FLOP/cycle", msg("Sustained work in one clock cycle of one multiprocessor"), better="higher", symptom="per_clock", advice=CHECK_SPEED)
    yield minor("stress.idle_power", "W", msg("Mean power just before the load"))
    yield minor("stress.idle_temp", "°C", msg("Mean GPU temperature just before the load"))
    yield minor("stress.ramp_time", "s", msg("Time for power to make 90% of its rise"))
    yield minor("stress.overshoot", "%", msg("The highest power before the steady part, over the steady mean"))
    yield minor("stress.ripple", "W", msg("Standard deviation of steady power"))
    yield metric("stress.pulse_swing", "W", msg("Highest less lowest power in the pulsed phase"), better=None)
    yield minor("stress.fall_time", "s", msg("Time for power to make 90% of its fall"))
    yield minor("stress.cooling", "°C", msg("Fall of the GPU temperature by the end of the cool-down"), better="higher")
    yield wrong("stress.disagreement", "", msg("Cards whose product differs from that of most like cards"), check="test_stress_balance")
    balance = partial(metric, check="test_stress_balance")
    yield balance("stress.temp_spread", "°C", msg("Hottest less coolest steady mean, among like cards"), symptom="warm", spread=absolute_spread)
    yield balance("stress.power_spread", "W", msg("Highest less lowest steady mean power, among like cards"), symptom="speed",
                  spread=partial(absolute_spread, suspect_lowest=True), advice=advise(Action.INSPECT, "Look at the power limit and the cooling of the card named."))
# fmt: on


def _short_burn(seen: Symptoms) -> Diagnosis | None:
    if not seen.failing("short_burn"):
        return None
    params = {"card": seen.card.name, "seconds": seen.shown("stress.seconds", "soak.seconds")}
    return Diagnosis(msg("{card} was under load for only {seconds} of its burn", **params), FREE_THE_HOST)


GROUP = Group(
    "stress",
    [*_metrics(), *soak_metrics()],
    checks={"test_soak": SOAK_CHECK}
    | dict.fromkeys(("test_stress", "test_stress_balance"), Check(settings=("workload.stress.*",))),
    settings={"stress": Stress, "soak": Soak},
    rules=[Rule(105, "short_burn", _short_burn, {"short_burn", "speed", "per_clock"}, "evidence")],
    noise={
        # A count of work done, and the shape of a power curve, say more of the moment than of the machine.
        "stress.products stress.pulsed_seconds stress.*_time stress.overshoot stress.ripple stress.pulse_swing stress.cooling stress.idle_* soak.*": None,
        "stress.throughput": Noise(0.03),
        "stress.seconds stress.per_clock stress.power_mean stress.power_of_limit stress.memory_busy": Noise(0.05),
        "stress.jitter stress.droop": Noise(amount=3),
        "stress.power_spread": Noise(0.4, 20),
        "stress.clock_lowest": Noise(0.15),
    },
    titles=TITLES,
    key_figures=("stress.power_mean", "stress.temp_edge", "stress.temp_junction", "stress.throughput"),
)
