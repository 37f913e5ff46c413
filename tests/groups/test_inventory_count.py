"""The count of cards binds whatever was selected."""

import pytest

from equivalence import changed, judged_under
from pytest_gpuaccept.core.record import WHOLE_RUN
from pytest_gpuaccept.evaluation.verdict import evaluate
from records import accepted_run


def expecting(run, count):
    return judged_under(run, changed(run.profile, expect={"gpu_count": count}))


def counts(run):
    return [(m.check, m.value) for m in run.measurements if m.metric == "inventory.gpu_count"]


@pytest.fixture
def deselected():
    run = accepted_run()
    case = next(case for case in run.cases if case.check == "test_gpu_count")
    case.selected = case.finished = False
    return run.replace(measurements=[m for m in run.measurements if m.check != case.id])


def test_a_missing_card_rejects_though_its_check_was_deselected(deselected):
    run = expecting(deselected, 8)
    assert (run.verdict, counts(run)) == ("REJECTED", [(WHOLE_RUN, 1)])
    assert "8 cards expected, 1 found" in run.causes[0].text
    (finding,) = run.cases[-1].findings
    assert (finding.params["expected"], finding.params["found"]) == (8, 1)
    assert counts(evaluate(run)) == counts(run)


def test_the_count_goes_with_the_profile_that_asked_for_it(deselected):
    run = expecting(expecting(deselected, 8), None)
    assert (run.verdict, counts(run)) == ("PARTIAL", [])


def test_the_cards_are_counted_once_where_the_check_ran():
    assert counts(expecting(accepted_run(), 8)) == [("gpuaccept/test_inventory.py::test_gpu_count", 1)]
