"""A resolved profile: everything inherited, and every figure in its metric's unit."""

import fnmatch
from functools import cached_property
from typing import Annotated, Any, Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt, model_validator

from pytest_gpuaccept.model.catalogue import METRICS
from pytest_gpuaccept.model.faults import nearest_hint
from pytest_gpuaccept.model.interconnect import LINK_TYPES
from pytest_gpuaccept.model.metric import Metric
from pytest_gpuaccept.model.names import GROUPS, Group, Level, ToolName, pair_of
from pytest_gpuaccept.model.settings import Count, Table, Workload, in_unit
from pytest_gpuaccept.model.units import format_quantity
from pytest_gpuaccept.model.waiver import Waiver

PROFILE_FORMAT = 1
CUSTOM_PREFIX = "custom."
VERSION_OPERATORS = ("<", ">", "=", "!", "~")


def override_key(override: str) -> tuple[str, ...]:
    """The key that a --hw-set names, however its segments were quoted."""
    return tuple(segment.strip(" \"'") for segment in override.partition("=")[0].split("."))


def _as_patterns(typed: Any) -> Any:
    if typed is None:
        return None
    if isinstance(typed, dict):
        return {card: _as_patterns(patterns) for card, patterns in typed.items()}
    patterns = typed if isinstance(typed, list | tuple) else [typed]
    if not patterns:
        raise ValueError("is empty; leave the key out to expect nothing")
    for pattern in patterns:
        # As a TOML float, 2.10 has already become 2.1.
        if isinstance(pattern, bool) or not isinstance(pattern, str | int):
            raise ValueError(f"{pattern!r} must be written in quotes")
        if str(pattern).startswith(VERSION_OPERATORS):
            try:
                SpecifierSet(str(pattern))
            except InvalidSpecifier:
                raise ValueError(f"{pattern!r} is not a version range, such as '>=535,<600'") from None
    return [str(pattern) for pattern in patterns]


def _keyed_by_card(expected: Any) -> Any:
    for key in expected if isinstance(expected, dict) else ():
        if not (key.startswith("gpu") and key[3:].isdigit()):
            raise ValueError(f"'{key}' does not name a card, as gpu0 does")
    return expected


def _keyed_by_pair(expected: Any) -> Any:
    for key in expected if isinstance(expected, dict) else ():
        if not pair_of(key):
            raise ValueError(f"'{key}' does not name a pair, as \"gpu0>gpu1\" does")
    return expected


Patterns = Annotated[list[str] | None, BeforeValidator(_as_patterns)]
CardPatterns = Annotated[
    list[str] | dict[str, list[str]] | None,
    BeforeValidator(_as_patterns),
    AfterValidator(_keyed_by_card),
]
PairPatterns = Annotated[
    list[str] | dict[str, list[str]] | None,
    BeforeValidator(_as_patterns),
    AfterValidator(_keyed_by_pair),
]
Gibibytes = Annotated[float, in_unit("GiB")]


def _one_of(*values: str) -> AfterValidator:
    """A misspelling would reject a good machine."""

    def check(expected: Any) -> Any:
        for patterns in expected.values() if isinstance(expected, dict) else [expected or []]:
            for pattern in patterns:
                if not fnmatch.filter(values, pattern.lower()):
                    raise ValueError(f"'{pattern}' is not valid here{nearest_hint(pattern, values)}")
        return expected

    return AfterValidator(check)


class When(Table):
    method: str | None = None
    level: Level | None = None
    # A check and its variant, as in test_gemm[fp16].
    phase: str | None = None
    # The count of cards under test.
    gpus: Count | None = None

    def covers(self, other: "When") -> bool:
        return all(getattr(self, key) in (None, getattr(other, key)) for key in When.model_fields)


class Limit(Table):
    min: float | None = None
    max: float | None = None
    severity: Literal["fail", "warn"] = "fail"
    source: str = ""
    provisional: StrictBool = False
    # Binds only where the card reports the value.
    optional: StrictBool = False
    when: When = When()

    def describe(self, unit: str) -> str:
        if self.min is not None and self.min == self.max:
            return f"= {format_quantity(self.min, unit)}"
        bounds = ((">=", self.min), ("<=", self.max))
        return ", ".join(f"{sign} {format_quantity(at, unit)}" for sign, at in bounds if at is not None)


class Match(Table):
    """Which cards `auto` gives this profile to: those that one of the first three names, if the rest hold."""

    pci_id: Patterns = None
    model: Patterns = None
    architecture: Patterns = None
    vendor: Literal["nvidia", "amd", "hygon"] | None = None
    memory: Gibibytes | None = None
    power_limit: Annotated[float, in_unit("W")] | None = None

    @model_validator(mode="after")
    def _names_a_card(self) -> "Match":
        if not (self.model or self.pci_id or self.architecture):
            raise ValueError("needs a model or a pci_id or an architecture")
        return self


class Expect(Table):
    gpu_count: Count | None = None
    memory: Gibibytes | None = None
    model: CardPatterns = None
    vbios: CardPatterns = None
    serial: CardPatterns = None
    uuid: CardPatterns = None
    bus_id: CardPatterns = None
    slot: CardPatterns = None
    numa_node: CardPatterns = None
    chassis_serial: Patterns = None
    driver: Patterns = None
    runtime: Patterns = None
    toolkit: Patterns = None
    architecture: CardPatterns = None
    torch: Patterns = None
    torch_index: CardPatterns = None
    ecc_mode: CardPatterns = None
    mig_mode: CardPatterns = None
    compute_mode: CardPatterns = None
    persistence: CardPatterns = None
    recovery_action: CardPatterns = None
    performance_level: CardPatterns = None
    links: Count | None = None
    fabric: CardPatterns = None
    link_type: Annotated[PairPatterns, _one_of(*LINK_TYPES)] = None
    peer_access: Annotated[PairPatterns, _one_of("yes", "no")] = None
    acs: CardPatterns = None
    iommu: CardPatterns = None
    cpu_model: Patterns = None
    sockets: Count | None = None
    numa_nodes: Count | None = None
    host_memory: Gibibytes | None = None
    rdma_ports: Count | None = None
    rdma_rate: Annotated[float, in_unit("Gb/s")] | None = None
    rdma_link_layer: Annotated[Patterns, _one_of("infiniband", "ethernet")] = None
    rdma_firmware: Patterns = None


class Tool(Table):
    """An outside program."""

    path: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}


class Site(Table):
    """This installation. `values` is free for the site's own checks."""

    rdma_ports: Patterns = None
    rdma_peer: str | None = None
    # The peer's adapter or port; by default, the one with the same name as ours.
    rdma_peer_device: str | None = None
    rdma_peer_port: Annotated[StrictInt, Field(ge=1, le=65535)] = 18514
    env: dict[str, str] = {}
    tools: dict[ToolName, Tool] = {}
    values: dict[str, Any] = {}


class CustomMetric(Table):
    unit: str = ""
    meaning: str = ""
    advice: str = ""
    better: Literal["higher", "lower"] | None = None

    def as_metric(self, name: str) -> Metric:
        return Metric(name, self.unit, self.meaning, advice=self.advice, better=self.better, headline=True)


class Profile(Table):
    model_config = ConfigDict(ignored_types=(cached_property,))

    format: Literal[1] = 1
    name: str = ""
    description: str = ""
    notes: list[str] = []
    device: Literal["gpu", "cpu"] = "gpu"
    level: Level = "standard"
    require: list[Literal[Group, "rdma_peer", "nccl_peer"]] = [
        group for group in GROUPS if group not in ("rdma", "dcgm")
    ]
    match: Match | None = None
    expect: Expect = Expect()
    site: Site = Site()
    workload: Workload = Workload()
    metrics: dict[str, CustomMetric] = {}
    peak: dict[str, float] = {}
    # An empty list is a limit that the profile removed, which also lifts a built-in one.
    limits: dict[str, list[Limit]] = {}
    waivers: list[Waiver] = []

    @cached_property
    def catalogue(self) -> dict[str, Metric]:
        return METRICS | {name: custom.as_metric(name) for name, custom in self.metrics.items()}
