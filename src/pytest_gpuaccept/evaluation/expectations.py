"""Hold an observation against the profile's `[expect]`."""

import re
from fnmatch import fnmatchcase

from packaging.specifiers import SpecifierSet

from pytest_gpuaccept.model.facts import FACTS
from pytest_gpuaccept.core.profile import VERSION_OPERATORS
from pytest_gpuaccept.core.record import Finding, Observation, Outcome, Run


def memory_range(gibibytes: float) -> tuple[float, float]:
    """Wide enough for ECC's share and for GB meant as GiB; too narrow for a lost memory stack."""
    return 0.93 * gibibytes, 1.10 * gibibytes


def matches(value: str, patterns: list[str]) -> bool:
    return any(_matches(value, pattern) for pattern in patterns)


def _matches(value: str, pattern: str) -> bool:
    if pattern.startswith(VERSION_OPERATORS):
        release = re.match(r"\d+(\.\d+)*", value)
        return release is not None and SpecifierSet(pattern).contains(release[0])
    value, pattern = value.lower(), pattern.lower()
    # "580" stands for the branch 580.x.
    return fnmatchcase(value, pattern) or value.startswith((f"{pattern}.", f"{pattern}+"))


def judge_observation(run: Run, seen: Observation) -> tuple[Observation, Finding | None]:
    fact = FACTS[seen.fact]
    stated = getattr(run.profile_of(seen.subject).expect, seen.fact)
    if isinstance(stated, dict):
        stated = stated.get(seen.subject) or stated.get(">".join(reversed(seen.subject.split(">"))))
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
    judged = seen.model_copy(update={"expected": expected, "outcome": outcome})
    return judged, describe_observation(run, judged) if outcome == "failed" else None


def describe_observation(run: Run, seen: Observation) -> Finding:
    fact = FACTS[seen.fact]
    wanted = " or ".join(f"'{pattern}'" for pattern in seen.expected or [])
    if seen.value is None:
        text = f"{seen.fact} could not be read, and {wanted} is expected"
        return Finding(subject=seen.subject, kind="evidence", text=text, symptom="not_measured")
    card = run.card(seen.subject)
    remedy = (card and card.vendor != "nvidia" and fact.remedy_elsewhere) or fact.remedy
    return Finding(
        subject=seen.subject,
        kind=fact.kind,
        text=f"{seen.fact} is '{seen.value}', where {wanted} is expected",
        symptom=seen.fact,
        metric=seen.fact,
        remedy=remedy.format(index=card.index if card else 0),
    )
