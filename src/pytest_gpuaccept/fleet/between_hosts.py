"""Test the hosts that passed alone against each other, and add what is found to a copy of each one's record."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from pytest_gpuaccept.fleet.crew import Crew, say
from pytest_gpuaccept.fleet.evidence import Evidence, amended, evidence_of_pairs, evidence_of_the_fleet
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.pairing import Pair, Ruling, Trial, investigate
from pytest_gpuaccept.fleet.steps import Member, Step, Steps, most_telling
from pytest_gpuaccept.core.ports import CROSS_NODE_CHECK
from pytest_gpuaccept.core.record import ALL_HOSTS, HOST_PAIR, WHOLE_RUN, Case, Run
from pytest_gpuaccept.reports.folder import Copies, RunFolder
from pytest_gpuaccept.core.record_file import load_run


def member_of(name: str, address: str, run: Run, folder: Path) -> Member | None:
    """None for a host that has failed at anything but the lack of a partner."""

    def lacks_a_partner(case: Case) -> bool:
        return (case.check == CROSS_NODE_CHECK or case.id == WHOLE_RUN) and all(
            finding.symptom in ("unsupported", "no_fleet") for finding in case.findings
        )

    if any(case.findings and not lacks_a_partner(case) for case in run.cases):
        return None
    # What cannot run on one port alone cannot run with a peer, which matters only if the profile demands it.
    skipped = {(c.port, c.variant) for c in run.cases if c.check == "test_loopback" and c.outcome == "skipped"}
    rdma = [
        case
        for case in run.cases
        if case.check == CROSS_NODE_CHECK and case.selected and not run.profile.site.rdma_peer
        and ("rdma_peer" in run.profile.require or (case.port, case.variant) not in skipped)
    ]  # fmt: skip
    collectives = bool(run.cards) and any(case.group == "nccl" and case.selected for case in run.cases)
    return Member(name, address, [card.name for card in run.tested_cards], folder / "between", rdma, collectives)


def try_between(crew: Crew, steps: Steps, members: Sequence[Member], rounds: int | None) -> dict[str, list[Evidence]]:
    found: dict[str, list[Evidence]] = {member.name: [] for member in members}
    with_ports = {member.name: member for member in members if member.rdma_cases}
    for name, ruling in _in_pairs(crew, "RDMA", with_ports, rounds, steps.rdma).items():
        found[name].append(evidence_of_pairs(name, ruling, with_ports[name].rdma_cases))
    with_cards = {member.name: member for member in members if member.has_collectives}
    rulings = _in_pairs(crew, "collectives", with_cards, rounds, lambda pair: steps.collectives(pair, HOST_PAIR))
    for name, ruling in rulings.items():
        found[name].append(evidence_of_pairs(name, ruling, [_case(HOST_PAIR, with_cards[name])]))

    passed = [
        with_cards[name]
        for name in rulings
        if rulings[name].state == "good" and not any(one.failed for one in found[name])
    ]
    if len(passed) > 1 and not crew.stopped.is_set():
        say(f"One all-reduce across {fold(member.name for member in passed)}")
        ended = steps.collectives(passed, ALL_HOSTS)
        for member in passed:
            found[member.name].append(evidence_of_the_fleet(member.name, ended, _case(ALL_HOSTS, member)))
    return {name: evidence for name, evidence in found.items() if any(one.cases for one in evidence)}


def write_amended(original: Path, name: str, evidence: list[Evidence], language: str) -> Path:
    """Beside the original."""
    run = amended(load_run(original), evidence)
    folder = RunFolder(original.parent, name, datetime.now(), Copies())
    for number, (partner, step) in enumerate((seen for one in evidence for seen in one.steps), 1):
        if step.run:
            folder.copy_raw(step.run, f"evidence/between-{number}-{partner}")
    folder.write_copy(run, original, language)
    return folder.path


def _in_pairs(
    crew: Crew,
    what: str,
    members: dict[str, Member],
    rounds: int | None,
    test: Callable[[Sequence[Member]], dict[str, Step]],
) -> dict[str, Ruling]:
    def meet(pairs: list[Pair]) -> list[Trial]:
        if crew.stopped.is_set():
            return [Trial(pair, "void") for pair in pairs]
        say(
            f"Between hosts, {what}: {len(pairs)} at once"
            if len(pairs) > 1
            else f"Between hosts, {what}: {' and '.join(pairs[0])}"
        )
        trials = [
            _trial(pair, ended) for pair, ended in crew.each(pairs, lambda pair: test([members[name] for name in pair]))
        ]
        for trial in (trial for trial in trials if trial.failed):
            say(f"  {' with '.join(trial.pair)} failed: {trial.why}")
        return trials

    return investigate(list(members), rounds, meet)


def _trial(pair: Pair, ended: dict[str, Step]) -> Trial:
    if failed := most_telling(ended):
        host, step = failed
        return Trial(pair, "slow" if step.measured else "broken", f"{host}: {step.failure}", ended)
    return Trial(pair, "passed" if all(step.judged_anything for step in ended.values()) else "void", "", ended)


def _case(case_id: str, member: Member) -> Case:
    return Case(id=case_id, group="nccl", check=case_id.rpartition("::")[2], cards=member.cards)
