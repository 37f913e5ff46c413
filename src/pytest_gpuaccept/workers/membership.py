"""What a worker needs to join a process group as one of its ranks."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

# Barriers entered; then milestones that the device has passed, and steps that the host has begun, since the last.
Progress = tuple[int, int, int]
_VARIABLE = "GPUACCEPT_HOST_PLACEMENT"


class HostPlacement(NamedTuple):
    """This host's place in a process group that spans hosts. A fleet run passes it to pytest."""

    # Of the first host, on which the ranks find each other.
    address: str
    port: int
    other_host: str
    first_rank: int
    size: int

    def as_environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(self._asdict())}

    @staticmethod
    def of(environment: Mapping[str, str]) -> "HostPlacement | None":
        return HostPlacement(**json.loads(environment[_VARIABLE])) if _VARIABLE in environment else None


class Membership(NamedTuple):
    store: Path
    rank: int
    # Of each rank's card.
    makes: tuple[str, ...]
    deadline: float
    env: dict[str, str]
    among_hosts: HostPlacement | None = None
