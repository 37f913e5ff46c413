"""However a run ends, no worker outlives it and no report is green."""

import csv
import json
import shutil
import signal
import subprocess
import sys

import pytest

from running import Acceptance, is_alive, needs_torch, wait_until
from standins.server import PROFILE

LONG_BURN = ("--hw-gpus=2,3", "-k", "test_idle or test_stress", "--hw-set=workload.stress.duration=600")


def restore_ctrl_c():
    # A shell's background jobs inherit it ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def results_so_far(run):
    journal = run.latest / "evidence/workloads.jsonl"
    return journal.read_text() if journal.exists() else ""


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 2), (signal.SIGTERM, 2), (signal.SIGKILL, -9)])
@needs_torch
def test_a_signal_in_mid_burn(server, start, dock, tmp_path, number, exit_code):
    server.card(3)["plant"] = "hang"
    (dock / "results.xml").write_text("<testsuites/>")
    run = start(server, *LONG_BURN, "--junitxml=results.xml", before_exec=restore_ctrl_c, own_processes=True)
    wait_until(lambda: len(list(tmp_path.glob("server/state/busy-*"))) == 2)
    wait_until(lambda: (run.latest / "telemetry.csv").read_text().count("test_stress") > 200)
    workers = run.workers()
    run.process.send_signal(number)
    run.wait()
    wait_until(lambda: not any(map(is_alive, workers)), seconds=5)

    assert len(workers) == 4
    assert (run.exit_code, run.record["verdict"]) == (exit_code, "INCOMPLETE")
    assert "test_whole_run" in run.failures()
    assert "test_whole_run" in run.failures(dock / "results.xml")
    assert len(run.measured("idle.power")) == 2
    with (run.latest / "measurements.csv").open() as file:
        assert [row["subject"] for row in csv.DictReader(file) if row["metric"] == "idle.power"] == ["gpu2", "gpu3"]
    if number != signal.SIGKILL:
        assert run.verdict == "INCOMPLETE"
        assert set(run.failures()) == {"test_stress[gpu2]", "test_whole_run"}


@needs_torch
def test_a_wrong_product_found_before_ctrl_c_still_rejects(server, start):
    server.card(3)["plant"] = "flip_in_one_product"
    run = start(server, *LONG_BURN, before_exec=restore_ctrl_c)
    wait_until(lambda: results_so_far(run).endswith("\n"))
    assert json.loads(results_so_far(run))["gpu"] == "gpu3"
    run.process.send_signal(signal.SIGINT)

    assert run.wait().verdict == "REJECTED"
    assert "wrong results in test_stress" in run.failures()["test_whole_run"]


FILLS_THE_DISK = """
import pytest

@pytest.mark.inventory
def test_fill(pytestconfig):
    with open(f"{pytestconfig.option.hw_report_dir}/filler", "wb", buffering=0) as file:
        with pytest.raises(OSError, match="No space"):
            while True:
                file.write(bytes(4096))
    import time; time.sleep(1.5)
"""


def test_a_disk_that_fills_gives_a_clear_error_and_still_the_reports(server, site, dock, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("a small file system needs a mount namespace, which this user cannot have")
    (tmp_path / "small").mkdir()
    launcher = tmp_path / "on-a-small-disk"
    launcher.write_text(
        f"#!/bin/sh\nexec unshare -rm sh -c 'mount -t tmpfs -o size=20m none {tmp_path}/small; "
        f'{sys.executable} "$@"; status=$?; cp -a {tmp_path}/small {dock}/gpuaccept-reports; exit $status\' sh "$@"\n'
    )
    launcher.chmod(0o755)
    options = (f"--hw-profile={PROFILE}", f"--hw-sysroot={server.root}", f"--hw-report-dir={tmp_path}/small")
    selection = (site(FILLS_THE_DISK), "--hw-gpus=2,3", "-k", "test_fill or health")
    run = Acceptance(dock, *options, *selection, standin=server.save(), python=launcher).wait()

    assert run.verdict == "INCOMPLETE"
    assert "No space left on device" in run.failures()["test_whole_run"]
    assert "Traceback" not in run.output


def test_reports_that_cannot_be_written_fail_the_run(server, accept, site):
    shrinks = "import resource\ndef test_shrink():\n    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))\n"
    run = accept(server, site(shrinks), "-k", "test_shrink", "--hw-gpus=0")

    assert run.exit_code == 1
    assert "INCOMPLETE" in run.output
    assert "File too large" in run.failures()["test_whole_run"]
    assert "Traceback" not in run.output
