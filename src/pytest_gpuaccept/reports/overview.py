"""What the first screen of a report says: which part, why, what next, and on what terms."""

from typing import NamedTuple

from pytest_gpuaccept.core import HOST, N_, Cause, Message, join, msg
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.core.waiver import Waiver
from pytest_gpuaccept.evaluation.expectations import describe_observation
from pytest_gpuaccept.evaluation.limits import describe
from pytest_gpuaccept.evaluation.waivers import names
from pytest_gpuaccept.reports.states import parts_of
from pytest_gpuaccept.reports.tables import subject_name

_MOST_EXAMPLES = 3


class WaiverRow(NamedTuple):
    waiver: Waiver
    state: str
    failures: list[str]


def parts(run: Run, cause: Cause) -> dict[str, dict[str, str]]:
    """By each part's name, then by label: the identifiers that a vendor needs in order to find it."""
    ports, found = {port.name: port for port in run.ports}, {}
    for name in parts_of(cause.subjects):
        known: dict[str, str | None] = {}
        if card := run.card(name):
            known = {N_("Serial"): card.serial} if card.serial else {"UUID": card.uuid}
            known |= {N_("Bus id"): card.bus_id, N_("Slot"): card.slot}
        elif name in ports:
            known = {"GUID": ports[name].guid, N_("Bus id"): ports[name].bus_id}
        elif name == HOST:
            known = {N_("Serial"): run.fact("chassis_serial")}
        found[subject_name(name)] = {label: identifier for label, identifier in known.items() if identifier}
    return found


def why(cause: Cause) -> Message:
    """Its text without the remedy."""
    if not cause.text.template:
        return Message(cause.text.removesuffix(cause.remedy).strip())
    return join(cause.text.params["parts"][:-1], "sentences") if cause.remedy else cause.text


def examples(run: Run, cause: Cause) -> list[Message]:
    """Some of the failures that it explains, each with its value and limit."""
    findings = [finding for case in run.cases if case.id in cause.cases for finding in case.findings]
    own = [f for f in findings if f.cause == cause.cause] or [f for f in findings if f.symptom.endswith("_speed")]
    # One of each metric, since a fault repeats itself under every load.
    lines = {f.metric or f.symptom: msg("{text:line}", text=f.text) for f in reversed(own)}
    return [line for line in reversed(lines.values()) if line not in cause.text][:_MOST_EXAMPLES]


def waivers(run: Run) -> list[WaiverRow]:
    rows = []
    for waiver in run.profile.waivers:
        findings = [one.finding for case in run.cases for one in case.waived if one.waiver == waiver]
        failures = (msg("{subject}: {text:line}", subject=run.label(f.subject), text=f.text) for f in findings)
        unused = msg("matched no failure") if waiver.holds_at(run.started) else msg("expired")
        if any(names(waiver, run, case, finding) for case in run.cases for finding in case.findings):
            unused = msg("matched only what cannot be waived")
        rows.append(WaiverRow(waiver, msg("applied") if findings else unused, list(dict.fromkeys(failures))))
    return rows


def beside_the_verdict(run: Run) -> list[Message]:
    """What a reader of the verdict alone must not miss."""
    applied = [row.waiver.scope for row in waivers(run) if row.failures]
    return [msg("waived: {scope}", scope=scope) for scope in applied] + [msg("a re-judgement")] * bool(run.rejudged)


def provisional_limits(run: Run) -> list[str]:
    return list(dict.fromkeys(m.metric for m in run.measurements if m.limit and m.limit.provisional))


def warnings(run: Run) -> list[Message]:
    """One line for each card and metric, however many checks saw it; or one for many cards."""
    lines = {(m.subject, m.metric): describe(run, m) for m in run.measurements if m.outcome == "warned"}
    for seen in run.observations:
        if seen.outcome == "warned":
            finding = describe_observation(run, seen)
            lines[seen.subject, seen.fact] = msg("{text}. {remedy}", text=finding.text, remedy=finding.remedy)
    by_metric: dict[str, list[Message]] = {}
    for (subject, metric), text in lines.items():
        by_metric.setdefault(metric, []).append(msg("{subject}: {text}", subject=run.label(subject), text=text))
    for alike in by_metric.values():
        if len(alike) > _MOST_EXAMPLES:
            alike[:] = [msg("{first:line}. {count} more are like it.", first=alike[0], count=len(alike) - 1)]
    return [line for alike in by_metric.values() for line in alike]


def notes(run: Run) -> list[Message]:
    if not (was := run.rejudged):
        return run.notes
    origin = msg(
        "This is a re-judgement, made on {time}: nothing was run again. "
        "The original, {original}, was {verdict} under the profile '{profile}'.",
        time=f"{was.at:%Y-%m-%d %H:%M}", original=was.original, verdict=was.verdict, profile=was.profile,
    )  # fmt: skip
    return [origin, *run.notes]
