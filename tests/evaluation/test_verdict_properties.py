"""Seeded properties of the judge, on the record of a real H100 and on that of eight stand-in cards."""

import math
import os
import random
from datetime import date
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.core.metric import EVERY_LOAD
from pytest_gpuaccept.core.record_file import decode_run, encode_run
from pytest_gpuaccept.core.registry import registry
from pytest_gpuaccept.core.waiver import Waiver
from pytest_gpuaccept.evaluation.verdict import evaluate, exit_code
from pytest_gpuaccept.reports.junit import junit
from records import accepted_run, released_run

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
    # The judge derives it afresh.
    and m.metric != "training.of_peak"
]  # fmt: skip
CAUSES = ["no_sensors", "unsupported", "dcgm_skipped", "subnet_manager", "crash", "hung", "assertion", "unfinished"]
IS_SWEEP = bool(os.environ.get("GPUACCEPT_TEST_ALL"))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=500 if IS_SWEEP else 80)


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


def after(changes, run=WHOLE):
    run = run.replace()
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
def test_the_exit_code_junit_and_record_agree_and_a_saved_record_is_judged_alike(changes):
    run = after(changes)
    assert bool(exit_code(run)) == (
        run.verdict in ("REJECTED", "INCOMPLETE") or (run.strict and run.verdict == "PARTIAL")
    )
    assert bool(run.causes) == (run.verdict in ("REJECTED", "INCOMPLETE"))
    suite = ElementTree.fromstring(junit(run)).find("testsuite")
    assert suite.find("properties/property[@name='verdict']").get("value") == run.verdict
    assert len(suite.findall("testcase/failure")) == int(suite.get("failures"))
    assert bool(int(suite.get("failures"))) == bool(exit_code(run))
    assert all(math.isfinite(m.value) for m in run.measurements if m.outcome == "passed")
    saved = encode_run(run)
    assert encode_run(evaluate(decode_run(saved))) == saved


WAIVABLE = {rule.cause for rule in registry().rules if rule.waivable}
GREEN = ("ACCEPTED", "PARTIAL")
# Read beside another check's load, where the card allows it; the check that owes each of them is held to it.
BESIDE = {("test_host_copy", "pcie"), ("test_host_copy_together", "pcie"), ("test_numa_nodes", "stream_wrong")}


def required_evidence(run):
    """One of each kind, from a random card: all that was held against a limit that could fail, or an expectation."""
    check_of, kinds = {case.id: case.check for case in run.cases}, {}
    for m in run.measurements:
        check, binds = check_of[m.check], m.limit and m.limit.severity == "fail" and not m.limit.optional
        # A card with no ECC has no such counter, a pair may have no like pair, and a share of the peak is derived.
        conditional = m.metric in ("growth.ecc_uncorrected", "p2p.of_like_pairs", "training.of_peak")
        if binds and not conditional and (check, m.metric.partition(".")[0]) not in BESIDE:
            kinds.setdefault((check, m.metric), []).append(m)
    for seen in run.observations:
        if getattr(run.profile.expect, seen.fact):
            kinds.setdefault((check_of[seen.check], seen.fact), []).append(seen)
    return list(map(random.Random(17).choice, kinds.values()))


@pytest.mark.parametrize(("opened", "step"), [(accepted_run, 1), (lambda: released_run("healthy"), 9)], ids=["1", "8"])
def test_a_record_that_lacks_any_one_required_observation_is_never_green(opened, step):
    run = evaluate(opened())
    owed = required_evidence(run)
    assert (run.verdict, len(owed) > 60) == ("ACCEPTED", True)
    for gone in owed if IS_SWEEP else owed[::step]:
        lists = {
            name: [one for one in getattr(run, name) if one is not gone] for name in ("measurements", "observations")
        }
        assert evaluate(run.replace(**lists)).verdict == "INCOMPLETE", gone


@pytest.mark.parametrize(("opened", "step"), [(accepted_run, 2), (lambda: released_run("healthy"), 9)], ids=["1", "8"])
def test_a_record_that_lacks_a_required_case_is_never_accepted(opened, step):
    run = evaluate(opened())
    # The profile's fabric decides which RDMA ports have cases.
    required = [case for case in run.cases if case.group in run.profile.require and not case.port]
    owed = list({case.phase: case for case in random.Random(17).sample(required, len(required))}.values())
    for gone in owed if IS_SWEEP else owed[::step]:
        assert evaluate(run.replace(cases=[case for case in run.cases if case is not gone])).verdict != "ACCEPTED", gone


def worsening(key, step):
    def change(run):
        for at, m in enumerate(run.measurements):
            if (m.check, m.metric) == key and m.value is not None:
                sign = -1 if run.metric_of(m).better == "higher" else 1
                worse = m.replace(value=m.value + sign * step * max(abs(m.value), 1))
                run.measurements = [*run.measurements[:at], worse, *run.measurements[at + 1 :]]

    return change


def two_sided(measured):
    return measured.limit.min is not None and measured.limit.max is not None


DIRECTED = [
    (m.check, m.metric)
    for m in WHOLE.measurements
    if m.limit and not two_sided(m) and WHOLE.metric_of(m).better == ("higher" if m.limit.max is None else "lower")
]
worsenings = some.builds(worsening, some.sampled_from(DIRECTED), some.floats(0.01, 1))
waivers = some.sampled_from(sorted({case.check for case in WHOLE.cases if case.check})).map(waiving)


def assert_no_better(worse, before):
    """Another process, slow software, a setting or a short burn takes the blame from a card. The run still fails."""
    order = ["ACCEPTED", "PARTIAL", "INCOMPLETE", "REJECTED"]
    if (before.verdict, worse.verdict) == ("REJECTED", "INCOMPLETE"):
        assert {cause.code for cause in worse.causes} & {"other_process", "slow_software", "short_burn", *WAIVABLE}
    else:
        assert order.index(worse.verdict) >= order.index(before.verdict)


@seeded
@given(some.lists(worsenings | gaps | waivers, max_size=4), worsenings)
def test_making_a_value_worse_never_improves_the_verdict(changes, worse):
    assert_no_better(after([*changes, worse]), after(changes))


@pytest.mark.parametrize("is_waived", [False, True])
@pytest.mark.parametrize("slow", [["gemm.bf16"], ["gemm.bf16", "gemm_per_clock.bf16"]], ids=str)
def test_nor_does_it_by_changing_the_diagnosis_of_a_slow_card(slow, is_waived):
    (case,) = (case.id for case in REAL.cases if case.phase == "test_gemm[bf16]")
    first = [worsening((case, metric), 0.5) for metric in slow] + [waiving("test_gemm")] * is_waived
    before = after(first, REAL)
    for m in (m for m in REAL.measurements if m.check == case and REAL.metric_of(m).better):
        assert_no_better(after([*first, worsening((case, m.metric), 50 if m.value == 0 else 0.9)], REAL), before)


@seeded
@given(some.lists(worsenings | mishaps | gaps, min_size=1, max_size=4))
def test_no_waiver_turns_incomplete_green(changes):
    def waiving_every_metric(run):
        every = Waiver(metric="*", reason="x", expires=date.max)
        run.profile = run.profile.model_copy(update={"waivers": [*run.profile.waivers, every]})

    waived = [*changes, waiving_every_metric, *(waiving(case.check) for case in WHOLE.cases if case.check)]
    if "evidence" in {f.kind for case in after(changes).cases for f in case.findings if f.cause not in WAIVABLE}:
        assert after(waived).verdict not in GREEN
