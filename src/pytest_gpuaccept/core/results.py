"""What the workloads send back. Kept apart from them, so that reading a result imports no torch."""

from dataclasses import dataclass, field

from pytest_gpuaccept.core.messages import NO_MESSAGE, Message


@dataclass(frozen=True, kw_only=True)
class Result:
    method: str
    detail: Message = NO_MESSAGE
    # The wall-clock span over which the sensors are summarised, if not the whole load.
    steady: tuple[float, float] | None = None
    # Device seconds for one call, window by window.
    timings: list[float] = field(default_factory=list)
    wrong: int = 0
    wrong_detail: Message = NO_MESSAGE


@dataclass(frozen=True, kw_only=True)
class Rate(Result):
    """A sustained rate, in its metric's unit."""

    rate: float


@dataclass(frozen=True, kw_only=True)
class HostCopy(Rate):
    ways: int
    # These two are taken only of a card that copies alone: GB/s of what its link can do, and the host's memory rate
    # in percent of its best.
    short_copies: list[float]
    memory_share: float | None
