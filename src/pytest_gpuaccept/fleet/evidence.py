"""Add what was measured between hosts to a host's record."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.pairing import Ruling, Trial
from pytest_gpuaccept.fleet.steps import Step, most_telling
from pytest_gpuaccept.evaluation.verdict import judge_run
from pytest_gpuaccept.core.errors import Problem
from pytest_gpuaccept.core.names import HOST
from pytest_gpuaccept.core.record import WHOLE_RUN, Case, Measurement, Run
from pytest_gpuaccept.core.record_file import load_run

_FABRIC = "Look at the switches and cables between them."
_ITS_SIDE = "Look at this host's adapters, cables and firewall."


@dataclass(frozen=True)
class Evidence:
    cases: list[Case] = field(default_factory=list)
    # By partner, the steps whose values count.
    steps: list[tuple[str, Step]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # Steps that a partner spoilt. What befell the host's own cards in them still counts.
    spoilt: list[Step] = field(default_factory=list)
    failed: bool = False


def evidence_of_pairs(host: str, ruling: Ruling, cases: list[Case]) -> Evidence:
    def problem(cause: str, message: str, trial: Trial, remedy: str) -> Problem:
        return Problem("evidence", cause, f"{message}: {trial.why}", remedy, HOST)

    steps = [(trial.partner_of(host), trial.steps[host]) for trial in ruling.trials]
    spoilt = [trial.steps[host] for trial in ruling.met if trial.failed]
    if ruling.state == "unmet":
        return Evidence()
    if ruling.state == "good":
        links = [
            problem(
                "bad_link",
                f"the link between {' and '.join(sorted(trial.pair))} fails, though each passes with another host",
                trial,
                _FABRIC,
            )
            for trial in ruling.bad_links
        ]
        return Evidence(cases, steps, links, spoilt, failed=bool(links))
    partners = fold(partner for partner, _ in steps)
    if ruling.state == "unclear":
        message = f"it fails with {partners}, and no host is known to be good"
        return Evidence(
            cases, [], [problem("no_good_partner", message, ruling.trials[0], "Add a known-good host.")], spoilt, True
        )
    # Its own values name the fault where they can; else the partners' word has to.
    telling = [(partner, step) for partner, step in steps if step.measured]
    named = problem(
        "fails_with_others", f"it fails with {partners}, which passed with other hosts", ruling.trials[0], _ITS_SIDE
    )
    return Evidence(cases, telling, [] if telling else [named], spoilt, failed=True)


def evidence_of_the_fleet(host: str, ended: dict[str, Step], case: Case) -> Evidence:
    own = ended[host]
    if not (failed := most_telling(ended)) or own.measured:
        return Evidence([case], [("all", own)])
    message = f"the all-reduce across all hosts failed: {failed[0]}: {failed[1].failure}"
    return Evidence([case], [], [Problem("evidence", "fleet_all_reduce", message, _FABRIC, HOST)], [own], failed=True)


def amended(run: Run, evidence: Sequence[Evidence]) -> Run:
    cases = {case.id: case for case in run.cases}
    measurements = list(run.measurements)
    for one in evidence:
        runs = [(partner, load_run(step.run)) for partner, step in one.steps if step.run]
        for case in one.cases:
            cases[case.id] = _merged(
                case, [seen for _, other in runs for seen in other.cases if seen.id == case.id], one.problems
            )
        taken = [_with(partner, other, m) for partner, other in runs for m in other.measurements]
        taken += [
            m
            for step in one.spoilt
            if step.run
            for m in load_run(step.run).measurements
            if m.metric.startswith("growth.") and m.value
        ]
        measurements += _worst(run, (m for m in taken if m.metric != "inventory.gpu_count"))
    note = "This copy of the host's record has the evidence from between hosts added."
    update = {"cases": sorted(cases.values(), key=lambda case: case.id == WHOLE_RUN), "measurements": measurements}
    return judge_run(
        run.model_copy(update=update | {"notes": [*run.notes, note], "amended": datetime.now().astimezone()})
    )


def _merged(planned: Case, ran: list[Case], problems: list[Problem]) -> Case:
    """A case that gave a result with any partner stands for those in which it could not run."""
    fresh = planned.model_copy(update={"finished": True, "not_applicable": None, "unavailable": None})
    case = min(ran, key=lambda case: (case.outcome != "failed", not case.was_judged), default=fresh)
    own = [problem for other in ran if other.outcome == "failed" or other is case for problem in other.problems]
    return case.model_copy(
        update={"problems": list(dict.fromkeys([*own, *problems])), "seconds": sum(one.seconds for one in ran)}
    )


def _with(partner: str, run: Run, measured: Measurement) -> Measurement:
    if not run.metric_of(measured).name.startswith(("rdma_peer.", "nccl_peer")):
        return measured
    return measured.model_copy(update={"detail": "; ".join(filter(None, (f"with {partner}", measured.detail)))})


def _worst(run: Run, measurements: Iterable[Measurement]) -> list[Measurement]:
    """One of each, so that ids and rows are the same however many partners a host had."""

    def badness(measured: Measurement) -> tuple[bool, bool, float]:
        sign = -1 if run.metric_of(measured).better == "higher" else 1
        return measured.outcome == "failed", measured.value is not None, sign * (measured.value or 0)

    worst: dict[tuple[str, ...], Measurement] = {}
    for measured in measurements:
        key = (measured.check, measured.metric, measured.subject, measured.method)
        worst[key] = max(worst.get(key, measured), measured, key=badness)
    return list(worst.values())
