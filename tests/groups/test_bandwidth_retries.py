"""A host copy that other work slowed is tried again, and that hides no fault."""

import json
import re
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from types import SimpleNamespace

import pytest

from fault_table import answer, card
from pytest_gpuaccept.core import grouped
from pytest_gpuaccept.core.device import Card, Sample
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.reports.translation import translator
from pytest_gpuaccept.runtime.jobs import Barrier
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.system.topology import Topology
from running import english_left
from standins.server import bus_id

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


def test_cards_take_turns_on_one_numa_node_and_alone_at_a_second_try(server, accept):
    for index in (3, 4):
        server.card(index)["disturbed_tries"] = 1
    run = accept(server, "--hw-gpus=2,3,4", "-k", ALONE)
    loads = map(json.loads, (run.latest / "evidence/workloads.jsonl").read_text().splitlines())
    spans = grouped((load["gpu"], load["result"]["steady"]) for load in loads)
    assert (run.verdict, {name: len(own) for name, own in spans.items()}) == (
        "PARTIAL",
        {"gpu2": 1, "gpu3": 2, "gpu4": 2},
    )
    for first, second in map(sorted, [(spans["gpu2"][0], spans["gpu3"][0]), (spans["gpu3"][1], spans["gpu4"][1])]):
        assert first[1] <= second[0]


@pytest.mark.parametrize(
    ("change", "together"),
    [({}, True), ({"numa_node": 0}, False), ({"numa_node": None}, False), ({"bus_id": bus_id(0)}, False)],
    ids=["apart", "one node", "no node known", "one uplink"],
)
def test_only_cards_known_to_share_nothing_have_their_turn_together(server, change, together):
    first = Card("gpu0", 0, "nvidia", bus_id=bus_id(0), numa_node=0)
    second = Card("gpu4", 4, "nvidia", **{"bus_id": bus_id(4), "numa_node": 1} | change)
    topology, barrier = Topology(PciBus(server.root), [first, second], {}), Barrier(["gpu0", "gpu4"])
    with ThreadPoolExecutor() as pool:
        turns = {
            pool.submit(barrier.take_turn, one.name, topology.to_the_host(one)): one.name for one in (first, second)
        }
        wait(turns, return_when="FIRST_COMPLETED")
        assert (not wait(turns, 60 if together else 0.3).not_done) == together
        for turn in as_completed(turns):
            pool.submit(barrier.end_turn, turns[turn])


def test_the_cards_meet_again_and_again_and_wait_for_none_that_has_ended():
    barrier, openings = Barrier(["gpu0", "gpu1"]), []
    with ThreadPoolExecutor() as pool:
        for come in (barrier.wait, barrier.wait, barrier.leave):
            first = pool.submit(barrier.wait, "gpu0")
            assert wait([first], 0.1).not_done
            assert come("gpu1") in (first.result(60), None)
            openings.append(first.result())
    assert openings == sorted(set(openings))


def test_no_card_is_timed_with_the_others_before_a_late_one_has_begun(server, accept):
    server.card(3)["plant"] = "late_to_copy"
    run = accept(server, *TWO_CARDS, TOGETHER)
    lines = (run.latest / "evidence/workloads.jsonl").read_text().splitlines()
    first, second = (json.loads(line)["result"]["steady"][0] for line in lines)
    assert (run.verdict, abs(first - second) < 1.5) == ("PARTIAL", True)
