"""A pause of our own is missing evidence, and never the fault of a card."""

import os
import signal
import subprocess
import sys
import time

import pytest

from pausing import causes, pause, processes_in, pytest_in, signal_each, wait_for_load, wait_for_samples
from running import needs_torch, wait_until

wide = pytest.mark.skipif(not os.environ.get("GPUACCEPT_TEST_ALL"), reason="set GPUACCEPT_TEST_ALL=1")
BURN = ("--hw-gpus=3", "-k", "test_stress and not balance")
DEADLINES = ("--hw-set=workload.deadline=3", "--hw-set=workload.sensor_deadline=3")
PAST_THE_DEADLINES = 4

WATCHES = """
import ctypes, os, sys, time
from pytest_gpuaccept.runtime.pauses import PauseWatch
from pytest_gpuaccept.workers import clock
{before}
began, watch = clock.now(), PauseWatch()
print(flush=True)
{meanwhile}
sys.stdin.readline()
print(watch.fell_in([(began, clock.now())]), watch.fell_in([(clock.now(), clock.now() + 1)]))
"""


def saw_a_pause(disturb=lambda pid: None, before="", meanwhile=""):
    command, pipe = [sys.executable, "-c", WATCHES.format(before=before, meanwhile=meanwhile)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as watching:
        watching.stdout.readline()
        disturb(watching.pid)
        during, after = watching.communicate("\n")[0].split()
    assert after == "False"
    return during == "True"


def test_a_stop_is_a_pause_of_the_span_in_which_it_fell():
    assert saw_a_pause(lambda pid: pause([pid], 2))


def test_a_thread_that_holds_the_gil_is_no_pause():
    assert not saw_a_pause(meanwhile="ctypes.PyDLL(None).sleep(2)")


@wide
def test_a_host_that_starves_us_is_no_pause():
    cpu = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    hogs = []

    def starve(pid):
        hogs.extend(subprocess.Popen([sys.executable, "-c", f"{cpu}\nwhile True: pass"]) for _ in range(4))
        time.sleep(8)
        for hog in hogs:
            hog.kill()
            hog.wait()

    last_in_line = f"{cpu}; os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))"
    assert not saw_a_pause(starve, last_in_line, "until = clock.now() + 8\nwhile clock.now() < until: pass")


@needs_torch
@pytest.mark.parametrize("stopped", [lambda dock: [pytest_in(dock)], processes_in], ids=["ctrl_z", "every_process"])
def test_a_burn_paused_past_its_deadlines_is_incomplete(server, start, dock, stopped):
    run = start(server, *BURN, *DEADLINES)
    wait_for_load(server, 3)
    time.sleep(1.2)
    pause(stopped(dock), PAST_THE_DEADLINES)

    # The sensors can miss the whole later half of the burn.
    assert (run.wait().verdict, causes(run) - {"not_measured"}) == ("INCOMPLETE", {"paused"})
    assert list(run.failures()) == ["test_stress[gpu3]"]
    assert run.measured("stress.wrong")[0]["outcome"] == "passed"


@needs_torch
def test_a_pause_spoils_each_case_of_its_load_but_hides_no_heat(server, start, dock):
    server.card(3)["burn"] = {"temp_mem_c": 97}
    run = start(server, "--hw-gpus=2,3", "-k", "test_stress or test_idle")
    wait_for_load(server, 3)
    wait_for_samples(run, "test_stress", 30)
    # Past the end of the burn, whose later half the sensors then never see.
    pause([pytest_in(dock)], 3.5)

    assert run.wait().verdict == "REJECTED"
    found = {(cause["cause"], subject) for cause in run.record["causes"] for subject in cause["subjects"]}
    assert found >= {("heat", "gpu3"), ("paused", "gpu2")}
    assert set(run.failures()) == {"test_stress[gpu2]", "test_stress[gpu3]", "test_stress_balance"}


@needs_torch
def test_a_card_that_hangs_is_rejected_though_the_run_was_paused(server, start, dock):
    server.card(3)["plant"] = "hang"
    run = start(server, *BURN, *DEADLINES)
    wait_for_load(server, 3)
    pause(processes_in(dock), 1.5)

    assert (run.wait().verdict, causes(run)) == ("REJECTED", {"hung", "paused"})


@needs_torch
def test_a_paused_machine_whose_clocks_stood_still_shows_by_its_cards_clock(server, accept):
    server.card(3)["plant"] = "host_clock_stands_still"
    run = accept(server, *BURN)
    assert (run.verdict, causes(run)) == ("INCOMPLETE", {"paused"})


RANKS = ("--hw-gpus=2,3", "-m", "scaling", "--hw-set=workload.scaling.duration=1.5", *DEADLINES)


@needs_torch
def test_paused_ranks_have_not_hung(server, start, dock):
    run = start(server, *RANKS)
    wait_for_load(server, 2)
    pause(processes_in(dock), PAST_THE_DEADLINES)
    assert (run.wait().verdict, causes(run)) == ("INCOMPLETE", {"paused"})


@wide
@needs_torch
def test_a_rank_that_is_left_suspended_has_not_hung(server, start, tmp_path):
    run = start(server, *RANKS, own_processes=True)
    wait_for_load(server, 2)
    (context,) = tmp_path.glob("server/state/context-3.*")
    signal_each([int(context.suffix[1:])], signal.SIGSTOP)

    assert run.wait().verdict == "INCOMPLETE"
    (message,) = run.failures().values()
    assert message.startswith("gpu3 ")
    assert "was suspended by a signal" in message


def test_a_sites_check_that_timed_itself_through_a_pause_rejects_nothing(server, start, site, dock):
    (dock / "ours.toml").write_text(
        f'extends = "{server.profile}"\nmetrics."custom.wait" = {{ unit = "s" }}\nlimits."custom.wait" = {{ max = 1 }}'
    )
    check = (
        "import pathlib, time\n"
        "def test_timed(judge):\n"
        "    began = time.monotonic()\n"
        "    pathlib.Path('began').touch()\n"
        "    while not pathlib.Path('continued').exists(): time.sleep(0.05)\n"
        "    judge('custom.wait', time.monotonic() - began, on='host')\n"
    )
    run = start(server, site(check), "--hw-gpus=3", "-k", "test_timed", profile="ours.toml")
    wait_until((dock / "began").exists)
    pause([pytest_in(dock)], 2)
    (dock / "continued").touch()

    assert (run.wait().verdict, causes(run)) == ("INCOMPLETE", {"paused"})
    assert run.measured("custom.wait")[0]["value"] > 1
