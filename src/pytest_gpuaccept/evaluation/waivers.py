"""Find the waiver, if any, that covers a finding."""

from fnmatch import fnmatchcase

from pytest_gpuaccept.model.catalogue import METRICS
from pytest_gpuaccept.core.record import Case, Finding, Run
from pytest_gpuaccept.core.waiver import Waiver


def can_be_waived(metric: str) -> bool:
    """Wrong results cannot, and nor can a missing card, on which nothing was tested."""
    known = METRICS.get(metric)
    return metric != "inventory.gpu_count" and not (known and known.built_in == "always-zero")


def waiver_for(run: Run, case: Case, finding: Finding) -> Waiver | None:
    """Only what was seen of the machine can be waived, and never a gap in the evidence."""
    seen = finding.symptom == "peer_access" or (case.site and finding.symptom == "assertion")
    if not (can_be_waived(finding.metric) if finding.metric else seen):
        return None
    names = (case.check, case.phase, case.id, case.id.rpartition("::")[2])
    for waiver in run.profile.waivers:
        if (
            waiver.holds_at(run.started)
            and waiver.check in (None, *names)
            and (waiver.metric is None or (finding.metric and fnmatchcase(finding.metric, waiver.metric)))
            and (
                waiver.serial is None
                or names_a_card(run, waiver, finding.subject)
                or _names(waiver, run.fact("chassis_serial"))
            )
        ):
            return waiver
    return None


def names_a_card(run: Run, waiver: Waiver, subject: str) -> bool:
    """The subject, or either card of a pair."""
    cards = filter(None, map(run.card, subject.split(">")))
    return any(_names(waiver, serial) for card in cards for serial in (card.serial, card.uuid))


def _names(waiver: Waiver, serial: str | None) -> bool:
    return bool(serial and waiver.serial and serial.lower() == waiver.serial.lower())
