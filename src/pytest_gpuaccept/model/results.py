"""What the workloads send back. Kept apart from them, so that reading a result imports no torch."""

from dataclasses import dataclass, field

EMULATED_MM = "torch.mm, emulated"


@dataclass(frozen=True, kw_only=True)
class Result:
    method: str
    detail: str = ""
    # The wall-clock span over which the sensors are summarised, if not the whole load.
    steady: tuple[float, float] | None = None
    # Device seconds for one call, window by window.
    timings: list[float] = field(default_factory=list)
    wrong: int = 0
    wrong_detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Rate(Result):
    """A sustained rate, in its metric's unit."""

    rate: float


@dataclass(frozen=True, kw_only=True)
class GemmRate(Rate):
    burst: float
    multiprocessors: int | None


@dataclass(frozen=True, kw_only=True)
class MemoryTest(Rate):
    tested_bytes: int
    share_of_free: float
    share_of_total: float


@dataclass(frozen=True, kw_only=True)
class Launches(Result):
    latency: float
    interval: float


@dataclass(frozen=True, kw_only=True)
class Burn(Result):
    products: int
    multiprocessors: int | None
    digest: str
    # None if a wrong product ended the burn before its steady part.
    rate: float | None
    jitter: float | None
    droop: float | None
    rest_before: tuple[float, float]
    pulsed: tuple[float, float]
    rest_after: tuple[float, float]


@dataclass(frozen=True)
class OneWay:
    rate: float
    latency: float


@dataclass(frozen=True, kw_only=True)
class PairCopies(Result):
    # From the worker's own card, then to it. The worker stops at a checkpoint before and after one copy each way.
    ways: tuple[OneWay, OneWay]
    both_ways: float
    bytes_copied: int


@dataclass(frozen=True, kw_only=True)
class PairAtomics(Result):
    # Millions a second: by the worker's own card, then by the other.
    on_peer: tuple[float, float]
    local: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class CollectiveTimes(Result):
    ranks: int
    # By the size asked for: the bytes that ran, and each repeat's seconds for one call.
    sizes: dict[int, tuple[int, list[float]]]


@dataclass(frozen=True, kw_only=True)
class Overlap(Result):
    bytes_reduced: int
    operations: int
    # Seconds for one all-reduce and the products that go with it.
    in_turn: float
    at_once: float


@dataclass(frozen=True)
class Solves:
    """Conjugate gradients on some count of cards, as one of them saw it."""

    gflops: float
    gigabytes_a_second: float
    residual: float


@dataclass(frozen=True, kw_only=True)
class WeakScaling(Result):
    by_count: dict[int, Solves]


@dataclass(frozen=True, kw_only=True)
class Trained(Result):
    dtype: str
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


@dataclass(frozen=True, kw_only=True)
class Stream(Result):
    # GB/s, by kernel.
    rates: dict[str, float]
    threads: int
