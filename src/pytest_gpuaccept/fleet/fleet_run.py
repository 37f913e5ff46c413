"""A whole fleet run: each host alone, then between hosts. `fleet.json` is saved after each, for --resume."""

from dataclasses import dataclass
from pathlib import Path

from pytest_gpuaccept.core.messages import NO_MESSAGE, msg
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.fleet.between_hosts import participant, run_between, write_amended
from pytest_gpuaccept.fleet.cross_host import CrossHostTests
from pytest_gpuaccept.fleet.dispatcher import Dispatcher, print_line
from pytest_gpuaccept.fleet.manifest import HostState, Manifest
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.protocol import JobSpec
from pytest_gpuaccept.fleet.remote_job import RemoteJob
from pytest_gpuaccept.fleet.summary import evaluate_host

# Of the user's arguments, these describe the host and the loads, and so hold between hosts too.
_FOR_ANY_CHECK = ("--hw-set=", "--hw-level=", "--hw-gpus=", "--hw-sysroot=")


@dataclass
class FleetRun:
    dispatcher: Dispatcher
    manifest: Manifest
    folder: Path
    timeout: float

    def run_each_host(self) -> None:
        if waiting := [name for name, state in self.manifest.hosts.items() if not state.finished]:
            print_line(f"Running on {fold(waiting)}")
        for done, (name, (state, outcome)) in enumerate(self.dispatcher.map(self._run_on, waiting), 1):
            self.manifest.hosts[name] = state
            self.manifest.tested_between &= not state.finished
            self.manifest.save(self.folder)
            print_line(f"[{done}/{len(waiting)}] {name}: {outcome}")

    def run_between_hosts(self, rounds: int | None, language: str) -> None:
        if self.manifest.tested_between or self.dispatcher.stopped.is_set():
            return
        arguments = [word for word in self.manifest.arguments if word.startswith(_FOR_ANY_CHECK)]
        tests = CrossHostTests(self.dispatcher, JobSpec("pytest", arguments, self.timeout, self.manifest.profile))
        hosts = (
            participant(name, state.address, load_run(self.folder / state.run), self.folder / "hosts" / name)
            for name, state in self.manifest.hosts.items()
            if state.finished and state.run and rounds != 0
        )
        found = run_between(tests, list(filter(None, hosts)), rounds)
        if self.dispatcher.stopped.is_set():
            return
        for name, amendments in found.items():
            state = self.manifest.hosts[name]
            path = write_amended(self.folder / str(state.run), name, amendments, language)
            state.amended = path.relative_to(self.folder).as_posix()
        self.manifest.tested_between = True
        self.manifest.save(self.folder)

    def _run_on(self, name: str) -> tuple[HostState, str]:
        spec = JobSpec("pytest", self.manifest.arguments, self.timeout, self.manifest.profile)
        job = self.dispatcher.run(RemoteJob(name, spec, self.folder / "hosts" / name))
        record, state = job.load_record(), HostState()
        if record and job.run_folder:
            state.address = self.dispatcher.executor.address_of(job)
            state.run = job.run_folder.relative_to(self.folder).as_posix()
            state.finished = record.ended is not None and not record.interrupted
        state.trouble = NO_MESSAGE if state.finished else job.trouble or msg("pytest was interrupted or killed")
        run = evaluate_host(name, record, state.trouble)
        why = state.trouble or (run.causes[0].text if run.causes else "")
        return state, run.verdict + f": {why}" * bool(why)
