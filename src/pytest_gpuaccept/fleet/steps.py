"""One test between hosts: an ordinary pytest on each, which selects just the checks that need the others."""

import random
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_gpuaccept.fleet.crew import Crew
from pytest_gpuaccept.fleet.errand import LOOK_EVERY, Errand
from pytest_gpuaccept.fleet.wire import Job
from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.workers.membership import Seat
from pytest_gpuaccept.core.record import WHOLE_RUN, Case
from pytest_gpuaccept.core.record_file import load_run

# Below the ports that the kernel hands out.
_STORE_PORTS = range(20000, 30000)
# Once one host has failed, the others would only wait for it.
_AFTER_A_FAILURE = 15
_FOR_THE_SERVER = ("--hw-set=", "--hw-sysroot=")


@dataclass(frozen=True)
class Member:
    name: str
    address: str
    cards: list[str]
    folder: Path
    # The cases of its own run that need a peer's RDMA ports.
    rdma_cases: list[Case]
    has_collectives: bool


@dataclass(frozen=True)
class Step:
    """One host's side."""

    run: Path | None
    failure: str = ""
    # Whether the failure is a value that fell short, rather than a test that gave none.
    measured: bool = False
    judged_anything: bool = False
    interrupted: bool = False


def most_telling(steps: Mapping[str, Step]) -> tuple[str, Step] | None:
    """Of those that failed, with its host: a value before a lost host, and that before the errors that it causes."""
    failed = (entry for entry in steps.items() if entry[1].failure)
    return min(
        failed, key=lambda entry: (not entry[1].measured, bool(entry[1].run), entry[1].interrupted), default=None
    )


class Steps:
    def __init__(self, crew: Crew, job: Job) -> None:
        """`job` has the profile, and those of the user's options that hold for any check."""
        self._crew, self._job = crew, job

    def collectives(self, members: Sequence[Member], case_id: str) -> dict[str, Step]:
        port, size, errands, first_rank = random.choice(_STORE_PORTS), sum(len(one.cards) for one in members), [], 0
        for member in members:
            other = members[member is members[0]].address
            seat = Seat(members[0].address, port, other, first_rank, size)
            job = replace(self._job, arguments=[*self._job.arguments, case_id], env=seat.as_environment())
            errands.append(self._crew.errand(member.name, job, member.folder))
            first_rank += len(member.cards)
        with ThreadPoolExecutor(len(errands)) as pool:
            futures = [pool.submit(self._step, errand) for errand in errands]
            pending = set(futures)
            while pending and not any(future.result().failure for future in set(futures) - pending):
                pending = wait(pending, return_when="FIRST_COMPLETED").not_done
            wait(pending, _AFTER_A_FAILURE if all(future.result().run for future in set(futures) - pending) else 0)
            for errand in errands:
                errand.hang_up.set()
        return {member.name: future.result() for member, future in zip(members, futures, strict=True)}

    def rdma(self, pair: Sequence[Member]) -> dict[str, Step]:
        """Each in turn measures against the other."""
        return {client.name: self._against(client, server) for client, server in (pair, pair[::-1])}

    def _against(self, client: Member, server: Member) -> Step:
        options = [word for word in self._job.arguments if word.startswith(_FOR_THE_SERVER)]
        serving = self._crew.errand(
            server.name,
            replace(self._job, program="serve-rdma", arguments=[*options, "--", server.address]),
            server.folder,
        )
        with ThreadPoolExecutor(1) as pool:
            over = pool.submit(self._crew.carry, serving)
            try:
                while not (over.done() or serving.last_printed.startswith("Serving")):
                    time.sleep(LOOK_EVERY)
                if over.done():
                    return Step(None, f"{server.name} did not serve: {serving.trouble or serving.last_printed}")
                arguments = [
                    *self._job.arguments,
                    f'--hw-set=site.rdma_peer="{server.address}"',
                    *(case.id for case in client.rdma_cases),
                ]
                return self._step(
                    self._crew.errand(client.name, replace(self._job, arguments=arguments), client.folder)
                )
            finally:
                serving.hang_up.set()

    def _step(self, errand: Errand) -> Step:
        self._crew.carry(errand)
        try:
            run = load_run(errand.run) if errand.run else None
        except BadInput as error:
            return Step(None, str(error))
        if run is None or errand.trouble:
            return Step(None, errand.trouble)
        failed = [
            finding
            for case in run.cases
            for finding in case.findings
            if case.id != WHOLE_RUN or finding.symptom != "nothing_judged"
        ]
        first = min(failed, key=lambda finding: not finding.metric, default=None)
        judged = any(case.was_judged for case in run.cases if case.id != WHOLE_RUN)
        return Step(
            errand.run,
            first.text.splitlines()[0] if first else "",
            bool(first and first.metric),
            judged,
            run.interrupted,
        )
