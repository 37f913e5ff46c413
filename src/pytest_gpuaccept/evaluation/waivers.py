"""Sort a case's findings into those that stand and those that a waiver covers."""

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


class Waivers:
    def __init__(self, run: Run, case: Case) -> None:
        self._run, self._case = run, case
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
        if not (isinstance(judged, Measurement) and self._names_a_card(waiver, finding)):
            return True
        rest = {card: value for card, value in (judged.among or {}).items() if card != judged.card}
        if len(rest) < 2 or not (spread := self._run.metric_of(judged).spread):
            return True
        remaining, next_finding = evaluate_measurement(self._run, judged.replace(among=rest, **spread(rest)._asdict()))
        return next_finding is None or self._excuses(remaining, next_finding)

    def _waiver_for(self, finding: Finding) -> Waiver | None:
        """Only what was seen of the machine can be waived, and never a gap in the evidence."""
        run, case, check = self._run, self._case, registry().checks.get(self._case.check)
        waivable_problems = ("assertion",) if case.site else check.waivable if check else ()
        if not (can_be_waived(finding.metric) if finding.metric else finding.symptom in waivable_problems):
            return None
        checks = (None, case.check, case.phase, case.id, case.id.rpartition("::")[2])
        for waiver in run.profile.waivers:
            if waiver.holds_at(run.started) and waiver.check in checks:
                of_metric = waiver.metric is None or (finding.metric and fnmatchcase(finding.metric, waiver.metric))
                of_host = waiver.serial is None or _names(waiver, run.fact("chassis_serial"))
                if of_metric and (of_host or self._names_a_card(waiver, finding)):
                    return waiver
        return None

    def _names_a_card(self, waiver: Waiver, finding: Finding) -> bool:
        cards = filter(None, map(self._run.card, finding.subject.cards))
        return any(_names(waiver, serial) for card in cards for serial in (card.serial, card.uuid))


def _names(waiver: Waiver, serial: str | None) -> bool:
    return bool(serial and waiver.serial and serial.lower() == waiver.serial.lower())
