"""Judge one case from what it recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pytest_gpuaccept.core.spread import among_the_rest
from pytest_gpuaccept.evaluation.diagnosis import Evidence, diagnose, held_back_by_the_host
from pytest_gpuaccept.evaluation.expectations import judge_observation
from pytest_gpuaccept.evaluation.limits import is_owed, judge_measurement
from pytest_gpuaccept.evaluation.settings import other_settings
from pytest_gpuaccept.evaluation.waivers import names_a_card, waiver_for
from pytest_gpuaccept.core.errors import Problem
from pytest_gpuaccept.core.metric import EVERY_LOAD
from pytest_gpuaccept.core.names import ALL_GPUS, HOST
from pytest_gpuaccept.core.record import Case, Finding, Measurement, Observation, Run, Waived
from pytest_gpuaccept.core.waiver import Waiver

Judged = TypeVar("Judged", Measurement, Observation)

# Causes that mean "this check cannot run here", which a group that is not required may skip for.
_CANNOT_RUN = ("no_sensors", "unsupported", "dcgm_skipped", "subnet_manager")


@dataclass(frozen=True)
class JudgedCase:
    case: Case
    measurements: list[Measurement]
    observations: list[Observation]


def judge_case(
    run: Run, case: Case, more_problems: Sequence[Problem] = (), taken: Sequence[Measurement] | None = None
) -> JudgedCase:
    """`taken` are its measurements, where the caller has them sorted out already."""
    taken = [m for m in run.measurements if m.check == case.id] if taken is None else taken
    differing = other_settings(run, case) if taken else []
    measured = [judge_measurement(run, m, comparable=not differing) for m in taken]
    observed = [judge_observation(run, o) for o in run.observations if o.check == case.id]
    measurements = [measurement for measurement, _ in measured]
    waivers = _Waivers(run, case)
    judged_measurements = [waivers.mark(*one) for one in measured]
    judged_observations = [waivers.mark(*one) for one in observed]

    problems = [*case.problems, *more_problems]
    if waivers.standing:
        # DCGM skips what follows a failure.
        problems = [problem for problem in problems if problem.cause != "dcgm_skipped"]
    if differing:
        message = f"it ran with other settings than the profile's ({'; '.join(differing)})"
        problems.append(Problem("evidence", "other_settings", message, "Run again under this profile."))
    required = case.site or not case.group or not case.requirements.isdisjoint(run.profile.require)
    skip = case.not_applicable and f"does not apply: {case.not_applicable}"
    if problems and not required and all(problem.cause in _CANNOT_RUN for problem in problems):
        skip, problems = f"not required, and cannot run: {problems[0].message}. {problems[0].remedy}".rstrip(". "), []
    for problem in problems:
        waivers.sort(_from_problem(case, problem))
    findings = waivers.standing
    if case.finished and required and not skip and not findings:
        findings += _unmeasured(run, case, measurements)
    if case.unavailable:
        skip = f"not required, and cannot run: {case.unavailable}"
    elif not skip and {one.outcome for one in measurements} | {one.outcome for one, _ in observed} == {"unknown"}:
        skip = "not required, and cannot run: the machine tells nothing of what this check reads"
    # A waived fault still explains what else it spoils.
    findings = [_diagnosed(run, case, finding, measurements) for finding in findings]

    waived = [_waived_line(run, one) for one in waivers.waived]
    if findings:
        kind = "hardware" if any(finding.kind == "hardware" for finding in findings) else "evidence"
        update = {"outcome": "failed", "kind": kind, "message": "\n".join([_message(run, findings), *waived])}
    elif not case.selected:
        update = {"outcome": "deselected", "message": ""}
    elif not case.finished:
        update = {"outcome": "not run", "message": ""}
    elif waived:
        update = {"outcome": "waived", "message": "\n".join(waived)}
    else:
        update = {"outcome": "skipped" if skip else "passed", "message": skip or ""}
    judged = case.model_copy(update={"kind": None, "findings": findings, "waived": waivers.waived, **update})
    return JudgedCase(judged, judged_measurements, judged_observations)


class _Waivers:
    """Sorts one case's findings into those that stand and those that are waived."""

    def __init__(self, run: Run, case: Case) -> None:
        self._run, self._case = run, case
        self.standing: list[Finding] = []
        self.waived: list[Waived] = []

    def sort(self, finding: Finding) -> Waiver | None:
        if waiver := waiver_for(self._run, self._case, finding):
            self.waived.append(Waived(finding=finding, waiver=waiver))
        else:
            self.standing.append(finding)
        return waiver

    def mark(self, judged: Judged, finding: Finding | None) -> Judged:
        return judged.model_copy(update={"outcome": "waived"}) if finding and self._excuses(judged, finding) else judged

    def _excuses(self, judged: Measurement | Observation, finding: Finding) -> bool:
        """One card's waiver takes only that card out of a spread; the others must still agree."""
        if not (waiver := self.sort(finding)):
            return False
        rest = among_the_rest(judged) if isinstance(judged, Measurement) else None
        if not (rest and names_a_card(self._run, waiver, finding.subject)):
            return True
        rest, next_finding = judge_measurement(self._run, rest)
        return next_finding is None or self._excuses(rest, next_finding)


def _waived_line(run: Run, one: Waived) -> str:
    text = one.finding.text.splitlines()[0]
    return f"{run.label(one.finding.subject)}: {text}\n  Waived until {one.waiver.expires}: {one.waiver.reason}"


def _subject(case: Case) -> str:
    if len(case.cards) == 2 and f"[{(pair := '>'.join(case.cards))}" in case.id:
        return pair
    return case.cards[0] if len(case.cards) == 1 else ALL_GPUS if case.cards else case.port or HOST


def _from_problem(case: Case, problem: Problem) -> Finding:
    subject = problem.subject or _subject(case)
    return Finding(
        subject=subject, kind=problem.kind, text=problem.message, symptom=problem.cause, remedy=problem.remedy
    )


def _unmeasured(run: Run, case: Case, measurements: list[Measurement]) -> Iterator[Finding]:
    """Limits that this case should have held a value against, and did not."""
    owed: dict[tuple[str, str], None] = {}
    taken = {(m.metric, subject) for m in measurements for subject in (m.subject, _subject(case))}
    for card in case.cards or [HOST]:
        profile = run.profile_of(card)
        for name in profile.limits:
            metric = profile.catalogue[name]
            if not is_owed(run, profile, metric, case.phase):
                continue
            if metric.check == EVERY_LOAD and card in case.loaded:
                owed[name, card] = None
            elif case.check and not case.site and metric.check == case.check and metric.variant in ("", case.variant):
                owed[name, _subject(case)] = None
    why = f" ({case.unavailable})" if case.unavailable else ""
    for name, subject in owed:
        if (name, subject) not in taken:
            text = f"{name} has a limit, but was not measured{why}"
            yield Finding(subject=subject, kind="evidence", text=text, symptom="not_measured")


def _diagnosed(run: Run, case: Case, finding: Finding, own: list[Measurement]) -> Finding:
    card = run.card(finding.subject)
    if card is None:
        return _diagnosed_together(run, case, finding, own)
    measurements = [m for m in own if m.card == card.name]
    if len(case.cards) > 1 and card.name not in case.loaded:
        # A comparison of cards rests on the load that each card's own case recorded.
        peers = {c.id for c in run.cases if (c.group, c.variant, c.cards) == (case.group, case.variant, [card.name])}
        first = next((c.id for c in run.cases if c.id in peers and c.loaded), None)
        measurements += [judge_measurement(run, m)[0] for m in run.measurements if m.check == first]
    return diagnose(finding, Evidence(card, measurements))


def _diagnosed_together(run: Run, case: Case, finding: Finding, own: list[Measurement]) -> Finding:
    """What slows one card slows all that work with it."""
    if finding.symptom not in ("pair_speed", "team_speed"):
        return finding
    # One load serves a pair both ways, and is recorded with the first case.
    others = {c.id for c in run.cases if (c.check, c.cards) == (case.check, case.cards[::-1]) and c.id != case.id}
    measurements = own + [judge_measurement(run, m)[0] for m in run.measurements if m.check in others]
    for card in filter(None, map(run.card, case.cards)):
        seen = Evidence(card, [m for m in measurements if m.card == card.name])
        if (explained := diagnose(finding, seen)).cause:
            return explained.model_copy(update={"subject": card.name, "text": f"{finding.subject}: {finding.text}"})
    return held_back_by_the_host(finding, case, run.observations)


def _message(run: Run, findings: list[Finding]) -> str:
    by_advice: dict[str, list[str]] = {}
    for finding in findings:
        advice = f"{finding.explanation}. {finding.remedy}" if finding.explanation else finding.remedy
        by_advice.setdefault(advice, []).append(f"{run.label(finding.subject)}: {finding.text}")
    return "\n".join(line for advice, lines in by_advice.items() for line in (*lines, f"  {advice}") if line.strip())
