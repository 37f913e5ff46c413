"""What the groups share in putting the failures of many cases down to one part."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_gpuaccept.core.findings import Finding
from pytest_gpuaccept.core.group import Failure
from pytest_gpuaccept.core.messages import msg


def by_most_basic(failures: list[Failure], symptoms: Sequence[str]) -> list[Failure]:
    """All of these symptoms on one part have one cause: the first of them that the part shows."""
    first: dict[str, Finding] = {}
    for finding in sorted((f for _, f in failures if f.symptom in symptoms), key=lambda f: symptoms.index(f.symptom)):
        explanation = msg("{subject}: {text}", subject=finding.subject, text=finding.text)
        first.setdefault(finding.subject, replace(finding, cause=finding.symptom, explanation=explanation))
    return [(case, put_down_to(first[f.subject], f) if f.symptom in symptoms else f) for case, f in failures]


def put_down_to(known: Finding | None, finding: Finding) -> Finding:
    if known is None or known.cause == finding.cause:
        return finding
    return replace(
        finding, subject=known.subject, cause=known.cause, explanation=known.explanation, remedy=known.remedy
    )
