"""The `together` fixture, through which the shipped checks put one piece of work on several cards."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from pytest_gpuaccept.system.topology import Route, in_rounds
from pytest_gpuaccept.core.errors import Fault, NotApplicable, Problem
from pytest_gpuaccept.core.names import ALL_GPUS, ToolName
from pytest_gpuaccept.core.profile import Tool
from pytest_gpuaccept.runtime.loads import Loads, workload_target
from pytest_gpuaccept.runtime.recorder import Recorder
from pytest_gpuaccept.runtime.jobs import raise_any_error
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.groups.p2p.pairs import Mishaps, Pair, PairJob
from pytest_gpuaccept.runtime.programs import ProgramJob, only_these_cards
from pytest_gpuaccept.runtime.node import Rig
from pytest_gpuaccept.runtime.device import Station
from pytest_gpuaccept.runtime.worker_pool import ON_THIS_HOST
from pytest_gpuaccept.system.program import Output, Runner

T = TypeVar("T")
Method = Literal["peer", "staged"]


@dataclass(frozen=True)
class PairRun:
    route: Route
    # The first card's worker drove the work, and has the result.
    loads: tuple[Load, Load]

    @property
    def result(self) -> Any:
        return self.loads[0].result

    def way_from(self, source: object) -> int:
        """Which of the result's two ways starts at this card."""
        return int(self.loads[0].station.card.name != str(source))

    def is_like(self, other: "PairRun") -> bool:
        def kind(run: PairRun) -> object:
            return run.route.link_type, run.route.rate, {load.station.card.make for load in run.loads}

        # Paths that the machine does not show may differ in any way.
        return other.result is not None and kind(self) == kind(other) and self.route.link_type != "other"


class Together:
    def __init__(self, rig: Rig, recorder: Recorder, loads: Loads) -> None:
        self._rig, self._recorder, self._loads = rig, recorder, loads
        self.profile, self.level, self.stations = rig.team.profile, rig.level, rig.team.stations
        self.keep_evidence = recorder.folder.keep_evidence
        self._pair_runs: dict[str, dict[frozenset[str], PairRun]] = {}
        self._done: dict[object, object] = {}
        self._mishaps: Mishaps = {}
        self._hung_programs: dict[str, Problem] = {}

    def as_ranks(self, workload: str, *args: str) -> dict[str, Load]:
        """Calls `workloads.<workload>(rank, settings, level, *args)` on every card, in one process group."""
        self._recorder.save()
        arguments = (self.profile.workload, self.level, *args)
        job = self._rig.team.job(self._recorder.case.phase, workload_target(workload), arguments)
        loads = self._claimed(self._rig.run(job, self.stations))
        self._loads.on_result(loads[0].result)
        return {load.station.card.name: load for load in loads}

    def in_pairs(self, workload: str, method: Method, *args: str) -> tuple[PairRun, list[PairRun]]:
        """The running case's pair, and all the pairs that have its check selected."""
        case = self._recorder.case
        if method == "peer" and not self._reach_each_other(*case.cards):
            raise NotApplicable("these cards have no peer access")
        if case.check not in self._pair_runs:
            self._pair_runs[case.check] = self._run_pairs(workload, method, args)
        runs = self._pair_runs[case.check]
        self._claimed(runs[frozenset(case.cards)].loads)
        return runs[frozenset(case.cards)], list(runs.values())

    def has_peer_access(self, source: str, target: str) -> bool:
        stations = [self._rig.stations[name] for name in (source, target)]
        if all(station.card.vendor == "cpu" for station in stations):
            return True
        devices = []
        for station in stations:
            try:
                devices.append(station.torch_device())
            except Fault as fault:
                raise Fault(replace(fault.problem, subject=station.card.name)) from None
        return devices[1].index in devices[0].peers

    def environment(self, stations: Sequence[Station], defaults: Mapping[str, str], *tools: Tool) -> dict[str, str]:
        """For a program that works on just these cards, within this host."""
        of_tools = {name: value for tool in tools for name, value in tool.env.items()}
        return {**ON_THIS_HOST, **defaults, **self.profile.site.env, **of_tools, **only_these_cards(stations)}

    def clear_the_cards(self) -> None:
        """The next load gets fresh workers."""
        self._rig.team.disband()
        for station in self.stations:
            station.retire_worker()

    def once(self, work: Callable[["Together"], T]) -> T:
        """The first case that asks has it done; the others get the same result, or fault."""
        if work not in self._done:
            try:
                self._done[work] = work(self)
            except Fault as fault:
                self._done[work] = fault
        if isinstance(outcome := self._done[work], Fault):
            raise outcome
        return cast(T, outcome)

    def help_of(self, name: ToolName, program: str, tool: Tool) -> str:
        """Asked of the first of a tool's programs only."""
        if name not in self._done:
            self._done[name] = Runner(tool).run([program, "--help"], self.profile.workload.sensor_deadline).stdout
        return str(self._done[name])

    def program(
        self, name: ToolName, command: Sequence[str], stations: Sequence[Station], env: Mapping[str, str],
        *, folder: Path | None = None, works_for: float = 0,
    ) -> Output:  # fmt: skip
        """Raises if it hangs, and from then on at once."""
        if name in self._hung_programs:
            raise Fault(self._hung_programs[name])
        deadline = self.profile.workload.program_deadline + works_for
        keep = partial(self.keep_evidence, f"{name}.txt")
        self._recorder.save()
        job = ProgramJob(self._recorder.case.phase, command, env, deadline, keep, folder)
        output: Output = self._claimed(self._rig.run(job, stations))[0].result
        if output.timed_out:
            message = f"{name} {output.ending} during {job.phase}, and was not run again"
            self._hung_programs[name] = Problem("evidence", "stalled", message, f"Read evidence/{name}.txt.", ALL_GPUS)
            raise Fault(self._hung_programs[name])
        return output

    def _claimed(self, loads: Sequence[Load]) -> Sequence[Load]:
        for load in loads:
            self._loads.claim(load)
        # A card that has been given up explains whatever the others suffered with it.
        for station in (load.station for load in loads if any(one.error for one in loads)):
            if station.broken:
                raise Fault(replace(station.broken, subject=station.card.name))
        raise_any_error(loads)
        return loads

    def _reach_each_other(self, first: str, second: str) -> bool:
        return self.has_peer_access(first, second) and self.has_peer_access(second, first)

    def _run_pairs(self, workload: str, method: Method, args: tuple[str, ...]) -> dict[frozenset[str], PairRun]:
        case, stations = self._recorder.case, self._rig.stations
        runs: dict[frozenset[str], PairRun] = {}
        wanted = {
            frozenset(c.cards) for c in self._recorder.run.cases if c.selected and not c.site and c.check == case.check
        }
        route_of = self._rig.topology.direct if method == "peer" else self._rig.topology.staged
        routes = {
            pair: route_of(*(stations[name].card for name in pair))
            for pair in _all_pairs(list(stations))
            if frozenset(pair) in wanted and (method == "staged" or self._is_worth_trying(pair))
        }
        self._recorder.save()
        for pairs in in_rounds(routes):
            arguments = (self.profile.workload, self.level, *args)
            job = PairJob(case.phase, workload_target(workload), arguments, pairs, self._mishaps)
            loads = iter(self._rig.run(job, [stations[name] for pair in pairs for name in pair]))
            runs |= {frozenset(pair): PairRun(routes[pair], (next(loads), next(loads))) for pair in pairs}
        return runs

    def _is_worth_trying(self, pair: Pair) -> bool:
        try:
            return self._reach_each_other(*pair)
        except Fault:
            # The pair's own case meets the same fault, and names it.
            return False


def _all_pairs(names: list[str]) -> list[Pair]:
    """In an order in which eight cards fall into seven rounds of four pairs."""
    numbers = [(low, high) for high in range(len(names)) for low in range(high)]
    return [(names[low], names[high]) for low, high in sorted(numbers, key=lambda pair: pair[0] ^ pair[1])]
