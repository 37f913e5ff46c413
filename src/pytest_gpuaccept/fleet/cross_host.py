"""One test between hosts: an ordinary pytest on each, which selects only the checks that need the others."""

import random
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_gpuaccept.core import NO_MESSAGE, Finding, Message, msg
from pytest_gpuaccept.core.record import WHOLE_RUN, Case, Run
from pytest_gpuaccept.fleet.dispatcher import Dispatcher
from pytest_gpuaccept.fleet.protocol import JobSpec
from pytest_gpuaccept.fleet.remote_job import POLL_SECONDS, RemoteJob
from pytest_gpuaccept.groups.rdma.settings import CROSS_NODE_CHECK, RdmaSite
from pytest_gpuaccept.workers.membership import HostPlacement

# Below the ephemeral ports.
_STORE_PORTS = range(20000, 30000)
# Once one host has failed, the others would only wait for it.
_SECONDS_AFTER_A_FAILURE = 15
_SERVER_OPTIONS = ("--hw-set=", "--hw-sysroot=")
# Of a whole run. Each stage measures only a part of the profile, and the host's amended record owes all of it.
_OWED_AT_THE_END = ("not_measured", "no_fleet")


@dataclass(frozen=True)
class Participant:
    name: str
    address: str
    cards: list[str]
    folder: Path
    # The cases of its own run that need a peer's RDMA ports.
    rdma_cases: list[Case]
    has_collectives: bool

    def collective_case(self, case_id: str) -> Case:
        return Case(id=case_id, group="nccl", check=case_id.rpartition("::")[2], cards=self.cards)


def participant(name: str, address: str, run: Run, folder: Path) -> Participant | None:
    """None for a host that has failed at anything but the lack of a partner."""
    for case, finding in _findings(run):
        if not (finding.symptom == "unsupported" and (case.check == CROSS_NODE_CHECK or case.id == WHOLE_RUN)):
            return None
    # What cannot run on one port alone cannot run with a peer, which matters only if the profile requires it.
    skipped = {(c.port, c.variant) for c in run.cases if c.check == "test_loopback" and c.outcome == "skipped"}
    rdma = [
        case
        for case in run.cases
        if case.check == CROSS_NODE_CHECK and case.selected and not run.profile.site.of(RdmaSite).rdma_peer
        and ("rdma_peer" in run.profile.require or (case.port, case.variant) not in skipped)
    ]  # fmt: skip
    collectives = bool(run.cards) and any(case.group == "nccl" and case.selected for case in run.cases)
    return Participant(name, address, [card.name for card in run.tested_cards], folder / "between", rdma, collectives)


def _findings(run: Run) -> Iterator[tuple[Case, Finding]]:
    """Those that no other stage can put right."""
    for case in run.cases:
        excused = _OWED_AT_THE_END if case.id == WHOLE_RUN else ()
        yield from ((case, finding) for finding in case.findings if finding.symptom not in excused)


@dataclass(frozen=True)
class HostResult:
    run_folder: Path | None
    failure: Message = NO_MESSAGE
    # Whether the failure is a value that fell short, rather than a test that gave none.
    measured: bool = False
    judged_anything: bool = False
    interrupted: bool = False


def root_failure(results: Mapping[str, HostResult]) -> Message:
    """Empty if no host failed. A bad value comes before a lost host, and that before the errors that it causes."""
    failed = [(not r.measured, bool(r.run_folder), r.interrupted, host) for host, r in results.items() if r.failure]
    if not failed:
        return NO_MESSAGE
    host = min(failed, key=lambda entry: entry[:-1])[-1]
    return msg("{host}: {failure:line}", host=host, failure=results[host].failure)


@dataclass(frozen=True)
class CrossHostTests:
    dispatcher: Dispatcher
    # With the profile, and those of the user's options that hold for any check.
    spec: JobSpec

    def collectives(self, hosts: Sequence[Participant], case_id: str) -> dict[str, HostResult]:
        port, size, jobs, first_rank = random.choice(_STORE_PORTS), sum(len(host.cards) for host in hosts), [], 0
        for host in hosts:
            placement = HostPlacement(hosts[0].address, port, hosts[host is hosts[0]].address, first_rank, size)
            jobs.append(self._pytest_job(host, [case_id], placement.as_environment()))
            first_rank += len(host.cards)
        with ThreadPoolExecutor(len(jobs)) as pool:
            futures = [pool.submit(self._run, job) for job in jobs]
            pending = set(futures)
            while pending and not any(future.result().failure for future in set(futures) - pending):
                pending = wait(pending, return_when="FIRST_COMPLETED").not_done
            if all(future.result().run_folder for future in set(futures) - pending):
                wait(pending, _SECONDS_AFTER_A_FAILURE)
            for job in jobs:
                job.cancelled.set()
        return {host.name: future.result() for host, future in zip(hosts, futures, strict=True)}

    def rdma(self, pair: Sequence[Participant]) -> dict[str, HostResult]:
        """Each in turn is the client."""
        return {client.name: self._rdma_one_way(client, server) for client, server in (pair, pair[::-1])}

    def _rdma_one_way(self, client: Participant, server: Participant) -> HostResult:
        options = [word for word in self.spec.arguments if word.startswith(_SERVER_OPTIONS)]
        spec = replace(self.spec, program="serve-rdma", arguments=[*options, "--", server.address])
        serving = RemoteJob(server.name, spec, server.folder)
        with ThreadPoolExecutor(1) as pool:
            ended = pool.submit(self.dispatcher.run, serving)
            try:
                while not (ended.done() or serving.last_line.startswith("Serving")):
                    time.sleep(POLL_SECONDS)
                if ended.done():
                    why = serving.trouble or serving.last_line
                    return HostResult(None, msg("serve-rdma did not start on {host}: {why}", host=server.name, why=why))
                peer = f'--hw-set=site.rdma_peer="{server.address}"'
                return self._run(self._pytest_job(client, [peer, *(case.id for case in client.rdma_cases)], {}))
            finally:
                serving.cancelled.set()

    def _pytest_job(self, host: Participant, arguments: list[str], env: dict[str, str]) -> RemoteJob:
        spec = replace(self.spec, arguments=[*self.spec.arguments, *arguments], env=env)
        return RemoteJob(host.name, spec, host.folder)

    def _run(self, job: RemoteJob) -> HostResult:
        run = self.dispatcher.run(job).load_record()
        if run is None or job.trouble:
            return HostResult(None, job.trouble)
        findings = (f for _, f in _findings(run) if f.symptom != "nothing_judged")
        first = min(findings, key=lambda finding: not finding.metric, default=None)
        failure, measured = (first.text, bool(first.metric)) if first else (NO_MESSAGE, False)
        judged = any(case.was_judged for case in run.cases if case.id != WHOLE_RUN)
        return HostResult(job.run_folder, failure, measured, judged, run.interrupted)
