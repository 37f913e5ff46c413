"""What passes between the rig and a worker that is one rank of many."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

# Barriers entered; then milestones that the device has passed, and steps that the host has begun, since the last.
Progress = tuple[int, int, int]


_SEAT = "GPUACCEPT_SEAT"


@dataclass(frozen=True)
class Seat:
    """This host's place in a process group that spans hosts. A fleet run hands it to pytest."""

    # Of the first host, on which the ranks find each other.
    address: str
    port: int
    other_host: str
    first_rank: int
    size: int

    def as_environment(self) -> dict[str, str]:
        return {_SEAT: json.dumps(asdict(self))}

    @staticmethod
    def of(environment: Mapping[str, str]) -> "Seat | None":
        return Seat(**json.loads(environment[_SEAT])) if _SEAT in environment else None


@dataclass(frozen=True)
class Membership:
    store: Path
    rank: int
    # Of each rank's card.
    makes: tuple[str, ...]
    deadline: float
    env: dict[str, str]
    among_hosts: Seat | None = None


def weak_scaling_counts(cards: int) -> list[int]:
    return sorted({2**power for power in range(cards.bit_length())} | {cards})


def largest_like_group(makes: tuple[str, ...]) -> list[int]:
    """Ranks. Scaling over unlike cards would only show that they are unlike."""
    usual = max(makes, key=makes.count)
    return [rank for rank, make in enumerate(makes) if make == usual]
