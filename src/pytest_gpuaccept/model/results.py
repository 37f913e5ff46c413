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
