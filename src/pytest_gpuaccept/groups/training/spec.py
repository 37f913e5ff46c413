"""Data-parallel training of a transformer on all the cards."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, StrictInt, model_validator

from pytest_gpuaccept.core import LEVELS, Action, Result, advise, msg
from pytest_gpuaccept.core.group import Check, Diagnosis, Evidence, Failure, Group, Rule, Symptoms
from pytest_gpuaccept.core.metric import CORRUPTED_BETWEEN_CARDS, Metric, Noise
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.core.settings import Count, Counts, Table, by_level
from pytest_gpuaccept.evaluation.causes import put_down_to
from pytest_gpuaccept.evaluation.limits import percent_of
from pytest_gpuaccept.groups.training.titles import TITLES

_SLOW_CARD_CAUSES = (
    "heat", "hot_room", "power_brake", "brake_by_supply_input", "brake_by_supply_fault", "power_cap", "clock_setting",
    "low_clock",
)  # fmt: skip


class Training(Table):
    former_defaults = {"steps": (10, 50, 500)}

    dtype: Literal["bf16", "fp16", "fp32"] = "bf16"
    layers: Count = 28
    width: Annotated[StrictInt, Field(ge=32, multiple_of=32)] = 2048
    vocabulary: Annotated[StrictInt, Field(ge=64)] = 50304
    sequence: Annotated[StrictInt, Field(ge=8)] = 2048
    batch: Count = 8
    warmup: Counts = by_level(3, 5, 10)
    steps: Counts = by_level(7, 30, 500)

    @model_validator(mode="after")
    def _long_enough(self) -> "Training":
        if any(self.warmup.at(level) + self.steps.at(level) < 8 for level in LEVELS):
            raise ValueError("warmup and steps must come to at least 8, or the loss cannot be seen to fall")
        return self

    @property
    def multiplied_parameters(self) -> int:
        return (12 * self.layers * self.width + self.vocabulary) * self.width

    @property
    def operations_a_token(self) -> int:
        """Forward and backward. Causal attention needs half of the scores, so only half are counted."""
        return 6 * self.multiplied_parameters + 6 * self.layers * self.sequence * self.width


@dataclass(frozen=True, kw_only=True)
class Trained(Result):
    """Its method ends with the dtype that ran."""

    parameters: int
    batch: int
    sequence: int
    warmup: int
    operations_a_token: int
    # `timings` are the timed steps; these are the card's own share of each.
    own_seconds: list[float]
    # Of every step, warm-up included. None is a step whose loss or gradient was not finite.
    losses: list[float | None]
    peak_bytes: int | None
    digest: str


# fmt: off
def _metrics() -> Iterator[Metric]:
    metric = partial(Metric, group="training", check="test_training", better="higher", symptom="team_speed", headline=True,
                     advice=advise(Action.INSPECT, "Look at the other groups' results, NCCL's settings, host load, and the torch and CUDA versions."))
    timed = partial(metric, host_bound=True)
    setting = partial(metric, kind="evidence", symptom="small_model", advice=advise(Action.FIX_SETUP, "Free the cards' memory, or change [workload.training]."))
    yield setting("training.parameters", "million", msg("Parameters of the model"))
    yield setting("training.batch", "", msg("Sequences that each card takes in a step"))
    yield setting("training.sequence", "", msg("Tokens in a sequence"))
    yield setting("training.steps", "", msg("Timed steps"))
    yield setting("training.warmup", "", msg("Steps before those"))
    yield timed("training.step_time", "ms", msg("Mean time of a step, on the slowest card"), better="lower")
    yield timed("training.jitter", "%", msg("Standard deviation of the step time, over the mean"), better="lower")
    yield timed("training.tokens", "tokens/s", msg("Tokens trained on by all cards"), margin=0.1, by_count=True)
    yield timed("training.samples", "samples/s", msg("Sequences trained on by all cards"))
    yield timed("training.throughput", "TFLOPS", msg("The model's operations on each card: 6 a parameter and token, and causal attention"))
    yield timed("training.of_peak", "%", msg("That, over the profile's GEMM peak in the same dtype"))
    yield metric("training.peak_memory", "GiB", msg("The most memory that torch had in use on the card"), better=None)
    yield timed("training.own_time", "ms", msg("The card's own forward and backward pass, without waiting for others"), better="lower", symptom="speed")
    yield timed("training.lag", "%", msg("That, beyond the median of the other like cards"), better="lower", symptom="straggler")
    wrong = partial(metric, better="lower", symptom="team_wrong", built_in="always-zero", advice=CORRUPTED_BETWEEN_CARDS, headline=False)
    yield wrong("training.final_loss", "", msg("Mean loss of the cards in the last step"), built_in=None, headline=True)
    yield wrong("training.loss_fall", "%", msg("Fall of the loss from the first step to the median of the second half; at least 1%"), better="higher", built_in="reference")
    yield wrong("training.nonfinite", "", msg("Steps whose loss or gradient is NaN or infinite, on the cards that had one first"), symptom="wrong")
    yield wrong("training.diverged", "", msg("Cards whose final weights differ from those of most like cards"), of_like_cards=True)
# fmt: on


def share_of_peak(profile: Profile, method: str, throughput: float | None) -> float | None:
    return percent_of(throughput, profile.peak.get(f"gemm.{method.rpartition(' ')[2]}"))


def _add_share_of_peak(evidence: Evidence) -> None:
    taken, evidence.measurements = [m for m in evidence.measurements if m.metric != "training.of_peak"], []
    for measured in taken:
        evidence.measurements.append(measured)
        if measured.metric == "training.throughput":
            share = share_of_peak(evidence.run.profile, measured.method, measured.value)
            evidence.measurements.append(measured.replace(metric="training.of_peak", unit="%", value=share))


def _straggler(seen: Symptoms) -> Diagnosis | None:
    if not seen.failing("straggler"):
        return None
    params = {"card": seen.card.name, "lag": seen.shown("training.lag")}
    text = msg("{card} holds the other cards back: its own share of a step takes {lag} longer than theirs", **params)
    return Diagnosis(text, advise(Action.INSPECT, "Look at its clocks and cooling, and at the CPUs that feed it."))


def _attribute(_run: Run, failures: list[Failure]) -> list[Failure]:
    """A straggler is explained by whatever another check found to slow that card."""
    slowed = {finding.subject: finding for _, finding in failures if finding.cause in _SLOW_CARD_CAUSES}
    return [(case, put_down_to(slowed.get(f.subject), f) if f.cause == "straggler" else f) for case, f in failures]


GROUP = Group(
    "training",
    list(_metrics()),
    checks={"test_training": Check(review=_add_share_of_peak)},
    settings={"training": Training},
    noise={
        "training.peak_memory training.final_loss training.loss_fall": None,
        "training.tokens training.samples training.throughput training.of_peak training.*_time": Noise(0.05),
        "training.jitter training.lag": Noise(amount=3),
    },
    rules=[Rule(140, "straggler", _straggler, ("straggler", "team_speed"))],
    attribute=_attribute,
    titles=TITLES,
    key_figures=("training.tokens",),
)
