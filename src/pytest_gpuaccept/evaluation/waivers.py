"""Sort a case's findings into those that stand and those that a waiver covers."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import TypeVar

from pytest_gpuaccept.core import Finding, registry
from pytest_gpuaccept.core.record import Case, Measurement, Observation, Run, Waived
from pytest_gpuaccept.core.waiver import Waiver
from pytest_gpuaccept.evaluation.limits import evaluate_measurement

Judged = TypeVar("Judged", Measurement, Observation)


def can_be_waived(name: str) -> bool:
    """Of a metric or a fact. Wrong results never can."""
    metric = registry().metrics.get(name)
    return metric is None or (metric.waivable and metric.built_in != "always-zero")


def is_evidence(name: str) -> bool:
    """Whether a metric or a fact speaks of the run and its set-up, and not of the hardware."""
    declared = registry().metrics.get(name) or registry().facts.get(name)
    return declared is not None and declared.kind == "evidence"


class Waivers:
    def __init__(self, run: Run, case: Case, diagnosed: Callable[[Finding], Finding]) -> None:
        self._run, self._case, self._diagnosed = run, case, diagnosed
        self.standing: list[Finding] = []
        self.waived: list[Waived] = []

    def sort(self, finding: Finding) -> Waiver | None:
        if waiver := self._waiver_for(finding):
            self.waived.append(Waived(finding, waiver))
        else:
            self.standing.append(finding)
        return waiver

    def mark(self, judged: Judged, finding: Finding | None) -> Judged:
        return judged.replace(outcome="waived") if finding and self._excuses(judged, finding) else judged

    def _excuses(self, judged: Measurement | Observation, finding: Finding) -> bool:
        """One card's waiver takes only that card out of a spread; the others must still agree."""
        if not (waiver := self.sort(finding)):
            return False
        if not (isinstance(judged, Measurement) and _names_a_card(waiver, self._run, finding)):
            return True
        rest = {card: value for card, value in (judged.among or {}).items() if card != judged.card}
        if len(rest) < 2 or not (spread := self._run.metric_of(judged).spread):
            return True
        remaining, next_finding = evaluate_measurement(self._run, judged.replace(among=rest, **spread(rest)._asdict()))
        return next_finding is None or self._excuses(remaining, next_finding)

    def _waiver_for(self, finding: Finding) -> Waiver | None:
        """Only a measured shortfall of the hardware: never a gap in the evidence, nor what such a gap explains."""
        case, check = self._case, registry().checks.get(self._case.check)
        waivable_problems = ("assertion",) if case.site else check.waivable if check else ()
        if not (can_be_waived(finding.metric) if finding.metric else finding.symptom in waivable_problems):
            return None
        waiver = next((one for one in self._run.profile.waivers if names(one, self._run, case, finding)), None)
        return waiver if waiver and finding.kind == self._diagnosed(finding).kind == "hardware" else None


def names(waiver: Waiver, run: Run, case: Case, finding: Finding) -> bool:
    """Whether it is in force, and was written for this finding."""
    checks = (None, case.check, case.phase, case.id, case.id.rpartition("::")[2])
    of_metric = waiver.metric is None or (finding.metric and fnmatchcase(finding.metric, waiver.metric))
    if not (of_metric and waiver.check in checks and waiver.holds_at(run.started)):
        return False
    of_host = waiver.serial is None or _has_serial(waiver, run.fact("chassis_serial"))
    return of_host or _names_a_card(waiver, run, finding)


def _names_a_card(waiver: Waiver, run: Run, finding: Finding) -> bool:
    cards = filter(None, map(run.card, finding.subject.cards))
    return any(_has_serial(waiver, serial) for card in cards for serial in (card.serial, card.uuid))


def _has_serial(waiver: Waiver, serial: str | None) -> bool:
    return bool(serial and waiver.serial and serial.lower() == waiver.serial.lower())
