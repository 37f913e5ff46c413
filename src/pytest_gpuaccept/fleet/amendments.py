"""Add what was measured between hosts to a copy of a host's record."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pytest_gpuaccept.core import HOST, Action, Message, Problem, Remedy, advise, grouped, join, msg
from pytest_gpuaccept.core.record import WHOLE_RUN, Case, Measurement, Run
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.fleet.cross_host import HostResult, root_failure
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.pairing import Assessment, PairResult
from pytest_gpuaccept.reports.folder import Copies, RunFolder
from pytest_gpuaccept.reports.saved_run import open_run

_CHECK_THE_FABRIC = advise(Action.INSPECT, "Look at the switches and cables between them.")
_CHECK_THIS_HOST = advise(Action.INSPECT, "Look at this host's adapters, cables and firewall.")
_ADD_A_HOST = advise(Action.RETEST, "Add a known-good host.")


class Amendment(NamedTuple):
    cases: Sequence[Case] = ()
    # By partner, the results whose values count.
    results: Sequence[tuple[str, HostResult]] = ()
    problems: Sequence[Problem] = ()
    # Results of failed tests. Whichever host was at fault, errors on this host's own cards still count.
    discarded: Sequence[HostResult] = ()
    failed: bool = False


def from_pairs(host: str, assessment: Assessment, cases: list[Case]) -> Amendment:
    if assessment.state == "untested":
        return Amendment()
    results = [(result.partner_of(host), result.by_host[host]) for result in assessment.results]
    discarded = [result.by_host[host] for result in assessment.all_results if result.failed]
    if assessment.state == "good":
        links = list(map(_bad_link, assessment.bad_links))
        return Amendment(cases, results, links, discarded, failed=bool(links))
    partners, why = fold(partner for partner, _ in results), root_failure(assessment.results[0].by_host)
    if assessment.state == "unclear":
        message = msg("the host fails with {hosts}, and no host is known to be good: {why}", hosts=partners, why=why)
        return Amendment(cases, [], [_problem("no_good_partner", message, _ADD_A_HOST)], discarded, failed=True)
    # Its own values name the fault where they can; otherwise only its partners' results point to it.
    if measured := [(partner, result) for partner, result in results if result.measured]:
        return Amendment(cases, measured, [], discarded, failed=True)
    message = msg("the host fails with {hosts}, which passed with other hosts: {why}", hosts=partners, why=why)
    return Amendment(cases, [], [_problem("fails_with_others", message, _CHECK_THIS_HOST)], discarded, failed=True)


def from_all_hosts(host: str, results: dict[str, HostResult], case: Case) -> Amendment:
    own = results[host]
    if own.measured or not (why := root_failure(results)):
        return Amendment([case], [("all", own)])
    message = msg("the all-reduce across all hosts failed: {why}", why=why)
    return Amendment([case], [], [_problem("fleet_all_reduce", message, _CHECK_THE_FABRIC)], [own], failed=True)


def write_amended(original: Path, name: str, amendments: list[Amendment], language: str) -> Path:
    """A copy of the run folder, beside the original."""
    run = _amend(open_run(original).run, amendments)
    folder = RunFolder(original.parent, name, datetime.now(), Copies())
    for number, (partner, result) in enumerate((entry for one in amendments for entry in one.results), 1):
        if result.run_folder:
            folder.copy_evidence(result.run_folder, f"evidence/between-{number}-{partner}")
    folder.copy_evidence(original)
    folder.finish(run, language)
    return folder.path


def _amend(run: Run, amendments: Sequence[Amendment]) -> Run:
    cases, measurements = {case.id: case for case in run.cases}, list(run.measurements)
    for one in amendments:
        runs = [(partner, open_run(result.run_folder).run) for partner, result in one.results if result.run_folder]
        for case in one.cases:
            ran = [seen for _, other in runs for seen in other.cases if seen.id == case.id]
            cases[case.id] = _merged(case, ran, one.problems)
        taken = [_naming(partner, m) for partner, other in runs for m in other.measurements]
        for folder in filter(None, (result.run_folder for result in one.discarded)):
            taken += [m for m in open_run(folder).run.measurements if m.metric.startswith("growth.") and m.value]
        measurements += _worst(run, (m for m in taken if m.metric != "inventory.gpu_count"))
    notes = [*run.notes, msg("This copy of the host's record has the evidence from between hosts added.")]
    ordered, now = sorted(cases.values(), key=lambda case: case.id == WHOLE_RUN), datetime.now().astimezone()
    return evaluate(run.replace(cases=ordered, measurements=measurements, notes=notes, amended=now))


def _problem(cause: str, message: Message, remedy: Remedy) -> Problem:
    return Problem("evidence", cause, message, remedy, HOST)


def _bad_link(result: PairResult) -> Problem:
    params = {"hosts": sorted(result.pair), "why": root_failure(result.by_host)}
    message = msg("the link between {hosts:and} fails, though each passes with another host: {why}", **params)
    return _problem("bad_link", message, _CHECK_THE_FABRIC)


def _merged(planned: Case, ran: list[Case], problems: Sequence[Problem]) -> Case:
    """A case that gave a result with any partner stands for those in which it could not run."""
    fresh = planned.replace(finished=True, not_applicable=None, unavailable=None)
    case = min(ran, key=lambda case: (case.outcome != "failed", not case.was_judged), default=fresh)
    own = [problem for other in ran if other.outcome == "failed" or other is case for problem in other.problems]
    return case.replace(problems=list(dict.fromkeys([*own, *problems])), seconds=sum(one.seconds for one in ran))


def _naming(partner: str, measured: Measurement) -> Measurement:
    if not measured.metric.startswith(("rdma_peer.", "nccl_peer")):
        return measured
    return measured.replace(detail=join([msg("with {host}", host=partner), measured.detail], "clauses"))


def _worst(run: Run, measurements: Iterable[Measurement]) -> list[Measurement]:
    """One of each, so that ids and rows are the same however many partners a host had."""

    def badness(measured: Measurement) -> tuple[bool, bool, float]:
        sign = -1 if run.metric_of(measured).better == "higher" else 1
        return measured.outcome == "failed", measured.value is not None, sign * (measured.value or 0)

    alike = grouped(((m.check, m.metric, m.subject, m.method), m) for m in measurements)
    return [max(group, key=badness) for group in alike.values()]
