"""Test the hosts that passed alone against each other, and add the results to a copy of each one's record."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from pytest_gpuaccept.core.record import WHOLE_RUN, Case, Run
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.fleet.amendments import Amendment, amend, from_all_hosts, from_pairs
from pytest_gpuaccept.fleet.cross_host import CrossHostTests, HostResult, Participant, root_failure
from pytest_gpuaccept.fleet.dispatcher import Dispatcher, print_line
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.pairing import Assessment, Pair, PairResult, isolate_faults
from pytest_gpuaccept.groups.nccl.spec import ALL_HOSTS, HOST_PAIR
from pytest_gpuaccept.groups.rdma.settings import CROSS_NODE_CHECK, RdmaSite
from pytest_gpuaccept.reports.folder import Copies, RunFolder


def participant(name: str, address: str, run: Run, folder: Path) -> Participant | None:
    """None for a host that has failed at anything but the lack of a partner."""
    for case in run.cases:
        excused = ("unsupported", "no_fleet") if case.check == CROSS_NODE_CHECK or case.id == WHOLE_RUN else ()
        if any(finding.symptom not in excused for finding in case.findings):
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


def run_between(tests: CrossHostTests, hosts: Sequence[Participant], rounds: int | None) -> dict[str, list[Amendment]]:
    found: dict[str, list[Amendment]] = {host.name: [] for host in hosts}
    dispatcher = tests.dispatcher
    with_ports = {host.name: host for host in hosts if host.rdma_cases}
    for name, assessment in _in_pairs(dispatcher, "RDMA", with_ports, rounds, tests.rdma).items():
        found[name].append(from_pairs(name, assessment, with_ports[name].rdma_cases))
    with_cards = {host.name: host for host in hosts if host.has_collectives}
    assessed = _in_pairs(dispatcher, "collectives", with_cards, rounds, lambda pair: tests.collectives(pair, HOST_PAIR))
    for name, assessment in assessed.items():
        found[name].append(from_pairs(name, assessment, [_case(HOST_PAIR, with_cards[name])]))

    passed = [name for name in assessed if assessed[name].state == "good" and not any(a.failed for a in found[name])]
    if len(passed) > 1 and not dispatcher.stopped.is_set():
        print_line(f"One all-reduce across {fold(passed)}")
        results = tests.collectives([with_cards[name] for name in passed], ALL_HOSTS)
        for name in passed:
            found[name].append(from_all_hosts(name, results, _case(ALL_HOSTS, with_cards[name])))
    return {name: amendments for name, amendments in found.items() if any(one.cases for one in amendments)}


def write_amended(original: Path, name: str, amendments: list[Amendment], language: str) -> Path:
    """Beside the original."""
    run = amend(load_run(original), amendments)
    folder = RunFolder(original.parent, name, datetime.now(), Copies())
    for number, (partner, result) in enumerate((entry for one in amendments for entry in one.results), 1):
        if result.run_folder:
            folder.copy_raw(result.run_folder, f"evidence/between-{number}-{partner}")
    folder.write_copy(run, original, language)
    return folder.path


def _in_pairs(
    dispatcher: Dispatcher,
    title: str,
    hosts: dict[str, Participant],
    rounds: int | None,
    test: Callable[[Sequence[Participant]], dict[str, HostResult]],
) -> dict[str, Assessment]:
    def run_round(pairs: list[Pair]) -> list[PairResult]:
        if dispatcher.stopped.is_set():
            return [PairResult(pair, dict.fromkeys(pair, HostResult(None))) for pair in pairs]
        which = f"{len(pairs)} at once" if len(pairs) > 1 else " and ".join(pairs[0])
        print_line(f"Between hosts, {title}: {which}")
        results = [PairResult(*done) for done in dispatcher.map(lambda pair: test([hosts[n] for n in pair]), pairs)]
        for result in (result for result in results if result.failed):
            print_line(f"  {' with '.join(result.pair)} failed: {root_failure(result.by_host)}")
        return results

    return isolate_faults(list(hosts), rounds, run_round)


def _case(case_id: str, host: Participant) -> Case:
    return Case(id=case_id, group="nccl", check=case_id.rpartition("::")[2], cards=host.cards)
