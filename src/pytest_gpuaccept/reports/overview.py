"""What the first screen of a report says: which part, why, what next, and on what terms."""

from dataclasses import dataclass

from pytest_gpuaccept.evaluation.expectations import describe_observation
from pytest_gpuaccept.evaluation.limits import describe
from pytest_gpuaccept.core.names import HOST
from pytest_gpuaccept.core.record import Cause, Run
from pytest_gpuaccept.core.waiver import Waiver

_MOST_EXAMPLES = 3


@dataclass(frozen=True)
class Part:
    name: str
    # By column name: what a vendor needs in order to find it.
    marks: dict[str, str]


@dataclass(frozen=True)
class CauseRow:
    kind: str
    parts: list[Part]
    why: str
    # Some of the failures that it explains, each with its value and limit.
    examples: list[str]
    remedy: str


@dataclass(frozen=True)
class WaiverRow:
    waiver: Waiver
    state: str
    failures: list[str]


def causes(run: Run) -> list[CauseRow]:
    return [
        CauseRow(cause.kind, _parts(run, cause), why(cause), _examples(run, cause), cause.remedy)
        for cause in run.causes
    ]


def why(cause: Cause) -> str:
    return cause.text.removesuffix(cause.remedy).strip()


def waivers(run: Run) -> list[WaiverRow]:
    rows = []
    for waiver in run.profile.waivers:
        findings = [one.finding for case in run.cases for one in case.waived if one.waiver == waiver]
        failures = list(dict.fromkeys(f"{run.label(f.subject)}: {f.text.splitlines()[0]}" for f in findings))
        state = "applied" if failures else "matched no failure" if waiver.holds_at(run.started) else "expired"
        rows.append(WaiverRow(waiver, state, failures))
    return rows


def beside_the_verdict(run: Run) -> list[str]:
    """What no one may miss who reads only the word."""
    applied = [row.waiver.scope for row in waivers(run) if row.failures]
    return [f"waived: {scope}" for scope in applied] + ["a re-judgement"] * bool(run.rejudged)


def provisional_limits(run: Run) -> list[str]:
    return list(dict.fromkeys(m.metric for m in run.measurements if m.limit and m.limit.provisional))


def warnings(run: Run) -> list[str]:
    """One line for each card and metric, however many checks saw it; or one for many cards."""
    lines = {(m.subject, m.metric): describe(run, m) for m in run.measurements if m.outcome == "warned"}
    for seen in run.observations:
        if seen.outcome == "warned":
            finding = describe_observation(run, seen)
            lines[seen.subject, seen.fact] = f"{finding.text}. {finding.remedy}"
    by_metric: dict[str, list[str]] = {}
    for (subject, metric), text in lines.items():
        by_metric.setdefault(metric, []).append(f"{run.label(subject)}: {text}")
    return [
        line
        for alike in by_metric.values()
        for line in (
            alike if len(alike) <= _MOST_EXAMPLES else [f"{alike[0].rstrip('.')}. {len(alike) - 1} more are like it."]
        )
    ]


def notes(run: Run) -> list[str]:
    if not (was := run.rejudged):
        return run.notes
    return [
        f"This is a re-judgement, made on {was.at:%Y-%m-%d %H:%M}: nothing was run again. "
        f"The original, {was.original}, was {was.verdict} under the profile '{was.profile}'.",
        *run.notes,
    ]


def _parts(run: Run, cause: Cause) -> list[Part]:
    ports, parts = {port.name: port for port in run.ports}, []
    for name in dict.fromkeys(part for subject in cause.subjects for part in subject.split(">")):
        marks: dict[str, str | None] = {}
        if card := run.card(name):
            marks = {"Serial": card.serial} if card.serial else {"UUID": card.uuid}
            marks |= {"Bus id": card.bus_id, "Slot": card.slot}
        elif name in ports:
            marks = {"GUID": ports[name].guid, "Bus id": ports[name].bus_id}
        elif name == HOST:
            marks = {"Serial": run.fact("chassis_serial")}
        parts.append(Part(name, {label: mark for label, mark in marks.items() if mark}))
    return parts


def _examples(run: Run, cause: Cause) -> list[str]:
    findings = [finding for case in run.cases if case.id in cause.cases for finding in case.findings]
    own = [f for f in findings if f.cause == cause.cause] or [f for f in findings if f.symptom.endswith("_speed")]
    # One of each metric, since a fault repeats itself under every load.
    lines = {f.metric or f.symptom: f.text.splitlines()[0] for f in reversed(own)}
    return [line for line in reversed(lines.values()) if line.rstrip(".") not in cause.text][:_MOST_EXAMPLES]
