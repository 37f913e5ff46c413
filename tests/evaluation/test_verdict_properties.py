"""Whatever befalls a run, and whatever a profile waives, it is not ACCEPTED while required evidence is missing."""

import math
from datetime import date

from hypothesis import given, settings
from hypothesis import strategies as some

from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.core.metric import EVERY_LOAD
from pytest_gpuaccept.core.record_file import decode_run, encode_run
from pytest_gpuaccept.core.waiver import Waiver
from pytest_gpuaccept.evaluation.verdict import evaluate, exit_code
from records import accepted_run

REAL = accepted_run()
# Without the sensors around each load, which only make it slow.
WHOLE = REAL.replace(measurements=[m for m in REAL.measurements if REAL.metric_of(m).check != EVERY_LOAD])
REQUIRED = [case.id for case in WHOLE.cases if case.group in WHOLE.profile.require and case.outcome == "passed"]
# Read off the record, and not worked out by the code under test: the profile's own limits, in their own checks.
DUE = [
    (m.check, m.metric)
    for m in WHOLE.measurements
    if m.check in REQUIRED and m.limit and m.limit.severity == "fail" and not m.limit.optional
    and m.metric in WHOLE.profile.limits and f"::{WHOLE.metric_of(m).check}[" in f"{m.check}["
]  # fmt: skip
CAUSES = ["no_sensors", "unsupported", "dcgm_skipped", "subnet_manager", "crash", "hung", "assertion", "unfinished"]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def with_case(case_id, **update):
    def change(run):
        run.cases = [case.replace(**update) if case.id == case_id else case for case in run.cases]

    return change


def with_value(key, value):
    def change(run):
        run.measurements = [m.replace(value=value) if (m.check, m.metric) == key else m for m in run.measurements]

    return change


def without(key, **excuse):
    def change(run):
        run.measurements = [m for m in run.measurements if (m.check, m.metric) != key]
        with_case(key[0], **excuse)(run)

    return change


def with_fields(**update):
    return lambda run: [setattr(run, name, value) for name, value in update.items()]


def waiving(check):
    def change(run):
        waiver = Waiver(check=check, reason="x", expires=date.max)
        run.profile = run.profile.model_copy(update={"waivers": [*run.profile.waivers, waiver]})

    return change


cases, due = some.sampled_from(REQUIRED), some.sampled_from(DUE)
gaps = some.one_of(
    cases.map(lambda case: with_case(case, finished=False)),
    cases.map(lambda case: with_case(case, selected=False, finished=False)),
    some.builds(
        lambda case, cause: with_case(case, problems=[Problem("evidence", cause, msg("x"))]),
        cases,
        some.sampled_from(CAUSES),
    ),
    due.map(lambda key: with_value(key, None)),
    due.map(without),
    due.map(lambda key: without(key, unavailable=msg("x"))),
    some.sampled_from([with_fields(ended=None), with_fields(interrupted=True), with_fields(cards=[])]),
)
mishaps = some.one_of(
    some.builds(
        with_value, some.sampled_from([(m.check, m.metric) for m in WHOLE.measurements]), some.floats(-1e9, 1e9)
    ),
    some.sampled_from(sorted({case.check for case in WHOLE.cases if case.check})).map(waiving),
    some.booleans().map(lambda strict: with_fields(strict=strict)),
)


def after(changes):
    run = WHOLE.replace()
    for change in changes:
        change(run)
    return evaluate(run)


def test_with_nothing_changed_it_is_accepted():
    assert (after([]).verdict, len(DUE) > 20) == ("ACCEPTED", True)


@seeded
@given(some.lists(mishaps, max_size=8), some.lists(gaps, min_size=1, max_size=3), some.booleans())
def test_no_sequence_of_outcomes_is_accepted_while_required_evidence_is_missing(mishaps, gaps, waive_all):
    waivers = [waiving(case.check) for case in WHOLE.cases if case.check] * waive_all
    assert after([*mishaps, *waivers, *gaps]).verdict != "ACCEPTED"


@seeded
@given(some.lists(mishaps | gaps, max_size=6))
def test_the_status_agrees_and_a_saved_record_is_judged_alike(changes):
    run = after(changes)
    assert bool(exit_code(run)) == (
        run.verdict in ("REJECTED", "INCOMPLETE") or (run.strict and run.verdict == "PARTIAL")
    )
    assert bool(run.causes) == (run.verdict in ("REJECTED", "INCOMPLETE"))
    assert all(math.isfinite(m.value) for m in run.measurements if m.outcome == "passed")
    saved = encode_run(run)
    assert encode_run(evaluate(decode_run(saved))) == saved
