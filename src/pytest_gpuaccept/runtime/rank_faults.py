"""When work on several cards stops, all of them fail. Tell which one began it."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pytest_gpuaccept.runtime.torch_errors import known_problem, problem_of_the_card
from pytest_gpuaccept.core.errors import Fault, Problem
from pytest_gpuaccept.core.names import ALL_GPUS
from pytest_gpuaccept.workers.membership import Progress
from pytest_gpuaccept.runtime.device import AFTER_A_HANG, Station
from pytest_gpuaccept.workers.worker import WorkerDied, WorkerHung, WorkerRaised

STOPPED_THE_WORK = ("hung", "stalled", "crash", "communication")
LOOK_AT_NCCL = "Run with NCCL_DEBUG=INFO, and look at ACS, the IOMMU, /dev/shm and the links between the cards."
_OF_COMMUNICATION = re.compile(r"gloo|[NR]CCL|^Dist\w+Error|Connection (closed|reset)|Broken pipe", re.IGNORECASE)


@dataclass(frozen=True)
class Pulse:
    heard: float
    progress: Progress


def why_it_stalled(phase: str, waiting: Mapping[Station, Pulse], ranks: int, deadline: float) -> Problem:
    """A rank that has fallen silent, or that alone has not reached the point at which the others wait."""
    silent = [station for station, pulse in waiting.items() if time.monotonic() - pulse.heard > deadline / 2]
    least = min(pulse.progress for pulse in waiting.values())
    behind = silent or [station for station, pulse in waiting.items() if pulse.progress == least]
    if len(behind) == 1:
        message = f"its rank hung during {phase} (no progress for {deadline:g} s)"
        return Problem("hardware", "hung", message, AFTER_A_HANG, behind[0].card.name)
    who = "all ranks" if len(behind) == ranks else ", ".join(sorted(station.card.name for station in behind))
    message = f"{who} waited for each other for {deadline:g} s during {phase}"
    return Problem("evidence", "stalled", message, LOOK_AT_NCCL, ALL_GPUS)


def waited_for_other_hosts(phase: str, deadline: float) -> Problem:
    """The rank that lags here may only be waiting for one that we cannot see."""
    return Problem(
        "evidence",
        "stalled",
        f"the ranks waited for other hosts for {deadline:g} s during {phase}",
        LOOK_AT_NCCL,
        ALL_GPUS,
    )


def why_it_failed(phase: str, errors: Mapping[Station, Exception], ranks: int) -> Problem:
    """`errors` are in the order of their arrival. The subject is empty where no one card stands out."""
    problems = {station.card.name: problem_of(phase, station, error) for station, error in errors.items()}
    own = {name: problem for name, problem in problems.items() if problem.cause != "communication"}
    name, first = min((own or problems).items(), key=lambda entry: entry[1].kind != "hardware")
    shared = not own or (ranks > 1 and [problem.cause for problem in own.values()].count(first.cause) == ranks)
    return replace(first, subject="" if shared else name)


def problem_of(phase: str, station: Station, error: Exception) -> Problem:
    if station.broken:
        return station.broken
    if isinstance(error, Fault):
        return error.problem
    if isinstance(error, WorkerHung):
        return Problem("hardware", "hung", f"its worker hung during {phase} ({error})", AFTER_A_HANG)
    if isinstance(error, WorkerDied):
        return Problem("evidence", "crash", f"its worker {error} during {phase}", station.after_a_crash)
    text = "; ".join(str(error).strip().splitlines()[:3])[:500]
    if known := problem_of_the_card(str(error)):
        return known
    if isinstance(error, WorkerRaised) and _OF_COMMUNICATION.search(str(error)):
        return Problem("evidence", "communication", f"the ranks could not communicate ({text})", LOOK_AT_NCCL)
    return known_problem(str(error)) or Problem("evidence", "error", f"its worker raised {text}", station.after_a_crash)
