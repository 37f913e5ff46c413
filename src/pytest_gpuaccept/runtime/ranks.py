"""The `ranks` fixture, through which the shipped checks run one workload on all cards as a process group."""

import os
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import Unpack

from pytest_gpuaccept.core import Fault, Level, Problem, Skip, msg
from pytest_gpuaccept.core.profile import Section
from pytest_gpuaccept.runtime.device import Device
from pytest_gpuaccept.runtime.jobs import Barrier, Job, raise_if_absent
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.loads import Args, Loads, WorkloadResult
from pytest_gpuaccept.runtime.rank_faults import Pulse, waited_for_other_hosts, why_it_failed, why_it_stalled
from pytest_gpuaccept.system.host import interface_towards
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.call import Call, R, RemoteModule
from pytest_gpuaccept.workers.membership import HostPlacement, Membership, Progress
from pytest_gpuaccept.workers.worker import Listeners

if TYPE_CHECKING:
    from pytest_gpuaccept.workloads import ranks
else:
    ranks = RemoteModule("pytest_gpuaccept.workloads.ranks")

# Every socket is on loopback, at a port that the kernel picks. NCCL's RAS service would take a fixed one.
ON_THIS_HOST = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
# A rank's death can reach us later than the errors that it causes in the others.
_GRACE_SECONDS = 1.5
_POLL_SECONDS = 0.1
_MOST_STOPPAGES = 2
_STOPPAGES = ("hung", "stalled", "crash", "communication")


class Ranks:
    """The group is formed once and kept, since that takes NCCL seconds; it is left only by ending its workers."""

    def __init__(self, loads: Loads) -> None:
        self._loads, self._node, self._placement = loads, loads.node, HostPlacement.of(os.environ)
        self.devices = list(self._node.devices.values())
        self._given_up: Problem | None = None
        self._folder: Path | None = None
        self._stoppages: Counter[str] = Counter()

    def run(
        self,
        workload: "Callable[[ranks.Rank, Section, Level, Unpack[Args]], WorkloadResult]",
        settings: type[Section],
        *args: Unpack[Args],
    ) -> dict[str, Load[WorkloadResult]]:
        """Calls `workload(rank, settings, level, *args)` on every card. Raises if any rank fails."""
        if self._given_up:
            raise Fault(self._given_up)
        arguments = (self._node.profile.workload.of(settings), self._node.level, *args)
        job = _RankJob(self, self._membership(), lambda member: Call(ranks.run_as_rank, member, workload, arguments))
        loads = self._loads.run_job(job, self.devices)
        self._loads.claim_all(loads)
        self._loads.on_result(loads[0].result)
        return {load.device.name: load for load in loads}

    def reset(self) -> None:
        """Ends the process group, and the workers that joined it."""
        joined = [device for device in self.devices if device.is_rank]
        for device in joined:
            device.kill_worker()
        for device in joined:
            device.retire_worker()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._folder = None

    def count_failure(self, problem: Problem) -> None:
        """Fresh workers get one more try. After that, each later check would only wait out its deadline too."""
        self._stoppages[problem.subject] += problem.cause in _STOPPAGES
        device = self._node.devices.get(problem.subject)
        if device and problem.kind == "hardware" and problem.cause != "hung":
            device.fail(problem)
        elif self._stoppages[problem.subject] >= _MOST_STOPPAGES:
            message = msg("{problem}; the cards were not run together again", problem=problem.message)
            self._given_up = replace(problem, message=message)

    def _membership(self) -> Membership:
        """Of rank 0, in the present group if that is whole, or else in a new one."""
        if not all(device.is_rank for device in self.devices):
            self.reset()
        # The ranks find each other through a file, in a folder that only this user can enter.
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="gpuaccept-ranks-"))
        profile, makes = self._node.profile, tuple(device.card.make for device in self.devices)
        env = (_towards(self._placement.other_host) if self._placement else ON_THIS_HOST) | profile.site.env
        return Membership(self._folder / "store", 0, makes, profile.workload.deadline, env, self._placement)


def _towards(host: str) -> dict[str, str]:
    """gloo would take the address of the host's own name, which is often loopback. What the site has set stands."""
    interface = interface_towards(host)
    found = {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"} if interface else {}
    return {name: os.environ.get(name, value) for name, value in (found | {"NCCL_RAS_ENABLE": "0"}).items()}


class _RankJob(Job[R]):
    def __init__(self, pool: Ranks, membership: Membership, call_for: Callable[[Membership], Call[R]]) -> None:
        self._pool, self._membership, self._call_for = pool, membership, call_for
        self._pulses: dict[Device, Pulse] = {}
        # In the order in which the ranks ended.
        self._endings: dict[Device, Exception | None] = {}
        self._advanced = clock.running()
        self._changed = threading.Condition()
        self._settled = threading.Event()
        self._error: Exception | None = None

    def perform(self, load: Load[R], barrier: Barrier) -> R:
        device, error = load.device, None
        barrier.wait(device.name)
        raise_if_absent(load.concurrent)
        rank, device.is_rank = self._pool.devices.index(device), True
        self._on_pulse(device, (0, 0, 0))
        if rank == 0:
            threading.Thread(target=self._watch, args=(load.phase,), daemon=True).start()
        load.shares_data = True
        listeners = Listeners(self._on_heartbeat, partial(self._on_pulse, device), found_wrong=load.found_wrong)
        try:
            call = self._call_for(self._membership._replace(rank=rank))
            result = device.attempt(call, 2 * self._membership.deadline, listeners)
        except Exception as raised:
            error = raised
        with self._changed:
            self._endings[device] = error
            self._changed.notify_all()
        self._settled.wait()
        if self._error:
            raise self._error
        return result

    def _on_heartbeat(self) -> None:
        self._advanced = clock.running()

    def _on_pulse(self, device: Device, progress: Progress) -> None:
        with self._changed:
            if device not in self._pulses or self._pulses[device].progress != progress:
                self._advanced = clock.running()
            self._pulses[device] = Pulse(clock.running(), progress)

    def _watch(self, phase: str) -> None:
        """One rank's hang stops all, so the deadline is the pool's, and none is killed before the blame is laid."""
        try:
            self._error = self._wait_for_the_end(phase)
        except Exception as bug:
            self._error = bug
        with suppress(OSError):
            if self._error and not isinstance(self._error, Skip):
                self._pool.reset()
        if isinstance(self._error, Fault):
            self._pool.count_failure(self._error.problem)
        self._settled.set()

    def _wait_for_the_end(self, phase: str) -> Exception | None:
        size, deadline = len(self._pool.devices), self._membership.deadline

        def all_ended() -> bool:
            return len(self._endings) == size

        with self._changed:
            while not (all_ended() or any(self._endings.values())):
                self._changed.wait(_POLL_SECONDS)
                if clock.running() - self._advanced > deadline and not all_ended():
                    if self._membership.among_hosts:
                        return Fault(waited_for_other_hosts(phase, deadline))
                    waiting = {one: pulse for one, pulse in self._pulses.items() if one not in self._endings}
                    return Fault(why_it_stalled(phase, waiting, size, deadline))
            self._changed.wait_for(all_ended, _GRACE_SECONDS)
            errors = {device: error for device, error in self._endings.items() if error}
        if len(errors) == size and all(isinstance(error, Skip) for error in errors.values()):
            return errors[self._pool.devices[0]]
        return Fault(why_it_failed(phase, errors, size)) if errors else None
