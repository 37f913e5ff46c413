"""A limit that spares a card with no such sensor does not spare one whose sensor has stopped answering."""

from types import SimpleNamespace

import pytest

from pytest_gpuaccept.core.device import Sample
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.sensors import Sensors
from running import TESTS, needs_torch

pytestmark = needs_torch
ERROR = {"error": "NVMLError_Unknown"}
SILENT = {
    "stress.temp_edge": {"calls": {"nvmlDeviceGetTemperature(0)": ERROR}},
    "stress.power_of_limit": {
        "calls": {"nvmlDeviceGetPowerUsage()": ERROR},
        "fields": {"NVML_FI_DEV_POWER_INSTANT": None},
    },
    "throttle.hw_slowdown": {"calls": {"nvmlDeviceGetCurrentClocksThrottleReasons()": ERROR}},
    "growth.ecc_uncorrected": {"calls": {"nvmlDeviceGetTotalEccErrors(1, 0)": ERROR}},
}


@pytest.fixture
def run_on_any_card(server, accept, dock):
    (dock / "any.toml").write_text(f'extends = ["generic", "{TESTS}/standins/small.toml"]\nexpect.gpu_count = 8\n')
    return lambda *options: accept(server, "--hw-gpus=0", *options, profile="any.toml")


def failed(run):
    return [m["metric"] for m in run.record["measurements"] if m["outcome"] == "failed"]


@pytest.mark.parametrize("metric", SILENT)
def test_one_that_falls_silent_is_missing_evidence(server, run_on_any_card, metric):
    server.card(0)["once_loaded"] = SILENT[metric]
    run = run_on_any_card("-k", "test_stress")

    assert (run.verdict, failed(run)) == ("INCOMPLETE", [metric])
    ((subjects, text),) = ((cause["subjects"], cause["text"]) for cause in run.record["causes"])
    assert (subjects, "stopped answering" in text) == (["gpu0"], True)


@pytest.mark.parametrize(
    ("metric", "silent"),
    [
        ("stress.power_mean", SILENT["stress.power_of_limit"]),
        ("stress.clock_lowest", {"calls": {"nvmlDeviceGetClockInfo(1)": ERROR}}),
    ],
)
def test_and_so_under_an_optional_limit_of_ones_own(server, run_on_any_card, metric, silent):
    server.card(0)["once_loaded"] = silent
    limits = (f'"{metric}"={{min=1, optional=true}}', '"stress.power_of_limit"=false')
    run = run_on_any_card("-k", "test_stress", *(f"--hw-set=limits.{one}" for one in limits))
    assert (run.verdict, failed(run)) == ("INCOMPLETE", [metric])


def test_a_retest_loads_the_card_again_to_see_that_counter(server, run_on_any_card):
    server.card(0)["once_loaded"] = SILENT["growth.ecc_uncorrected"]
    assert run_on_any_card("-k", "test_stress").verdict == "INCOMPLETE"
    del server.card(0)["once_loaded"]
    server.rest()
    again = run_on_any_card("-k", "test_stress", "--hw-resume=gpuaccept-reports/latest")
    assert again.verdict == "PARTIAL"
    assert [case["measured_in"] for case in again.record["cases"] if "test_stress[gpu0" in case["id"]] == [""]


def test_a_card_that_never_had_them_owes_nothing(server, run_on_any_card):
    for silent in SILENT.values():
        for part, answers in silent.items():
            server.card(0)[part] |= answers
    assert run_on_any_card("-k", "test_stress").verdict == "PARTIAL"


def test_nor_does_one_whose_profile_sets_no_limit_on_them(server, run_on_any_card):
    server.card(0)["once_loaded"] = SILENT["stress.power_of_limit"]
    assert run_on_any_card("-k", "test_stress", '--hw-set=limits."stress.power_of_limit"=false').verdict == "PARTIAL"


def test_the_soak_owes_its_power_too(server, run_on_any_card):
    server.card(0)["once_loaded"] = SILENT["stress.power_of_limit"]
    run = run_on_any_card(
        "-k", "test_soak", "--hw-set=workload.soak.duration=3", '--hw-set=limits."soak.seconds"=false'
    )
    assert (run.verdict, failed(run)) == ("INCOMPLETE", ["soak.power_of_limit"])


@pytest.fixture
def sensors_of(tmp_path):
    return lambda **monitor: Sensors(
        SimpleNamespace(**monitor), load_profile("generic").workload, tmp_path, pytest.fail
    )


@pytest.mark.parametrize(
    ("totals", "is_silent"),
    [([0, 0, None], False), ([0, None, None, 0], False), ([None, None, None], False), ([0, None, None], True)],
)
def test_a_counter_is_silent_only_if_the_growth_in_some_load_was_never_seen(sensors_of, totals, is_silent):
    left = iter(totals)
    sensors = sensors_of(counters=lambda: {"growth.pcie_replays": next(left)})
    for _ in totals:
        sensors.take_growth()
    assert sensors.silent_counters == ["growth.pcie_replays"] * is_silent


@pytest.mark.parametrize(("ended", "is_silent"), [(5, False), (120, True)], ids=["a short load", "a long one"])
def test_a_vendors_tool_is_given_its_deadline_to_be_heard(sensors_of, ended, is_silent):
    samples = iter([Sample(0, power=50, temp_mem=40, took=1), Sample(ended, power=300)])
    sensors = sensors_of(sample=lambda: next(samples), partial_samples=True)
    for _ in range(2):
        sensors.sample_now()
    load = Load(SimpleNamespace(sensors=sensors), span=(1, ended))
    assert [load.fell_silent(one) for one in ("temp_mem", "power", "temp_edge")] == [is_silent, False, False]
