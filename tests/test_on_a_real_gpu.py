"""The product on a real H100 or H200. Faults are planted only in its own buffers and processes."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from pausing import causes, pause
from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.collectives import COLLECTIVES
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.groups.nccl.spec import HOST_PAIR
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.profiles.matching import profile_name
from pytest_gpuaccept.workers.membership import HostPlacement
from running import TESTS, Acceptance, command, documented_example, is_alive, wait_until

pytestmark = pytest.mark.skipif(
    not os.environ.get("GPUACCEPT_TEST_GPU"), reason="set GPUACCEPT_TEST_GPU=1 on a machine with an idle H100 or H200"
)
BF16 = "gpuaccept/test_compute.py::test_gemm[gpu0-bf16]"
BURN = "gpuaccept/test_stress.py::test_stress[gpu0]"


@pytest.fixture
def begin(dock, tmp_path):
    def begin(*options, plant=None):
        (tmp_path / "plant.json").write_text(json.dumps({"real_gpu": True, "plant": plant}))
        return Acceptance(dock, "--hw-gpus=0", *options, standin=plant and tmp_path / "plant.json")

    return begin


def test_a_limit_set_too_high(begin):
    run = begin(BF16, "--hw-set=limits.gemm.bf16.min=950").wait()
    assert (run.verdict, run.exit_code) == ("REJECTED", 1)
    message = run.failures()["test_gemm[gpu0-bf16]"]
    assert message.startswith("gpu0 (0000:")
    assert run.record["cards"][0]["uuid"] in (run.latest / "evidence/after-failure-nvidia-smi.txt").read_text()
    assert f"is {run.measured('gemm.bf16')[0]['value']:.4g} TFLOPS, below the minimum of 950 TFLOPS" in message


def test_a_host_copy_that_stays_slow_rejects_after_three_tries(begin):
    options = ("--hw-set=limits.bandwidth.d2h.min=63", "--hw-set=workload.retry_rest=0.2")
    run = begin("gpuaccept/test_bandwidth.py::test_host_copy[gpu0-d2h]", *options).wait()
    assert run.verdict == "REJECTED"
    assert len((run.latest / "evidence/workloads.jsonl").read_text().splitlines()) == 3


@pytest.mark.parametrize(("path", "method"), [("auto", "nvrtc"), ("torch", "torch")])
def test_one_flipped_bit_in_memory(begin, path, method):
    run = begin("-k", "own_address", f"--hw-set=workload.memory.path={path}", plant="flip_in_memory").wait()
    assert run.verdict == "REJECTED"
    (wrong,) = run.measured("memory_wrong.own_address")
    assert (wrong["value"], wrong["method"], wrong["detail"]) == (1, method, "offset 0x28268: bit 17 flipped")


@pytest.fixture
def check(tmp_path):
    """Gives whether the card was loaded, and the causes, but for a kernel log that a container keeps closed."""

    def check(**planted):
        (file := tmp_path / "plant.json").write_text(json.dumps({"real_gpu": True, **planted}))
        server = SimpleNamespace(save=lambda: file, env={})
        said = json.loads(command(server, tmp_path, "check", "--json", "--hw-gpus=0", "--state-dir=.").stdout)
        return said["cards"][0]["loaded"], [one["text"] for one in said["causes"] if "/dev/kmsg" not in one["text"]]

    return check


def test_a_check_passes_the_card_and_names_a_planted_multiprocessor(check):
    assert check() == (True, [])
    (cause,) = check(faulty_unit="fp32")[1]
    assert cause.startswith("gpu0's SM 77 gets fp32 multiply-adds wrong")


def test_a_check_leaves_a_busy_card_alone(check):
    script = "import torch; torch.ones(1, device='cuda'); print(flush=True); open(0).read()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rival:
        rival.stdout.readline()
        loaded, (cause,) = check()
    assert (loaded, "not loaded, since it is in use" in cause) == (False, True)


def test_a_competing_process(begin):
    script = "import torch; a = torch.randn(8192, 8192, device='cuda').half(); print(flush=True)\n"
    script += "while 1: (a @ a)[0, 0].item()"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as rival:
        try:
            rival.stdout.readline()
            run = begin(BF16, "gpuaccept/test_health.py").wait()
        finally:
            rival.kill()
    assert run.verdict == "INCOMPLETE"
    assert run.measured("gemm.bf16")[0]["outcome"] == "failed"
    assert [cause["cause"] for cause in run.record["causes"]] == ["other_process"]


def burning(run):
    """The worker that holds the card, once the burn is under way."""
    telemetry = run.latest / "telemetry.csv"
    wait_until(lambda: telemetry.exists() and telemetry.read_text().count("sw_power_cap") > 20)
    (worker,) = (pid for pid in run.workers() if "libtorch" in Path(f"/proc/{pid}/maps").read_text())
    return worker


def test_a_killed_worker(begin):
    run = begin("-m", "stress")
    os.kill(burning(run), signal.SIGKILL)
    assert run.wait().verdict == "INCOMPLETE"
    assert "signal 9 (Killed) during test_stress" in run.failures()["test_stress[gpu0]"]


def test_a_killed_pytest_frees_the_card(begin):
    run = begin("-m", "stress")
    worker = burning(run)
    run.process.kill()
    wait_until(lambda: not is_alive(worker), seconds=5)
    assert list(run.wait().failures()) == ["test_whole_run"]


def test_a_paused_burn_is_incomplete(begin):
    short = ("duration=8", "pulsed=1", "rest=0.5")
    run = begin(BURN, "--hw-level=quick", *(f"--hw-set=workload.stress.{one}" for one in short))
    wait_until(lambda: under_load(run))
    time.sleep(1)
    pause([run.process.pid, *run.workers()], 5)

    assert run.wait().verdict == "INCOMPLETE"
    assert "paused" in causes(run)
    assert run.measured("stress.wrong")[0]["outcome"] == "passed"
    assert 7.6 < run.measured("stress.seconds")[0]["value"] < 9


def under_load(run):
    telemetry = run.latest / "telemetry.csv"
    rows = csv.DictReader(telemetry.read_text().splitlines()[:-1] if telemetry.exists() else [])
    return sum(row["phase"] == "test_stress" and float(row["power_w"] or 0) > 400 for row in rows) >= 5


def test_a_burn_killed_after_a_wrong_product_is_rejected_by_judge(begin, dock):
    run = begin(BURN, "--hw-level=quick", plant="flip_and_then_wait")
    record = run.latest / "run.json"
    try:
        wait_until(lambda: record.exists() and json.loads(record.read_text())["verdict"] == "REJECTED", seconds=60)
    finally:
        run.process.kill()
        run.wait()

    assert (run.exit_code, run.record["ended"]) == (-signal.SIGKILL, None)
    assert main(["judge", str(run.latest), f"--hw-report-dir={dock / 'judged'}"]) == 1
    judged = json.loads((dock / "judged/latest/run.json").read_text())
    assert judged["verdict"] == "REJECTED"
    assert any(cause["cause"] == "wrong" and "bit 0 flipped" in cause["text"] for cause in judged["causes"])
    assert run.measured("stress.temp_edge")[0]["outcome"] == "passed"


def test_an_interrupted_run_is_resumed_to_one_accepted_record(begin, dock):
    (dock / "one.toml").write_text(f'extends = "{profile_of_the_card(begin)}"\nlevel = "quick"\nexpect.gpu_count = 1')
    first = begin("--hw-profile=one.toml", "--hw-strict")
    telemetry = first.latest / "telemetry.csv"
    wait_until(lambda: telemetry.exists() and "test_gemm[bf16]" in telemetry.read_text())
    first.process.send_signal(signal.SIGINT)
    assert first.wait().verdict == "INCOMPLETE"

    again = begin(f"--hw-resume={first.latest.resolve()}", "--hw-strict").wait()
    assert (again.verdict, again.record["passed_unrepaired"]) == ("ACCEPTED", [])
    assert again.measured("gemm.fp32") == first.measured("gemm.fp32")
    kept = {case["group"] for case in again.record["cases"] if case["measured_in"]}
    assert kept >= {"bandwidth", "memory", "compute"}
    assert not kept & {"inventory", "health", "integrity", "stress"}


def test_the_presets_shapes_run(begin, dock):
    (dock / "ours.toml").write_text('extends = ["generic", "gemm-fixed-shapes", "gemm-batched-8192"]')
    run = begin("--hw-profile=ours.toml", "--hw-level=quick", "-k", "test_gemm and not fp8 and not bf16").wait()
    assert run.verdict == "PARTIAL"
    assert run.measured("gemm.fp16")[0]["detail"].startswith("12288x9216x32768")
    assert "8192" in run.measured("gemm_batched.fp32")[0]["detail"]


def test_the_documented_site_check(begin, site, dock):
    source, profile = documented_example()
    (dock / "ours.toml").write_text(profile)
    on_card = "def where():\n    import torch\n    return torch.ones(1).device\n"
    on_card += "def test_fft_ran_on_the_card(gpu):\n    assert gpu.run(where).startswith('cuda')\n"
    run = begin(site(f"{source}\n{on_card}"), "--hw-profile=ours.toml", "-k", "fft").wait()
    assert run.verdict == "PARTIAL"
    assert run.measured("custom.fft_error")[0]["outcome"] == "passed"


def test_training_and_the_conjugate_gradient(begin):
    run = begin("-m", "scaling or training").wait()
    assert run.verdict == "PARTIAL"
    assert run.measured("training.parameters")[0]["value"] == pytest.approx(1517, abs=1)
    assert [run.measured(metric)[0]["outcome"] for metric in ("scaling.residual", "training.loss_fall")] == [
        "passed"
    ] * 2


@pytest.fixture
def as_twins(dock, tmp_path):
    """Ranks that share a card neither scale nor keep time, so nothing but correctness is judged."""

    def accept(*options, plant=None):
        (tmp_path / "twins.json").write_text(json.dumps({"twins": True, "plant": plant}))
        profile = f"--hw-profile={TESTS / 'standins/twins.toml'}"
        return Acceptance(dock, profile, *options, standin=tmp_path / "twins.json").wait()

    return accept


def test_two_nccl_ranks_on_the_one_card(as_twins):
    run = as_twins("-m", "p2p or nccl or scaling or training")
    assert run.verdict == "PARTIAL"
    wrong = {m["metric"] for m in run.record["measurements"] if "wrong" in m["metric"] and m["outcome"] == "passed"}
    assert wrong >= {"p2p.wrong", "p2p_atomics.wrong", "scaling.wrong", *(f"nccl_wrong.{one}" for one in COLLECTIVES)}
    assert wrong >= {"nccl_overlap.wrong"}
    assert run.measured("p2p.queued_latency.other")[0]["value"] > 0
    # The card's own counter sees a staged copy leave, with PCIe's headers on top.
    assert 100 < run.measured("p2p_staged.counted_on_pcie")[0]["value"] < 130


def test_a_resume_keeps_the_peer_copies_and_runs_the_rest(as_twins):
    first = as_twins("-k", "test_peer_copy")
    assert first.verdict == "PARTIAL"
    again = as_twins(f"--hw-resume={first.latest.resolve()}", "-m", "p2p")

    assert again.verdict == "PARTIAL"
    passed = (case for case in again.record["cases"] if case["outcome"] == "passed")
    assert {(case["check"], bool(case["measured_in"])) for case in passed} >= {
        ("test_peer_copy", True), ("test_peer_staged", False), ("test_peer_atomics", False),
    }  # fmt: skip
    assert again.measured("p2p.wrong") == first.measured("p2p.wrong") != []


def test_the_soak_loads_a_lone_card_fully(begin):
    run = begin("-k", "test_soak", "--hw-set=workload.soak.duration=10").wait()
    assert run.verdict == "PARTIAL"
    assert run.measured("soak.power_of_limit")[0]["outcome"] == "passed"


def test_the_soak_with_two_ranks(as_twins):
    options = ("workload.soak.duration=40", "workload.soak.part=20", "workload.stress.memory_share=30")
    run = as_twins("-k", "test_soak", *(f"--hw-set={one}" for one in options))
    assert run.verdict == "PARTIAL"
    assert [m["value"] > 0 for m in run.measured("soak.collectives") + run.measured("soak.host_copies")] == [True] * 8


def test_a_sweep_of_nccl_from_the_smallest_size(as_twins):
    run = as_twins("-k", "test_collective and all_reduce", "--hw-set=workload.nccl.sweep=true")
    assert run.verdict == "PARTIAL"
    assert 0 < run.measured("nccl.all_reduce.8B")[0]["value"] < run.measured("nccl.all_reduce.256MiB")[0]["value"]


@pytest.mark.parametrize(
    ("plant", "selected", "verdict", "says"),
    [
        ("wrong_sum", "all_reduce", "REJECTED", "the summed element 77"),
        ("rank_dies_once", "all_reduce or broadcast", "INCOMPLETE", "signal 9"),
        ("nan_gradient", "test_training.py", "REJECTED", "first in step 5"),
    ],
)
def test_the_nccl_rank_at_fault_is_named(as_twins, plant, selected, verdict, says):
    run = as_twins("-k", selected, plant=plant)
    assert run.verdict == verdict
    (message,) = run.failures().values()
    assert message.startswith("gpu1 ")
    assert says in message


def test_two_runs_on_the_one_card_meet_as_two_hosts(tmp_path):
    (tmp_path / "twins.json").write_text(json.dumps({"twins": True}))
    runs = [
        Acceptance(
            tmp_path / str(number), f"--hw-profile={TESTS / 'standins/twins.toml'}", f"--hw-gpus={number}", HOST_PAIR,
            standin=tmp_path / "twins.json",
            env=HostPlacement("127.0.0.1", 23456, "127.0.0.1", number, 2).as_environment(),
        )
        for number in range(2)
    ]  # fmt: skip
    for run in runs:
        assert run.wait().verdict == "PARTIAL"
        assert all(run.measured(f"nccl_peer.{name}.64MiB")[0]["value"] > 0.1 for name in COLLECTIVES)


def test_two_workers_take_turns_at_host_copies(as_twins):
    run = as_twins("-k", "test_host_copy and not together")
    assert run.verdict == "PARTIAL"
    # Had both copied at once over the card's one link, each would have half of it.
    assert all(measured["value"] > 32 for measured in run.measured("bandwidth.h2d"))


@pytest.mark.parametrize("plant", [None, "late_to_copy"])
def test_two_workers_that_copy_together_are_both_timed_on_the_full_link(as_twins, plant):
    run = as_twins("-k", "test_host_copy_together", plant=plant)
    assert run.verdict == "PARTIAL"
    for way in ("h2d", "d2h"):
        first, second = (measured["value"] for measured in run.measured(f"bandwidth_together.{way}"))
        # Had either been timed after the other left, the two would come to more than the card's one link carries.
        assert 32 < first + second < 63


def test_the_z100s_loads_fit_its_memory(begin, dock):
    (dock / "ours.toml").write_text('extends = "z100"\nexpect.gpu_count = false\nlimits."stress.temp_junction" = false')
    groups = "bandwidth or compute or scaling or training or stress"
    plain_torch = "--hw-set=workload.scaling.path=torch"
    run = begin(
        "--hw-profile=ours.toml", "--hw-level=quick", plain_torch, "-m", groups, plant="as_small_as_a_z100"
    ).wait()
    assert run.verdict == "PARTIAL"
    assert run.measured("training.tokens")[0]["method"] == "DDP, fp16"


def test_a_profile_calibrated_from_three_runs_passes_a_fourth(begin, dock):
    (dock / "one.toml").write_text(
        f'extends = "{profile_of_the_card(begin)}"\nrequire = ["compute"]\nexpect.gpu_count = 1'
    )
    for _ in range(3):
        assert begin("--hw-profile=one.toml", "--hw-level=quick", "--hw-report-dir=good").wait().exit_code == 0
    assert main(["calibrate", *map(str, dock.glob("good/*-*")), "-o", str(dock / "calibrated.toml")]) == 0
    fourth = begin("--hw-profile=calibrated.toml", "--hw-strict").wait()
    assert fourth.verdict == "ACCEPTED"
    assert "3 known-good values" in fourth.measured("gemm.bf16")[0]["limit"]["source"]


def profile_of_the_card(begin):
    return begin("-k", "test_card").wait().record["profile"]["name"]


@pytest.fixture
def without_its_profile(begin, dock):
    (dock / "any.toml").write_text('extends = "generic"\nlevel = "quick"\nexpect.gpu_count = 1')
    return lambda *options, **how: begin("--hw-profile=any.toml", *options, **how).wait()


def test_the_card_meets_floors_that_are_derived_from_peaks_near_its_datasheets(without_its_profile):
    run = without_its_profile("--hw-strict")
    assert run.verdict == "ACCEPTED"
    card = run.record["cards"][0]
    datasheet = load_profile(profile_name(Card("gpu0", 0, "nvidia", model=card["model"]))).peak
    derived = {m["metric"]: m for m in run.record["measurements"] if m["derived"] and m["derived"]["peak"]}
    peaks = {metric: m["derived"]["peak"] for metric, m in derived.items()} | {"bandwidth.device": card["memory_peak"]}
    print({metric: round(peak / datasheet[metric], 3) for metric, peak in peaks.items()})
    assert len(peaks) == 8
    assert peaks == pytest.approx({metric: datasheet[metric] for metric in peaks}, rel=0.1)
    assert [metric for metric, m in derived.items() if m["outcome"] != "passed"] == ["gemm.int8"]


def test_products_at_a_third_of_their_speed_miss_them(without_its_profile):
    run = without_its_profile("-k", "test_gemm and not batched and not int8", plant="products_take_thrice_as_long")
    assert run.verdict == "REJECTED"
    assert set(run.failures()) >= {f"test_gemm[gpu0-{dtype}]" for dtype in ("fp32", "tf32", "fp16", "bf16", "fp8")}
