"""Stop healthy runs at seeded random moments, with each signal."""

import os
import random
import signal
import time
from contextlib import suppress

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.reports.checksums import changed_files
from running import GREEN_JUNIT, Acceptance, needs_torch, wait_until
from standins.server import Server

pytestmark = needs_torch
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGKILL)
ROUNDS = 10 if os.environ.get("GPUACCEPT_TEST_ALL") else 1
CHECKS = ("--hw-gpus=2,3", "-k", "test_idle or test_kernel_log or (test_gemm and fp32) or test_launch_latency")


def begin(folder, preloaded):
    server = Server(folder / "server")
    (folder / "results.xml").write_text(GREEN_JUNIT)
    options = (f"--hw-sysroot={server.root}", f"--hw-profile={server.profile}", "--junitxml=results.xml", *CHECKS)
    run = Acceptance(folder, *options, "-p", "standins.milestones", standin=server.save(), env=server.env | preloaded)
    wait_until((folder / "pid").exists, pause=0.005)
    return run


@pytest.fixture(scope="module")
def length(tmp_path_factory, preloaded):
    """Of a run that nothing stops, which is green. The first also waits for the fork server's imports."""
    for _ in range(2):
        run = begin(tmp_path_factory.mktemp("whole"), preloaded)
        began = time.monotonic()
        assert (run.wait().verdict, run.exit_code) == ("PARTIAL", 0)
    return time.monotonic() - began


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_no_stopped_run_is_green_and_each_folder_opens(length, preloaded, dock, seed, number):
    run = begin(dock, preloaded)
    # Each round has its own part of the run, so that together they cover all of it.
    time.sleep(length * (seed + random.Random(100 * seed + number).random()) / ROUNDS)
    with suppress(ProcessLookupError):
        os.kill(int((dock / "pid").read_text()), number)
    had_all_its_evidence = (dock / "ending").exists()
    run.wait()
    folders = list(dock.glob("gpuaccept-reports/[!.]*-*"))
    print(f"had all its evidence: {had_all_its_evidence}; folders: {len(folders)}; exit code {run.exit_code}")

    if not had_all_its_evidence:
        assert run.exit_code != 0
        assert "test_whole_run" in run.failures(dock / "results.xml")
    for folder in folders:
        verdict = load_run(folder).verdict
        assert verdict == "INCOMPLETE" or (had_all_its_evidence and verdict == "PARTIAL")
        assert verdict == "PARTIAL" or "test_whole_run" in run.failures(folder / "junit.xml")
        assert (main(["judge", str(folder), f"--hw-report-dir={dock / 'again'}"]) == 0) == (verdict == "PARTIAL")
        assert verdict in (dock / "again/latest/report.md").read_text().splitlines()[0]
        # Once the reports are written, a signal can also end Python as it exits.
        if number != signal.SIGKILL and not (had_all_its_evidence and run.exit_code < 0):
            assert (run.verdict, changed_files(folder)) == (verdict, [])
            assert run.failures(dock / "results.xml") == run.failures()
