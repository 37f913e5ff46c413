"""What a group of checks declares to the core. Its functions are pure: they run whenever a record is evaluated."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.findings import Finding, Problem
from pytest_gpuaccept.core.line_prefixes import Parser
from pytest_gpuaccept.core.messages import Message, Remedy
from pytest_gpuaccept.core.metric import Fact, Metric, Noise
from pytest_gpuaccept.core.record import Case, Measurement, Observation, Run
from pytest_gpuaccept.core.registry import registry
from pytest_gpuaccept.core.settings import Table
from pytest_gpuaccept.core.units import format_quantity
from pytest_gpuaccept.names import Kind

# The symptoms of slow work by two cards, and by all. Whatever slows one of those cards explains them.
SHARED_SPEED = ("pair_speed", "team_speed")

Failure = tuple[Case, Finding]


@dataclass
class Evidence:
    """What one case recorded, before it is held against the profile. A group's `review` may change it.

    Measurements and observations go back into the record, so a review must give the same result on its own output.
    """

    run: Run
    case: Case
    measurements: list[Measurement]
    observations: list[Observation]
    problems: list[Problem]
    not_applicable: Message | None
    # By metric, why its value cannot be held against this profile without a new run.
    needs_new_run: dict[str, Message] = field(default_factory=dict)
    # Subjects that this profile would not have tested. Their values stay in the record, and are held against nothing.
    ignored: set[str] = field(default_factory=set)
    # The run has yet to begin, and the cases that have not run are taken to pass.
    ahead: bool = False


@dataclass(frozen=True)
class Symptoms:
    """One card's evaluated measurements around a failure."""

    run: Run
    card: Card
    measurements: Sequence[Measurement]

    def get(self, *metrics: str) -> Measurement | None:
        return next((m for m in self.measurements if m.metric in metrics and m.value is not None), None)

    def failing(self, symptom: str, outcomes: tuple[str, ...] = ("failed",)) -> list[Measurement]:
        short = (m for m in self.measurements if m.value is not None and m.outcome in outcomes)
        return [m for m in short if self.run.metric_of(m).symptom == symptom]

    def shown(self, *metrics: str) -> str:
        """The first that has a value, rounded and with its unit; else empty."""
        found = self.get(*metrics)
        return format_quantity(round(found.value), found.unit) if found and found.value is not None else ""


class Diagnosis(NamedTuple):
    # A sentence that begins with the card's name.
    explanation: Message
    remedy: Remedy


@dataclass(frozen=True)
class Rule:
    """One cause. Of the rules that explain a symptom and that the measurements show, the lowest rank wins."""

    rank: int
    cause: str
    shows: Callable[[Symptoms], Diagnosis | None]
    explains: Collection[str]
    # Set where the cause decides the kind of every failure that it explains.
    kind: Kind | None = None
    # What it explains was really measured, so a waiver covers that though the hardware is not blamed.
    waivable: bool = False


@dataclass(frozen=True)
class Check:
    """What the core must know of one test function, where the defaults do not fit."""

    # Patterns of the profile keys that shape its load, such as workload.gemm.shape.{variant}*. By default, all of its
    # group's tables. A saved run is evidence for a profile only where these agree.
    settings: tuple[str, ...] | None = None
    # The words of a profile's `require` that bind it. By default, its group.
    required_by: tuple[str, ...] | None = None
    # Whatever depends on the profile is decided here, and never in the test function.
    review: Callable[[Evidence], None] | None = None
    # What a case must record beyond the metrics that name its check: patterns of metrics, such as wrong.{variant},
    # and facts, which it owes where the profile expects them.
    also_records: tuple[str, ...] = ()
    # The causes of its problems that are measured shortfalls, which a waiver may cover.
    waivable: tuple[str, ...] = ()
    # Those that only follow from a failed measurement, and are dropped beside one.
    consequences: tuple[str, ...] = ()
    # For a check that an ordinary run does not collect: the advice where a limit needs it.
    to_run_it: Remedy | None = None
    # It uses only links, or hardly the card, so the reports do not compare its power and temperatures.
    light_load: bool = False
    # The variants whose power and utilisation the report draws over one another.
    overlaid: tuple[str, ...] = ()
    # It reads the machine's state, in a moment. So it runs in every retest, and before a run to see what is missing.
    reads_state: bool = False
    # It cannot leave a card out, so a retest of one card is one of all.
    all_or_none: bool = False
    # Whether its cards' workers import torch early. By default, if it takes `loads` or `ranks`.
    starts_torch: bool | None = None
    # Only `gpuaccept check` runs it, so no acceptance owes it, or the metrics that name it.
    between_jobs: bool = False
    # The state that it reads can pass unmended, as a log's does, so `gpuaccept check` remembers a fault in it.
    fleeting: bool = False
    # What it judges of the time since the last `gpuaccept check`. The next goes on from there only if it did.
    follows: Literal["counters", "kernel log"] | None = None
    # Whether a run at this level, under this profile and of this version has it at all.
    is_due: Callable[[Run], bool] = lambda run: True
    # Its cases are the hours of one long load. The report lists them with these metrics, and a fault gets its time.
    in_parts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Group:
    name: str
    metrics: Sequence[Metric]
    facts: Sequence[Fact] = ()
    checks: Mapping[str, Check] = field(default_factory=dict)
    # Unless a profile's `require` says otherwise.
    required: bool = True
    # The first version that had it.
    since: str = "0"
    # Its tables under `[workload]`, its keys under `[site]`, and its programs under `[site.tools]`.
    settings: Mapping[str, type[Table]] = field(default_factory=dict)
    site: type[Table] | None = None
    tools: tuple[str, ...] = ()
    # Short names of its metrics, by pattern; the first match wins. What a final * stands for is added in brackets.
    titles: Mapping[str, Message] = field(default_factory=dict)
    # Patterns of the metrics that stand for it in the terminal. The first two that were measured do.
    key_figures: tuple[str, ...] = ()
    # The causes that stay with a card which they say to replace, however well it does when it is tested again.
    lasting: tuple[str, ...] = ()
    # The causes that show at every load for as long as they hold, so that a pass shows them to be mended.
    conditions: tuple[str, ...] = ()
    parsers: Mapping[str, Parser] = field(default_factory=dict)
    # By patterns of metrics, split at spaces; the first match wins. None is a figure that is never compared.
    noise: Mapping[str, Noise | None] = field(default_factory=dict)
    # Causes that mean "this cannot run here", for which a check skips unless it is required.
    cannot_run: tuple[str, ...] = ()
    rules: Sequence[Rule] = ()
    # For a finding of any group that no rule explained; returns it unchanged if it cannot either.
    explain: Callable[[Run, Case, Finding], Finding] | None = None
    # Puts the failures of many cases down to the part behind them. The groups take turns, in running order.
    attribute: Callable[[Run, list[Failure]], list[Failure]] | None = None
    # As a check's `review`, for what belongs to no case. The other cases are evaluated by then.
    review_run: Callable[[Evidence], None] | None = None
    # What its checks can pass without showing. Where the group is required, that keeps a run PARTIAL.
    not_covered: Callable[[Run], Iterable[Message]] | None = None
    # Brings a record from before 0.3 up to date, in place.
    upgrade: Callable[[Run], None] | None = None


def declared_check(case: Case) -> Check:
    """A site's check has the defaults, even under the name of a shipped one."""
    return Check() if case.site else registry().checks.get(case.check) or Check()


def long_load_parts(run: Run) -> dict[str, str]:
    """By case id, the check of which it is one part. These repeat metrics that a shorter load has recorded too."""
    return {case.id: case.check for case in run.cases if declared_check(case).in_parts}
