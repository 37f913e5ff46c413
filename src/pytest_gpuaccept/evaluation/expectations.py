"""Hold an observation against the profile's `[expect]`."""

from pytest_gpuaccept.core import Finding, msg, registry
from pytest_gpuaccept.core.patterns import matches
from pytest_gpuaccept.core.record import Observation, Outcome, Run
from pytest_gpuaccept.evaluation.diagnosis import with_vendor_remedy


def evaluate_observation(run: Run, seen: Observation) -> tuple[Observation, Finding | None]:
    fact = registry().facts[seen.fact]
    stated = getattr(run.profile_of(seen.subject).expect, seen.fact)
    if isinstance(stated, dict):
        stated = stated.get(seen.subject) or stated.get(seen.subject.reversed())
    expected = stated or ([fact.default] if fact.default else None)
    outcome: Outcome
    if seen.value is None:
        outcome = "failed" if stated else "unknown"
    elif expected is None:
        outcome = "recorded"
    elif matches(seen.value, expected):
        outcome = "passed"
    else:
        outcome = "warned" if fact.default_only_warns and not stated else "failed"
    judged = seen.replace(expected=expected, outcome=outcome)
    return judged, describe_observation(run, judged) if outcome == "failed" else None


def without_expectation(seen: Observation) -> Observation:
    return seen.replace(expected=None, outcome="unknown" if seen.value is None else "recorded")


def describe_observation(run: Run, seen: Observation) -> Finding:
    fact, expected = registry().facts[seen.fact], [f"'{pattern}'" for pattern in seen.expected or []]
    if seen.value is None:
        text = msg("{fact} could not be read, and {expected:or} is expected", fact=fact.name, expected=expected)
        return Finding(seen.subject, "evidence", text, "not_measured")
    named = {"fact": fact.name, "value": seen.value, "expected": expected}
    text = msg("{fact} is '{value}', where {expected:or} is expected", **named)
    finding = Finding(seen.subject, fact.kind, text, fact.name, remedy=fact.remedy, metric=fact.name)
    return with_vendor_remedy(finding, run.card(seen.subject))
