from itertools import permutations

import pytest

from pytest_gpuaccept.core.findings import Finding
from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.core.record import Case
from pytest_gpuaccept.core.subjects import Subject
from pytest_gpuaccept.evaluation.causes import gather_causes
from records import accepted_run

PAIRS = list(permutations(range(8), 2))


def causes_of(cases):
    return gather_causes(accepted_run().replace(cases=cases))


def blamed(is_slow):
    cases = []
    for a, b in PAIRS:
        pair = Subject.of_pair(f"gpu{a}", f"gpu{b}")
        findings = [Finding(pair, "hardware", msg("slow"), "pair_speed")] * is_slow(a, b)
        outcome = "failed" if findings else "passed"
        cases.append(Case(id=f"copy[{pair}]", check="copy", cards=list(pair.cards), findings=findings, outcome=outcome))
    return {subject for cause in causes_of(cases) for subject in cause.subjects}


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
    def case(name, subject, cause):
        return Case(id=name, findings=[Finding(Subject(subject), "hardware", msg("slow"), cause=cause)])

    causes = causes_of([case("a", "gpu1", "straggler"), case("b", "gpu2", "straggler"), case("c", "gpu1", "low_clock")])
    assert [(cause.code, cause.cases) for cause in causes] == [("low_clock", ["a", "c"]), ("straggler", ["b"])]
