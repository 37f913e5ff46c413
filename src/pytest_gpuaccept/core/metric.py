"""What a group declares of each number that it measures, and of each fact that it reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pytest_gpuaccept.core.messages import NO_REMEDY, Action, Message, Remedy, advise
from pytest_gpuaccept.core.patterns import CardPatterns, PairPatterns, Patterns, one_of
from pytest_gpuaccept.core.registry import registry
from pytest_gpuaccept.core.spread import Spread
from pytest_gpuaccept.names import Kind

if TYPE_CHECKING:
    from pytest_gpuaccept.core.record import Measurement

EVERY_LOAD = "every load"
COMPARE_WITH_THE_ORDER = advise(Action.INSPECT, "Compare the machine with the order.")
CHECK_COLLECTIVES = advise(
    Action.INSPECT,
    "Run with NCCL_DEBUG=INFO. Small messages point to latency, CPU binding and NUMA; large ones to the links.",
)
CORRUPTED_BETWEEN_CARDS = advise(
    Action.INSPECT,
    "Data was changed on its way between cards, or by one. See what the memory, compute, p2p and nvlink groups find.",
)

# zero: a maximum of 0 unless the profile says otherwise; warn-zero: the same, as a warning;
# always-zero: a maximum of 0 that no profile lifts; reference: no worse than what the card says of itself.
BuiltInLimit = Literal["zero", "warn-zero", "always-zero", "reference"]


@dataclass(frozen=True)
class Expected:
    """The key of `[expect]` that sets a metric's limit."""

    key: str
    annotation: Any
    # The minimum and maximum for the key's value; by default, exactly that value.
    bounds: Callable[[float], tuple[float, float | None]] = lambda value: (value, value)
    # Then `[limits]` may not name the metric.
    exclusive: bool = False


@dataclass(frozen=True)
class Noise:
    """How far a metric moves between two runs of one healthy machine. A change must pass both bounds."""

    share: float = 0.0
    amount: float = 0.0

    def covers(self, one: float, other: float) -> bool:
        return abs(one - other) <= max(self.share * max(abs(one), abs(other)), self.amount)


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    meaning: Message
    group: str = ""
    # The check that must measure it if it has a limit, and for which of its variants (any, if empty).
    check: str = ""
    variant: str = ""
    advice: Remedy = NO_REMEDY
    better: Literal["higher", "lower"] | None = None
    # The kind of failure that a broken limit is, and what the diagnosis takes it for.
    kind: Kind = "hardware"
    symptom: str = ""
    built_in: BuiltInLimit | None = None
    # The version that added that limit, where the metric is older. An earlier record is judged without it.
    built_in_since: str = ""
    expect: Expected | None = None
    waivable: bool = True
    # It compares like cards, so a machine with no two has none.
    of_like_cards: bool = False
    # For a metric that is recorded only when it is not zero: another, whose value shows that it was watched.
    witness: str = ""
    # The reading of a load that it is worked out from. If that falls silent, even an optional limit wants a value.
    sensor: str = ""
    # For a counter's growth by the second: the metric of that growth.
    rate_of: str = ""
    # For a metric over like cards: works it out from each card's own figure.
    spread: Callable[[Mapping[str, Any]], Spread] | None = None
    # Words a broken limit, where "is 7, below the minimum of 8" would not do.
    describe: "Callable[[Measurement], Message] | None" = None
    # Shown in the summary tables even when it has no limit.
    headline: bool = False
    # A heat map or a curve joins the metrics that differ only in their last segment. A calibrated headline has bars.
    chart: Literal["bars", "heat_map", "curve"] | None = None
    # For calibration: the share by which a good card may fall short of the usual value. None is not calibrated.
    margin: float | None = None
    # The value depends on the software path, so a limit holds for one method only.
    by_method: bool = False
    # Likewise for the count of cards.
    by_count: bool = False
    # Other work on the host can drag it down, and a broken limit is then missing evidence.
    host_bound: bool = False
    # It stands for results that like cards on the same software must give in every bit, on whichever host.
    is_fingerprint: bool = False
    # For `gpuaccept trend`: a count that no reset clears; for a temperature, the metric of the power at which it was
    # read; and the temperature of the air that cools the cards.
    lifelong: bool = False
    at_power: str = ""
    is_inlet: bool = False
    # The first version that measured it. A record of an earlier one does not owe it.
    since: str = "0"

    @property
    def is_growth(self) -> bool:
        return self.name.partition(".")[0].endswith("growth") and not self.rate_of

    @property
    def title(self) -> Message:
        """A short name for people. Its meaning stands in, where its group gives none."""
        return registry().title_of(self) or self.meaning


@dataclass(frozen=True)
class Fact:
    """An observation that is not a number. Its name is also a key of `[expect]`."""

    name: str
    meaning: Message
    kind: Kind = "hardware"
    # A vendor may know a better one, such as the command that mends a setting.
    remedy: Remedy = COMPARE_WITH_THE_ORDER
    # What is expected of a card that reports the fact, where the profile is silent.
    default: str | None = None
    default_only_warns: bool = False
    # Whether a profile may expect another value of each card, or of each pair.
    per: Literal["host", "card", "pair"] = "card"
    choices: tuple[str, ...] = ()

    @property
    def annotation(self) -> Any:
        patterns = {"host": Patterns, "card": CardPatterns, "pair": PairPatterns}[self.per]
        return Annotated[patterns, one_of(*self.choices)] if self.choices else patterns
