"""A host copy that other work slowed is tried again, and that hides no fault."""

import json
import re
from types import SimpleNamespace

import pytest

from fault_table import answer, card
from pytest_gpuaccept.core.device import Sample
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.reports.translation import translator
from pytest_gpuaccept.runtime.load import Load
from running import english_left

TWO_CARDS = ("--hw-gpus=2,3", "-k")
ALONE, TOGETHER = "test_host_copy and d2h and not pageable and not together", "test_host_copy_together and d2h"


def tries(run):
    lines = (run.latest / "evidence/workloads.jsonl").read_text().splitlines()
    return [[json.loads(line)["gpu"] for line in lines].count(name) for name in ("gpu2", "gpu3")]


@pytest.mark.parametrize(("selected", "tried"), [(ALONE, [1, 3]), (TOGETHER, [3, 3])], ids=["alone", "together"])
def test_a_slowness_that_passes_is_noted_and_fails_nothing(server, accept, selected, tried):
    server.card(3)["disturbed_tries"] = 2
    run = accept(server, *TWO_CARDS, selected, "--hw-set=limits.bandwidth_together.d2h=0.8")
    assert (run.verdict, tries(run)) == ("PARTIAL", tried)
    (note,) = (note for note in load_run(run.latest).notes if "measured again" in note)
    assert note.startswith("gpu3 reached only 0.4 GB/s in test_host_copy")
    assert not english_left(translator("zh")(note))
    # In a check of all cards at once, every card is measured again.
    once = [
        m["measured_once"]
        for m in run.record["measurements"]
        if re.fullmatch(r"bandwidth(_together)?.d2h", m["metric"])
    ]
    assert once == [count == 1 for count in tried]


def test_a_slowness_that_lasts_rejects(server, accept):
    server.card(3)["disturbed_tries"] = 3
    run = accept(server, *TWO_CARDS, ALONE)
    assert (run.verdict, tries(run), list(run.failures())) == ("REJECTED", [1, 3], ["test_host_copy[gpu3-d2h]"])
    assert "measured again" not in run.output


def test_errors_during_the_slow_try_still_reject(server, accept):
    server.card(3).update(
        disturbed_tries=1, once_loaded={"calls": {"nvmlDeviceGetPcieReplayCounter()": {"value": 5000}}}
    )
    run = accept(server, *TWO_CARDS, ALONE)
    assert (run.verdict, tries(run), run.measured("bandwidth.d2h", "gpu3")[0]["outcome"]) == (
        "REJECTED",
        [1, 2],
        "passed",
    )
    assert "growth.pcie_replays is 5000" in run.failures()["test_host_copy[gpu3-d2h]"]


def test_what_the_sensors_saw_of_the_slow_try_still_counts():
    hot = [Sample(time, temp_edge=95, throttle=frozenset({"hw_thermal"})) for time in (1, 2)]
    samples = [*hot, *(Sample(time, temp_edge=40, throttle=frozenset()) for time in (11, 12))]
    series = SimpleNamespace(between=lambda start, end: (one for one in samples if start <= one.time <= end))
    device = SimpleNamespace(sensors=SimpleNamespace(series=series))
    later = Load(device, span=(10, 13), result=SimpleNamespace(steady=(11, 12)))
    later.supersede(Load(device, span=(0, 3)))
    assert (later.whole.highest("temp_edge"), later.steady.highest("temp_edge")) == (95, 40)
    assert later.whole.throttle["hw_thermal"] > 0


@pytest.mark.parametrize(
    "fault", [card(plant="flip_in_copy"), answer("GetCurrPcieLinkWidth()", 8)], ids=["changed", "x8"]
)
def test_a_copy_that_shows_a_fault_gets_no_other_try(server, accept, fault):
    fault(server)
    server.card(3)["disturbed_tries"] = 1
    run = accept(server, *TWO_CARDS, ALONE)
    assert (run.verdict, tries(run)) == ("REJECTED", [1, 1])
    assert not run.measured("bandwidth.d2h", "gpu3")[0]["measured_once"]
