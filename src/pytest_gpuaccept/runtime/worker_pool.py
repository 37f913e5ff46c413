"""All the cards' workers as the ranks of one process group."""

import os
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_gpuaccept.system.network import interface_towards
from pytest_gpuaccept.core.errors import Fault, NotApplicable, Problem, Unavailable
from pytest_gpuaccept.core.names import ALL_GPUS
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.workers.membership import Membership, Progress, Seat
from pytest_gpuaccept.runtime.jobs import Meeting, raise_if_absent
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.rank_faults import (
    STOPPED_THE_WORK,
    Pulse,
    waited_for_other_hosts,
    why_it_failed,
    why_it_stalled,
)
from pytest_gpuaccept.runtime.device import Station
from pytest_gpuaccept.workers.wire import Target

_RUN_AS_RANK = Target("pytest_gpuaccept.workloads.ranks", "run_as_rank")
# Every socket is on loopback, at a port that the kernel picks. NCCL's RAS service would take a fixed one.
ON_THIS_HOST = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
# A rank's death can reach us later than the errors that it causes in the others.
_GRACE_SECONDS = 1.5
_LOOK_EVERY = 0.1
_MOST_STRIKES = 2


class Team:
    """The group is formed once and kept, since that takes NCCL seconds; it is left only by ending its workers."""

    def __init__(self, stations: Sequence[Station], profile: Profile) -> None:
        self.stations, self.profile = stations, profile
        self.among_hosts = Seat.of(os.environ)
        self.given_up: Problem | None = None
        self._folder: Path | None = None
        self._strikes: Counter[str] = Counter()

    def job(self, phase: str, target: Target, args: Sequence[Any]) -> "TeamJob":
        if self.given_up:
            raise Fault(self.given_up)
        if not all(station.is_rank for station in self.stations):
            self.disband()
        # The ranks find each other through a file, in a folder that only this user can enter.
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="gpuaccept-ranks-"))
        env = (_towards(self.among_hosts.other_host) if self.among_hosts else ON_THIS_HOST) | self.profile.site.env
        makes = tuple(station.card.make for station in self.stations)
        seat = Membership(self._folder / "store", 0, makes, self.profile.workload.deadline, env, self.among_hosts)
        return TeamJob(self, phase, seat, (target, tuple(args)))

    def disband(self) -> None:
        ranks = [station for station in self.stations if station.is_rank]
        for station in ranks:
            station.kill_worker()
        for station in ranks:
            station.retire_worker()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._folder = None

    def strike(self, problem: Problem) -> None:
        """Fresh workers get one more try. After that, each later check would only wait out its deadline too."""
        self._strikes[problem.subject] += problem.cause in STOPPED_THE_WORK
        station = next((one for one in self.stations if one.card.name == problem.subject), None)
        if station and problem.kind == "hardware" and problem.cause != "hung":
            station.fail(problem)
        elif self._strikes[problem.subject] >= _MOST_STRIKES:
            self.given_up = replace(problem, message=f"{problem.message}; the cards were not run together again")


def _towards(host: str) -> dict[str, str]:
    """gloo would take the address of the host's own name, which is often loopback. What the site has set stands."""
    interface = interface_towards(host)
    found = {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"} if interface else {}
    return {name: os.environ.get(name, value) for name, value in (found | {"NCCL_RAS_ENABLE": "0"}).items()}


class TeamJob:
    starts_programs = False

    def __init__(self, team: Team, phase: str, seat: Membership, call: tuple[Target, tuple[Any, ...]]) -> None:
        self.phase, self._team, self._seat, self._call = phase, team, seat, call
        self._pulses: dict[Station, Pulse] = {}
        # In the order in which the ranks ended.
        self._endings: dict[Station, Exception | None] = {}
        self._advanced = time.monotonic()
        self._changed = threading.Condition()
        self._settled = threading.Event()
        self._error: Exception | None = None

    def prepare(self, station: Station) -> set[int]:
        return station.open()

    def perform(self, load: Load, meeting: Meeting) -> Any:
        station, result, error = load.station, None, None
        meeting.wait(station.card.name)
        raise_if_absent(load.company)
        rank, station.is_rank = self._team.stations.index(station), True
        self._on_pulse(station, (0, 0, 0))
        if rank == 0:
            threading.Thread(target=self._watch, daemon=True).start()
        listeners = {"pulse": lambda progress: self._on_pulse(station, progress), "heartbeat": self._on_heartbeat}
        try:
            args = (replace(self._seat, rank=rank), *self._call)
            result = station.attempt(_RUN_AS_RANK, args, 2 * self._seat.deadline, listeners)
        except Exception as raised:
            error = raised
        with self._changed:
            self._endings[station] = error
            self._changed.notify_all()
        self._settled.wait()
        if self._error:
            raise self._error
        return result

    def _on_heartbeat(self, _: None) -> None:
        self._advanced = time.monotonic()

    def _on_pulse(self, station: Station, progress: Progress) -> None:
        with self._changed:
            if station not in self._pulses or self._pulses[station].progress != progress:
                self._advanced = time.monotonic()
            self._pulses[station] = Pulse(time.monotonic(), progress)

    def _watch(self) -> None:
        """One rank's hang stops all, so the deadline is the team's, and none is killed before the blame is laid."""
        try:
            self._error = self._wait_for_the_end()
        except Exception as bug:
            self._error = bug
        with suppress(OSError):
            if self._error and not isinstance(self._error, NotApplicable | Unavailable):
                self._team.disband()
        if isinstance(self._error, Fault):
            self._team.strike(self._error.problem)
        self._settled.set()

    def _wait_for_the_end(self) -> Exception | None:
        def all_ended() -> bool:
            return len(self._endings) == len(self._team.stations)

        with self._changed:
            while not (all_ended() or any(self._endings.values())):
                self._changed.wait(_LOOK_EVERY)
                if time.monotonic() - self._advanced > self._seat.deadline and not all_ended():
                    if self._seat.among_hosts:
                        return Fault(waited_for_other_hosts(self.phase, self._seat.deadline))
                    waiting = {one: pulse for one, pulse in self._pulses.items() if one not in self._endings}
                    return Fault(why_it_stalled(self.phase, waiting, len(self._team.stations), self._seat.deadline))
            self._changed.wait_for(all_ended, _GRACE_SECONDS)
            errors = {station: error for station, error in self._endings.items() if error}
        everyone = len(errors) == len(self._team.stations)
        if everyone and all(isinstance(error, NotApplicable | Unavailable) for error in errors.values()):
            return errors[self._team.stations[0]]
        if not errors:
            return None
        problem = why_it_failed(self.phase, errors, len(self._team.stations))
        return Fault(replace(problem, subject=problem.subject or ALL_GPUS))
