"""pytest-timeout ends a run as Ctrl-C does, and blames no part."""

import pytest

from running import needs_torch

SLOW = """
import signal, time

def test_first():
    pass

def test_slow():
    {}

def test_last():
    pass
"""
SLEEPS = "time.sleep(600)"
SWALLOWS = "try: time.sleep(600)\n    except BaseException: assert False, 'woken'"
IS_DEAF = "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); time.sleep(600)"


@pytest.mark.parametrize(
    ("method", "body"),
    [("signal", SLEEPS), ("thread", SLEEPS), ("signal", SWALLOWS), ("thread", IS_DEAF)],
    ids=["signal", "thread", "the check catches it", "the check cannot be interrupted"],
)
def test_a_check_that_times_out(bare_server, accept, site, method, body):
    options = (site(SLOW.format(body)), "-k", "test_site", "--timeout=2", f"--timeout-method={method}")
    run = accept(bare_server, *options, profile="cpu")

    assert (run.verdict_on_disk, run.exit_code) == ("INCOMPLETE", 2)
    assert "INCOMPLETE: " in run.output
    assert "interrupted (pytest-timeout's 2 s had passed)" in run.failures()["test_slow"]
    assert [case.get("name") for case in run.junit_cases()] == ["test_first", "test_slow", "test_whole_run"]


@needs_torch
def test_a_burn_that_times_out_blames_no_card(server, accept):
    run = accept(server, "--hw-gpus=2,3", "-k", "test_stress", "--hw-set=workload.stress.duration=600", "--timeout=2")
    assert (run.verdict, run.exit_code) == ("INCOMPLETE", 2)
    assert set(run.failures()) == {"test_stress[gpu2]", "test_whole_run"}


def test_the_sessions_timeout(bare_server, accept, site):
    run = accept(bare_server, site(SLOW.format("pass")), "-k", "test_site", "--session-timeout=0.001", profile="cpu")
    assert (run.verdict, run.exit_code) == ("INCOMPLETE", 2)


def test_a_timer_ends_with_its_check(bare_server, accept, site):
    source = "import pytest, time\n@pytest.mark.timeout(2)\ndef test_a(): pass\ndef test_b(): time.sleep(2.5)\n"
    assert accept(bare_server, site(source), "-k", "test_site", profile="cpu").verdict == "PARTIAL"
