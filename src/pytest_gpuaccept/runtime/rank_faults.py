"""When work on several cards stops, all of them fail. Find the one that began it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from pytest_gpuaccept.core import ALL_GPUS, Action, Fault, Problem, advise, msg
from pytest_gpuaccept.runtime.device import AFTER_A_HANG, Device
from pytest_gpuaccept.runtime.torch_errors import known_problem, problem_of_the_card
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.membership import Progress
from pytest_gpuaccept.workers.worker import LEFT_SUSPENDED, WorkerDied, WorkerHung, WorkerRaised

LOOK_AT_NCCL = advise(
    Action.INSPECT, "Run with NCCL_DEBUG=INFO, and look at ACS, the IOMMU, /dev/shm and the links between the cards."
)
_OF_COMMUNICATION = re.compile(r"gloo|[NR]CCL|^Dist\w+Error|Connection (closed|reset)|Broken pipe", re.IGNORECASE)


class Pulse(NamedTuple):
    received: float
    progress: Progress


def why_it_stalled(phase: str, waiting: Mapping[Device, Pulse], ranks: int, deadline: float) -> Problem:
    """A rank that has fallen silent, or that alone has not reached the point at which the others wait."""
    for device in waiting:
        if device.worker_is_suspended():
            return replace(device.lost_worker(WorkerDied(LEFT_SUSPENDED), phase), subject=device.card.subject)
    silent = [device for device, pulse in waiting.items() if clock.running() - pulse.received > deadline / 2]
    least = min(pulse.progress for pulse in waiting.values())
    behind = silent or [device for device, pulse in waiting.items() if pulse.progress == least]
    during = {"phase": phase, "seconds": deadline}
    if len(behind) == 1:
        message = msg("its rank hung during {phase} (no progress for {seconds:g} s)", **during)
        return Problem("hardware", "hung", message, AFTER_A_HANG, behind[0].card.subject)
    who = msg("all ranks") if len(behind) == ranks else sorted(device.name for device in behind)
    message = msg("{ranks} waited for each other for {seconds:g} s during {phase}", ranks=who, **during)
    return Problem("evidence", "stalled", message, LOOK_AT_NCCL, ALL_GPUS)


def waited_for_other_hosts(phase: str, deadline: float) -> Problem:
    """The rank that lags here may only be waiting for one that we cannot see."""
    message = msg("the ranks waited for other hosts for {seconds:g} s during {phase}", seconds=deadline, phase=phase)
    return Problem("evidence", "stalled", message, LOOK_AT_NCCL, ALL_GPUS)


def why_it_failed(phase: str, errors: Mapping[Device, Exception], ranks: int) -> Problem:
    """`errors` are in the order of their arrival. The subject is all cards where none stands out."""
    problems = {device.card.subject: problem_of(phase, device, error) for device, error in errors.items()}
    own = {card: problem for card, problem in problems.items() if problem.cause != "communication"}
    card, first = min((own or problems).items(), key=lambda entry: entry[1].kind != "hardware")
    shared = not own or (ranks > 1 and [problem.cause for problem in own.values()].count(first.cause) == ranks)
    return replace(first, subject=ALL_GPUS if shared else card)


def problem_of(phase: str, device: Device, error: Exception) -> Problem:
    if device.broken:
        return device.broken
    if isinstance(error, Fault):
        return error.problem
    if isinstance(error, WorkerHung | WorkerDied):
        return device.lost_worker(error, phase)
    text = "; ".join(str(error).strip().splitlines()[:3])[:500]
    if isinstance(error, WorkerRaised) and _OF_COMMUNICATION.search(str(error)) and not problem_of_the_card(str(error)):
        message = msg("the ranks could not communicate ({error})", error=text)
        return Problem("evidence", "communication", message, LOOK_AT_NCCL)
    message = msg("the worker raised {error}", error=text)
    return known_problem(str(error)) or Problem("evidence", "error", message, device.after_a_crash)
