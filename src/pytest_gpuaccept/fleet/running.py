"""A whole fleet run: each host alone, then between hosts. `fleet.json` is saved after each, for --resume."""

from dataclasses import dataclass
from pathlib import Path

from pytest_gpuaccept.fleet.between_hosts import member_of, try_between, write_amended
from pytest_gpuaccept.fleet.crew import Crew, say
from pytest_gpuaccept.fleet.manifest import HostState, Manifest
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.steps import Member, Steps
from pytest_gpuaccept.fleet.wire import Job
from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.record_file import load_run

# Of the user's arguments, these describe the host and the loads, and so hold between hosts too.
_FOR_ANY_CHECK = ("--hw-set=", "--hw-level=", "--hw-gpus=", "--hw-sysroot=")


@dataclass
class FleetRun:
    crew: Crew
    manifest: Manifest
    folder: Path
    timeout: float

    def alone(self) -> None:
        waiting = [name for name, state in self.manifest.hosts.items() if not state.finished]
        if waiting:
            say(f"Running on {fold(waiting)}")
        for done, (name, (state, outcome)) in enumerate(self.crew.each(waiting, self._run_on), 1):
            self.manifest.hosts[name] = state
            self.manifest.tested_between &= not state.finished
            self.manifest.save(self.folder)
            say(f"[{done}/{len(waiting)}] {name}: {outcome}")

    def between(self, rounds: int | None, language: str) -> None:
        if self.manifest.tested_between or self.crew.stopped.is_set():
            return
        arguments = [word for word in self.manifest.arguments if word.startswith(_FOR_ANY_CHECK)]
        steps = Steps(self.crew, Job("pytest", arguments, self.timeout, self.manifest.profile))
        members = list(filter(None, map(self._member, self.manifest.hosts))) if rounds != 0 else []
        found = try_between(self.crew, steps, members, rounds)
        if self.crew.stopped.is_set():
            return
        for name, evidence in found.items():
            state = self.manifest.hosts[name]
            path = write_amended(self.folder / str(state.run), name, evidence, language)
            state.amended = path.relative_to(self.folder).as_posix()
        self.manifest.tested_between = True
        self.manifest.save(self.folder)

    def _run_on(self, name: str) -> tuple[HostState, str]:
        job = Job("pytest", self.manifest.arguments, self.timeout, self.manifest.profile)
        errand = self.crew.carry(self.crew.errand(name, job, self.folder / "hosts" / name))
        try:
            run = load_run(errand.run) if errand.run else None
        except BadInput as error:
            run, errand.trouble = None, errand.trouble or str(error)
        if run is None or errand.run is None:
            return HostState(trouble=errand.trouble), f"INCOMPLETE: {errand.trouble}"
        finished = run.ended is not None and not run.interrupted
        trouble = "" if finished else errand.trouble or "its pytest was interrupted or killed"
        state = HostState(
            address=self.crew.engine.address_of(errand), run=errand.run.relative_to(self.folder).as_posix(),
            finished=finished, trouble=trouble,
        )  # fmt: skip
        why = trouble or (run.causes[0].text if run.causes else "")
        return state, run.verdict + f": {why}" * bool(why)

    def _member(self, name: str) -> Member | None:
        state = self.manifest.hosts[name]
        if not (state.finished and state.run):
            return None
        return member_of(name, state.address, load_run(self.folder / state.run), self.folder / "hosts" / name)
