"""Run a workload once for all the cards that want it, and hand each case its own card's share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from pytest_gpuaccept.core.errors import Fault, NotApplicable, Problem, Unavailable, missing_evidence
from pytest_gpuaccept.core.results import Result
from pytest_gpuaccept.runtime.recorder import Recorder
from pytest_gpuaccept.runtime.jobs import CardJob
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.readings import around_load, changes
from pytest_gpuaccept.runtime.node import Rig
from pytest_gpuaccept.runtime.device import Station
from pytest_gpuaccept.workers.wire import Target

_MORE_TRIES = 2


@dataclass(frozen=True)
class Runs:
    """One workload on many cards."""

    _loads: "Loads"
    _by_card: dict[str, Load]

    def of(self, gpu: object) -> Load:
        """The card's load; raises whatever kept it from giving a result."""
        load = self._by_card[str(gpu)]
        self._loads.claim(load)
        if load.error:
            raise load.error
        self._loads.on_result(load.result)
        return load

    def like_cards(self) -> dict[str, dict[str, Load]]:
        """By model, the loads that gave a result, where at least two did."""
        models: dict[str, dict[str, Load]] = {}
        for name, load in self._by_card.items():
            if not load.recorded:
                self._loads.claim_with_its_fault(load)
            if load.error is None:
                models.setdefault(load.station.card.make, {})[name] = load
        if comparable := {model: loads for model, loads in models.items() if len(loads) > 1}:
            return comparable
        errors = [load.error for load in self._by_card.values()]
        if all(isinstance(error, NotApplicable | Unavailable) for error in errors):
            raise NotApplicable(str(errors[0]))
        raise NotApplicable("no two like cards gave a result")


class Loads:
    """The `loads` fixture, through which the shipped checks put work on the cards."""

    def __init__(self, rig: Rig, recorder: Recorder) -> None:
        self._rig, self._recorder = rig, recorder
        self._done: dict[tuple[object, ...], dict[str, Load]] = {}
        self._claimed: dict[str, list[Load]] = {}
        self.on_result: Callable[[Result], None] = lambda result: None

    def run(
        self,
        workload: str,
        *args: str,
        everyone: bool = False,
        watch_link: bool = False,
        again_if: Callable[[Load], bool] = lambda load: False,
    ) -> Runs:
        """Calls `workloads.<workload>(settings, level, *args)` on each card that has this check selected.

        With `everyone`, the other cards are loaded too, as company. A sound load for which `again_if` holds is tried
        again after a rest, and the last try counts.
        """
        case = self._recorder.case
        siblings = (
            c for c in self._recorder.run.cases if c.selected and (c.check, c.variant) == (case.check, case.variant)
        )
        wanted = {card for sibling in siblings if not sibling.site for card in sibling.cards} | set(case.cards)
        done = self._done.setdefault((workload, *args), {})
        job = CardJob(
            case.phase,
            workload_target(workload),
            lambda station: (station.profile.workload, self._rig.level, *args),
            watch_link=watch_link,
        )
        stations = [s for name, s in self._rig.stations.items() if name not in done and (everyone or name in wanted)]
        if stations:
            self._recorder.save()
            done |= self._try(job, stations, again_if, all_again=everyone)
            for load in done.values():
                load.peers = [
                    p
                    for p in done.values()
                    if p is not load and p.error is None and p.station.card.make == load.station.card.make
                ]
                if isinstance(load.error, Unavailable) and load.peers:
                    message = f"{load.error}, though like cards ran it"
                    load.error = missing_evidence("crash", message, "Run again, and replace the card if that recurs.")
                elif isinstance(load.error, Unavailable):
                    self._recorder.note(f"{load.phase} was not tested: {load.error}.")
        return Runs(self, done)

    def call(
        self,
        card: str,
        target: Target,
        args: tuple[Any, ...],
        timeout: float | None,
        *,
        watch_link: bool = False,
    ) -> Load:
        """One function on one card, now."""
        self._recorder.save_if_due()
        job = CardJob(self._recorder.case.phase, target, lambda station: args, timeout, watch_link=watch_link)
        (load,) = self._rig.run(job, [self._rig.stations[card]])
        self.claim(load)
        if load.error:
            raise load.error
        return load

    def claim(self, load: Load) -> None:
        if not load.recorded:
            load.recorded = True
            self._claimed.setdefault(load.station.card.name, []).append(load)

    def claim_with_its_fault(self, load: Load) -> None:
        """For a card that has no case of its own to fail."""
        self.claim(load)
        self._record_wrong_results(load)
        if isinstance(load.error, Fault):
            self._recorder.add_problem(replace(load.error.problem, subject=load.station.card.name))
        elif load.error and not isinstance(load.error, NotApplicable | Unavailable):
            raise load.error

    def record_claimed(self) -> None:
        """Charge all that the sensors saw of this case's loads to this case."""
        claimed, self._claimed = self._claimed, {}
        loads = [reduce(Load.followed_by, of_card) for of_card in claimed.values()]
        for load in _with_host_events_on_one(loads):
            if load.span:
                self._recorder.case.loaded.append(load.station.card.name)
                self._recorder.take(around_load(load))

    def record_leftovers(self) -> None:
        """What no case has shown must still reach the verdict, even from a run that was cut short."""
        unclaimed = [load for load in self._rig.loads if not load.recorded]
        for number, load in enumerate(_with_host_events_on_one([*self._rig.last_look(), *unclaimed])):
            for reading in changes(load):
                if reading.value:
                    method = f"{load.phase} ({number})" if load.phase else "after the last load"
                    self._recorder.measure(
                        reading.metric, reading.value, reading.subject, method=method, detail=reading.detail
                    )
            self._record_wrong_results(load)
        for reading in self._rig.port_counters.last_look():
            self._recorder.measure(
                reading.metric, reading.value, reading.subject, method="by the end of the run", detail=reading.detail
            )
        told = {(finding.subject, finding.symptom) for case in self._recorder.run.cases for finding in case.findings}
        for name, station in self._rig.stations.items():
            if station.broken and (name, station.broken.cause) not in told:
                self._recorder.add_problem(replace(station.broken, subject=name))

    def _try(
        self, job: CardJob, stations: list[Station], again_if: Callable[[Load], bool], *, all_again: bool
    ) -> dict[str, Load]:
        loads = {load.station.card.name: load for load in self._rig.run(job, stations)}
        for _ in range(_MORE_TRIES):
            sound = [load for load in loads.values() if not (load.error or load.wrong)]
            if not (short := list(filter(again_if, sound))):
                break
            time.sleep(self._recorder.run.profile.workload.retry_rest)
            for later in self._rig.run(job, [load.station for load in (sound if all_again else short)]):
                later.take_the_place_of(loads[later.station.card.name])
                loads[later.station.card.name] = later
        return loads

    def _record_wrong_results(self, load: Load) -> None:
        if load.wrong:
            message = f"{load.wrong} wrong results in {load.phase} ({load.result.wrong_detail})"
            self._recorder.add_problem(
                Problem("hardware", "wrong", message, "Replace the card.", load.station.card.name)
            )


def workload_target(workload: str) -> Target:
    module, _, function = workload.rpartition(".")
    return Target(f"pytest_gpuaccept.workloads.{module}", function)


def _with_host_events_on_one(loads: list[Load]) -> list[Load]:
    """The host is one subject, so its events make one measurement."""
    for load in loads[1:]:
        loads[0].host_events += load.host_events
        load.host_events = []
    return loads
