"""What passes between the rig and a worker that is one rank of many."""

from dataclasses import dataclass
from pathlib import Path

# Barriers entered; then milestones that the device has passed, and steps that the host has begun, since the last.
Progress = tuple[int, int, int]


@dataclass(frozen=True)
class Membership:
    store: Path
    rank: int
    # Of each rank's card.
    makes: tuple[str, ...]
    deadline: float
    env: dict[str, str]


def weak_scaling_counts(cards: int) -> list[int]:
    return sorted({2**power for power in range(cards.bit_length())} | {cards})


def largest_like_group(makes: tuple[str, ...]) -> list[int]:
    """Ranks. Scaling over unlike cards would only show that they are unlike."""
    usual = max(makes, key=makes.count)
    return [rank for rank, make in enumerate(makes) if make == usual]
