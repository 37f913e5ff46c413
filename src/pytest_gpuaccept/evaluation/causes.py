"""Gather the failures of a run by cause, for the top of each report."""

from pytest_gpuaccept.evaluation.attribution import attribute
from pytest_gpuaccept.core.record import Case, Cause, Finding, Run

Failure = tuple[str, Finding]


def gather_causes(run: Run, cases: list[Case]) -> list[Cause]:
    groups: dict[tuple[str, ...], list[Failure]] = {}
    for case, finding in attribute(cases):
        groups.setdefault(_key(finding), []).append((case.id, finding))
    causes = [_cause(run, failures) for failures in groups.values()]
    return sorted(causes, key=lambda cause: cause.kind != "hardware")


def _key(finding: Finding) -> tuple[str, ...]:
    # Undiagnosed failures are one cause only if they read the same, as a driver fault does on every card.
    return (finding.cause, finding.subject) if finding.cause else (finding.symptom, finding.text)


def _cause(run: Run, failures: list[Failure]) -> Cause:
    first = failures[0][1]
    cases = list(dict.fromkeys(case for case, _ in failures))
    subjects = list(dict.fromkeys(finding.subject for _, finding in failures))
    who = run.label(subjects[0]) if len(subjects) == 1 else ", ".join(subjects)
    text = first.explanation or f"{who}: {first.text.splitlines()[0].rstrip('.')}"
    if len(cases) > 1:
        text += f", which explains these {len(cases)} failures"
    remedies = " ".join(dict.fromkeys(finding.remedy for _, finding in failures[: 1 if first.cause else None]))
    return Cause(
        cause=first.cause or first.symptom or "limit",
        kind="hardware" if any(finding.kind == "hardware" for _, finding in failures) else "evidence",
        subjects=subjects,
        text=f"{text}. {remedies}".strip(),
        cases=cases,
        remedy=remedies.strip(),
    )
