"""A fault that a load has already seen rejects, however the run ends."""

import json
import os
import signal

import pytest

from fault_table import close_log
from pausing import causes, wait_for_load, wait_for_samples
from pytest_gpuaccept.cli.main import main
from running import needs_torch, wait_until

pytestmark = needs_torch
wide = pytest.mark.skipif(not os.environ.get("GPUACCEPT_TEST_ALL"), reason="set GPUACCEPT_TEST_ALL=1")
BURN = ("--hw-gpus=3", "-k", "test_stress and not balance")
LONG_BURN = (*BURN, "--hw-set=workload.stress.duration=600")
MEMORY = ("--hw-gpus=3", "-k", "walking_bits")
NEW_ECC_ERROR = {"calls": {"nvmlDeviceGetTotalEccErrors(1, 0)": {"value": 1}}}

# What is planted on the card, the load, and what the reports must then say.
FAULTS = {
    "hot memory": ({"burn": {"temp_mem_c": 97}}, LONG_BURN, "stress.temp_mem is 97 °C"),
    "thermal slowdown": ({"burn": {"reasons": "0x40"}}, LONG_BURN, "throttle.hw_thermal"),
    "wrong product": ({"plant": "flip_and_then_wait"}, LONG_BURN, "1 wrong results in test_stress"),
    "wrong memory": ({"plant": "flip_in_memory_and_then_wait"}, MEMORY, "offset 0x28268: bit 17 flipped"),
    "ECC error": ({"once_loaded": NEW_ECC_ERROR}, LONG_BURN, "growth.ecc_uncorrected is 1"),
    "Xid from the driver": ({"once_loaded": {"xids": [95]}}, LONG_BURN, "Xid 95"),
}
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def saved_verdict(run):
    record = run.latest / "run.json"
    return record.exists() and json.loads(record.read_text())["verdict"]


def until_it_is_seen(fault, server, start):
    planted, options, _ = FAULTS[fault]
    server.card(3).update(planted)
    if fault == "Xid from the driver":
        close_log(server)
    run = start(server, *options)
    wait_until(lambda: saved_verdict(run) == "REJECTED", seconds=60)
    assert not (run.latest / "evidence/workloads.jsonl").exists(), "the load has ended"
    return run


@pytest.mark.parametrize("fault", FAULTS)
def test_judge_rejects_a_run_that_was_killed_after_a_fault(fault, server, start, tmp_path):
    run = until_it_is_seen(fault, server, start)
    run.process.kill()
    run.wait()

    assert main(["judge", str(run.latest), f"--hw-report-dir={tmp_path / 'judged'}"]) == 1
    report = (tmp_path / "judged/latest/report.md").read_text().replace("\\", "")
    assert "REJECTED" in report.splitlines()[0]
    assert FAULTS[fault][2] in report


@pytest.mark.parametrize(
    ("fault", "number"),
    [
        pytest.param(fault, number, marks=() if place == turn else wide)
        for place, fault in enumerate(FAULTS)
        for turn, number in enumerate(STOPS)
    ],
)
def test_a_run_that_is_interrupted_after_a_fault_rejects(fault, number, server, start):
    run = until_it_is_seen(fault, server, start)
    run.process.send_signal(number)

    assert run.wait().verdict == "REJECTED"
    assert FAULTS[fault][2] in "\n".join(run.failures().values())


def test_an_interrupted_burn_keeps_each_cards_peaks_under_its_own_checks_waiver(server, start, dock):
    waiver = '[[waivers]]\ncheck = "test_stress"\nmetric = "stress.temp_mem"\nreason = "agreed"\nexpires = 2999-01-01'
    (dock / "ours.toml").write_text(f'extends = "{server.profile}"\n{waiver}')
    server.card(3)["burn"] = {"temp_mem_c": 97}
    run = start(server, *LONG_BURN, "--hw-gpus=2,3", profile="ours.toml")
    wait_for_load(server, 2)
    wait_for_load(server, 3)
    wait_for_samples(run, ",97", 3)
    run.process.send_signal(signal.SIGTERM)

    assert (run.wait().verdict, causes(run)) == ("INCOMPLETE", {"unfinished"})
    peaks = {m["check"].rpartition("::")[2]: m["outcome"] for m in run.measured("stress.temp_mem")}
    assert peaks == {"test_stress[gpu2]": "passed", "test_stress[gpu3]": "waived"}


def test_a_wrong_product_rejects_though_the_worker_then_dies(server, accept):
    server.card(3)["plant"] = "flip_and_then_crash"
    run = accept(server, *BURN)
    assert (run.verdict, causes(run)) == ("REJECTED", {"wrong", "crash"})


def test_what_a_sites_load_saw_counts_though_its_check_never_ends(server, start, site, dock):
    check = (
        "import pathlib, time\n"
        "def load():\n"
        "    import torch\n"
        "    torch.cuda.Event(enable_timing=True).record()\n"
        "def test_waits(gpu):\n"
        "    gpu.run(load)\n"
        "    pathlib.Path('loaded').touch()\n"
        "    time.sleep(600)\n"
    )
    server.card(3)["once_loaded"] = NEW_ECC_ERROR
    run = start(server, site(check), "--hw-gpus=3", "-k", "test_waits")
    wait_until((dock / "loaded").exists)
    run.process.send_signal(signal.SIGTERM)

    assert run.wait().verdict == "REJECTED"
    assert [m["value"] for m in run.measured("growth.ecc_uncorrected")] == [1]
