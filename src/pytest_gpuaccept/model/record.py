"""`run.json`: the one record of a run. Outcomes in it are derived from the rest, by `judging`."""

import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from pytest_gpuaccept.model.device import Card
from pytest_gpuaccept.model.faults import Problem
from pytest_gpuaccept.model.names import Kind, Level, Verdict
from pytest_gpuaccept.model.profile import Limit, Profile
from pytest_gpuaccept.model.rdma import CROSS_NODE_CHECK, Port

RECORD_FORMAT = 1
# Holds what belongs to no check: an interruption, an empty selection, an event after the last load.
WHOLE_RUN = "gpuaccept/test_run.py::test_whole_run"
GPU_COUNT = "gpuaccept/test_inventory.py::test_gpu_count"

_SUBJECT_IN_AN_ID = re.compile(r"\[([gc]pu\d+(>[gc]pu\d+)?|[\w.-]+:\d+)-?")

Outcome = Literal["passed", "failed", "warned", "recorded", "unknown"]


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
    outcome: Literal["passed", "failed", "skipped", "not run", "deselected"] = "not run"
    kind: Kind | None = None
    findings: list[Finding] = []
    message: str = ""

    @property
    def requirements(self) -> set[str]:
        """The words of a profile's `require` that bind it."""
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

    def profile_of(self, card: str | None) -> Profile:
        return self.card_profiles.get(card or "", self.profile)

    @property
    def tested_cards(self) -> list[Card]:
        return [card for card in self.cards if card.selection == "selected"]

    def card(self, name: str | None) -> Card | None:
        return next((card for card in self.cards if card.name == name), None)

    def label(self, subject: str) -> str:
        card = self.card(subject)
        return card.label if card else subject
