"""`run.json`: the one record of a run. Outcomes in it are derived from the rest, by `judging`."""

import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from pytest_gpuaccept.model.device import Card
from pytest_gpuaccept.model.faults import Problem
from pytest_gpuaccept.model.metric import Metric
from pytest_gpuaccept.model.names import HOST, Kind, Level, Verdict
from pytest_gpuaccept.model.profile import Limit, Profile
from pytest_gpuaccept.model.rdma import CROSS_NODE_CHECK, Port
from pytest_gpuaccept.model.settings import Workload
from pytest_gpuaccept.model.waiver import Waiver

RECORD_FORMAT = 1
# Holds what belongs to no check: an interruption, an empty selection, an event after the last load.
WHOLE_RUN = "gpuaccept/test_run.py::test_whole_run"
GPU_COUNT = "gpuaccept/test_inventory.py::test_gpu_count"
BETWEEN_HOSTS = "gpuaccept/test_between_hosts.py"
HOST_PAIR, ALL_HOSTS = f"{BETWEEN_HOSTS}::test_host_pair", f"{BETWEEN_HOSTS}::test_all_hosts"

_SUBJECT_IN_AN_ID = re.compile(r"\[([gc]pu\d+(>[gc]pu\d+)?|[\w.-]+:\d+)-?")

Outcome = Literal["passed", "failed", "waived", "warned", "recorded", "unknown"]


class Measurement(BaseModel):
    metric: str
    subject: str
    # None stands for NaN and infinity too, which JSON cannot hold; `detail` says which.
    value: float | None
    unit: str
    check: str
    method: str = ""
    detail: str = ""
    # The card whose profile judges the value, and to which a failure is put down.
    card: str | None = None
    # What the card says of itself, such as its default power limit.
    reference: float | None = None
    # The lowest and highest value of like cards under the same load.
    others: tuple[float, float] | None = None
    # What a spread among like cards was worked out from, by card.
    among: dict[str, float | str] | None = None
    limit: Limit | None = None
    percent_of_peak: float | None = None
    outcome: Outcome = "recorded"

    @property
    def phase(self) -> str:
        """The check and its variant, whatever the card: test_gemm[fp16]."""
        return _SUBJECT_IN_AN_ID.sub("[", self.check.rpartition("::")[2]).removesuffix("[]")


class Observation(BaseModel):
    fact: str
    subject: str
    value: str | None
    check: str
    expected: list[str] | None = None
    outcome: Outcome = "recorded"


class Finding(BaseModel):
    """One way in which a case fell short."""

    subject: str
    kind: Kind
    text: str
    symptom: str = ""
    cause: str = ""
    explanation: str = ""
    remedy: str = ""
    # The metric or fact, where one was read and fell short.
    metric: str = ""


class Waived(BaseModel):
    finding: Finding
    waiver: Waiver


class Case(BaseModel):
    id: str
    group: str = ""
    check: str = ""
    variant: str = ""
    cards: list[str] = []
    port: str = ""
    site: bool = False
    selected: bool = True
    finished: bool = False
    seconds: float = 0
    loaded: list[str] = []
    problems: list[Problem] = []
    not_applicable: str | None = None
    unavailable: str | None = None
    outcome: Literal["passed", "failed", "waived", "skipped", "not run", "deselected"] = "not run"
    kind: Kind | None = None
    findings: list[Finding] = []
    waived: list[Waived] = []
    message: str = ""

    @property
    def was_judged(self) -> bool:
        return self.outcome in ("passed", "failed", "waived")

    @property
    def requirements(self) -> set[str]:
        """The words of a profile's `require` that bind it."""
        if self.id in (HOST_PAIR, ALL_HOSTS):
            return {"nccl_peer"}
        return {CROSS_NODE_CHECK: {"rdma_peer"}, "test_port_count": {"rdma", "rdma_peer"}}.get(self.check, {self.group})

    @property
    def phase(self) -> str:
        return f"{self.check}[{self.variant}]" if self.variant else self.check


class Cause(BaseModel):
    """One explanation, with the cases that it accounts for."""

    cause: str
    kind: Kind
    subjects: list[str]
    text: str
    cases: list[str]
    # The end of `text`, which says what to do.
    remedy: str = ""


class Rejudged(BaseModel):
    """Where a record came from that was judged again after its run."""

    at: datetime
    original: str
    profile: str
    verdict: Verdict
    # What really ran, for the host and for each card.
    workloads: dict[str, Workload]


class Run(BaseModel):
    format: Literal[1] = 1
    host: str
    verdict: Verdict = "INCOMPLETE"
    causes: list[Cause] = []
    not_covered: list[str] = []
    notes: list[str] = []
    started: datetime
    ended: datetime | None = None
    interrupted: bool = False
    command: list[str] = []
    level: Level
    strict: bool = False
    overrides: list[str] = []
    software: dict[str, str] = {}
    profile: Profile
    card_profiles: dict[str, Profile] = {}
    cards: list[Card] = []
    ports: list[Port] = []
    cases: list[Case] = []
    measurements: list[Measurement] = []
    observations: list[Observation] = []
    rejudged: Rejudged | None = None
    # When a fleet run added the evidence from between hosts.
    amended: datetime | None = None

    def profile_of(self, card: str | None) -> Profile:
        return self.card_profiles.get(card or "", self.profile)

    def workload_of(self, card: str | None) -> Workload:
        """As it ran, whatever profile judges it now."""
        if self.rejudged:
            return self.rejudged.workloads.get(card or HOST) or self.rejudged.workloads[HOST]
        return self.profile_of(card).workload

    def fact(self, name: str) -> str | None:
        return next((seen.value for seen in self.observations if seen.fact == name and seen.value), None)

    def metric_of(self, measured: Measurement) -> Metric:
        return self.profile_of(measured.card).catalogue[measured.metric]

    @property
    def versions(self) -> dict[str, str]:
        seen = {name: self.fact(name) for name in ("driver", "toolkit", "runtime", "torch")}
        seen["driver"] = seen["driver"] or next((card.driver for card in self.cards if card.driver), None)
        return self.software | {name: version for name, version in seen.items() if version}

    @property
    def tested_cards(self) -> list[Card]:
        return [card for card in self.cards if card.selection == "selected"]

    def card(self, name: str | None) -> Card | None:
        return next((card for card in self.cards if card.name == name), None)

    def label(self, subject: str) -> str:
        card = self.card(subject)
        return card.label if card else subject
