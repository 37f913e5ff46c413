"""Kernel log events are diagnosed from data, and a resting PCIe link is never failed."""

import pytest

from equivalence import changed, judged_under
from fault_table import BAD, xid
from pytest_gpuaccept.core.messages import Action, Message
from pytest_gpuaccept.core.record import EventCount
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.groups.health.causes import recover_events
from records import accepted_run, released_run, set_value

LINK = (f"--hw-gpus={BAD}", "-k", "test_pcie_link")


def test_a_memory_xid_is_diagnosed_though_it_is_the_sixth_distinct_event(server, accept):
    server.log(*map(xid, (54, 62, 74, 136, 143, 48)))
    run = accept(server, f"--hw-gpus={BAD}", "-k", "test_kernel_log")
    (count,) = run.measured("kernel_log.xid_hardware", "gpu3")
    assert "Xid 48" not in count["detail"]
    assert [event["code"] for event in count["events"]] == [54, 62, 74, 136, 143, 48]
    assert run.verdict == "REJECTED"
    for record in (saved := load_run(run.latest), evaluate(saved)):
        assert [(cause.code, cause.action) for cause in record.causes] == [("memory_fault", Action.REPLACE)]


@pytest.mark.parametrize(("name", "cause"), [("xid-48", "memory_fault"), ("xid-under-load", "xid")])
def test_the_xids_of_a_released_record_keep_their_cause(name, cause):
    assert [one.code for one in evaluate(released_run(name)).causes] == [cause]


def test_a_count_of_no_xids_that_breaks_a_minimum_is_not_diagnosed_as_an_xid():
    saved = accepted_run()
    run = judged_under(saved, changed(saved.profile, limits={"growth.xid_notice": [{"min": 1}]}))
    findings = [finding for case in run.cases for finding in case.findings if finding.metric == "growth.xid_notice"]
    assert findings
    assert not any(finding.explanation for finding in findings)
    assert not any("logged" in cause.text for cause in run.causes)


def test_events_are_recovered_from_the_wording_of_a_released_record():
    run = accepted_run()
    count = next(m for m in run.measurements if m.metric == "growth.xid_hardware")
    count.value, count.events = 6.0, None
    count.detail = Message(
        "Xid 48, double-bit ECC error, at 0000:4c:00.0, 3 times, last on 2026-01-02T03:04:05; "
        "Xid, fallen off the bus, at 0000:4c:00.0; amdgpu, uncorrectable error in umc; hycu XID 48"
    )
    recover_events(run)
    assert count.events == [
        EventCount(source="Xid", code=48, bus_id="0000:4c:00.0", component="memory", count=3),
        EventCount(source="Xid", bus_id="0000:4c:00.0"),
        EventCount(source="amdgpu", component="memory"),
        EventCount(source="hycu", code=48),
    ]


def rest_until_loaded(server):
    server.answer(BAD, "GetCurrPcieLinkGeneration()", 1)
    server.card(BAD)["once_loaded"] = {"calls": {"nvmlDeviceGetCurrPcieLinkGeneration()": {"value": 5}}}


def test_a_resting_link_is_woken_and_passes(server, accept):
    rest_until_loaded(server)
    run = accept(server, *LINK)
    assert (run.verdict, run.measured("pcie.generation", "gpu3")[0]["value"]) == ("PARTIAL", 5)


def test_the_copy_that_wakes_a_link_is_checked(server, accept):
    rest_until_loaded(server)
    server.card(BAD)["plant"] = "flip_in_copy"
    run = accept(server, *LINK)
    assert run.verdict == "REJECTED"
    assert "bit 17 flipped" in run.failures()["test_pcie_link[gpu3]"]


@pytest.mark.parametrize(
    ("generation", "woken", "verdict", "cause"),
    [
        (1, False, "INCOMPLETE", "other_settings"),
        (1, True, "REJECTED", "narrow_link"),
        # No load would have taken it past the card's own maximum.
        (5, False, "REJECTED", "narrow_link"),
    ],
)
def test_a_stricter_profile_fails_a_link_only_if_waking_it_could_not_help(generation, woken, verdict, cause):
    saved = set_value(accepted_run(), "pcie.generation", float(generation))
    saved.measurements = [m for m in saved.measurements if m.metric != "pcie.generation" or "pcie_link" in m.check]
    next(case for case in saved.cases if case.check == "test_pcie_link").loaded = ["gpu0"] if woken else []
    limits = saved.profile.model_dump()["limits"] | {"pcie.generation": [{"min": 6, "optional": True}]}
    run = judged_under(saved, changed(saved.profile, limits=limits))
    assert (run.verdict, [one.code for one in run.causes]) == (verdict, [cause])
    assert ("read only at rest" in run.causes[0].text) == (verdict == "INCOMPLETE")


def test_a_narrow_link_gives_a_program_its_width_and_an_action():
    run = evaluate(set_value(accepted_run(), "pcie.width", 8.0))
    (finding,) = next(case for case in run.cases if case.check == "test_pcie_link").findings
    assert (finding.code, finding.subject, finding.action) == ("narrow_link", "gpu0", Action.RESEAT)
    assert (finding.params["width"], finding.params["min"]) == (8, 16)
