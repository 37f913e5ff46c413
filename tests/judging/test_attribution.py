from itertools import permutations

import pytest

from pytest_gpuaccept.evaluation.attribution import attribute
from pytest_gpuaccept.core.record import Case, Finding

PAIRS = list(permutations(range(8), 2))


def blamed(is_slow):
    cases = []
    for a, b in PAIRS:
        findings = [Finding(subject=f"gpu{a}>gpu{b}", kind="hardware", text="", symptom="pair_speed")] * is_slow(a, b)
        outcome = "failed" if findings else "passed"
        cases.append(Case(id="", check="copy", cards=[f"gpu{a}", f"gpu{b}"], findings=findings, outcome=outcome))
    return {finding.subject for _, finding in attribute(cases)}


@pytest.mark.parametrize(
    ("is_slow", "subjects"),
    [
        (lambda a, b: a == 3, {"gpu3"}),
        (lambda a, b: b == 3, {"gpu3"}),
        (lambda a, b: bool({a, b} & {3, 6}), {"gpu3", "gpu6"}),
        (lambda a, b: 3 in (a, b) or {a, b} == {0, 1}, {"gpu3", "gpu0>gpu1"}),
        (lambda a, b: (a, b) == (5, 2), {"gpu5>gpu2"}),
        (lambda a, b: a // 4 != b // 4, {"gpus"}),
        (lambda a, b: True, {"gpus"}),
    ],
)
def test_who_is_blamed(is_slow, subjects):
    assert blamed(is_slow) == subjects


def test_a_straggler_is_put_down_to_what_slows_that_card():
    def case(subject, cause):
        return Case(id="", findings=[Finding(subject=subject, kind="hardware", text="", cause=cause)])

    cases = [case("gpu1", "straggler"), case("gpu2", "straggler"), case("gpu1", "low_clock")]
    assert [finding.cause for _, finding in attribute(cases)] == ["low_clock", "straggler", "low_clock"]
