"""Whatever becomes of the reader of the output, the reports are written and the exit code is the verdict's."""

import fcntl
import os
import pty
import subprocess
import sys
import termios

import pytest

from pytest_gpuaccept.reports.checksums import changed_files
from records import REAL_H100
from running import user_environment, wait_until

WAITS = """
import pathlib, time

def test_waits():
    pathlib.Path("began").touch()
    while not pathlib.Path("closed").exists():
        time.sleep(0.02)
    print("to nobody\\n" * 5000)

def test_next():
    pass
"""


def ended(run):
    run.wait()
    assert (run.latest / "SHA256SUMS").exists()
    assert not changed_files(run.latest)
    return run.verdict_on_disk, run.exit_code


# The output of a process of its own is buffered, and that of a fork is not.
@pytest.mark.parametrize(("capture", "own_processes"), [("fd", True), ("no", False)])
def test_a_broken_pipe(bare_server, start, site, dock, capture, own_processes):
    options = (site(WAITS), "-k", "test_site", "-v", f"--capture={capture}")
    run = start(bare_server, *options, profile="cpu", own_processes=own_processes)
    wait_until((dock / "began").exists)
    run.process.stdout.close()
    run.process.stdout = None
    (dock / "closed").touch()

    assert ended(run) == ("PARTIAL", 0)
    assert [case.get("name") for case in run.junit_cases()] == ["test_waits", "test_next"]


def test_a_full_disk_under_the_output(bare_server, start):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        run = start(bare_server, "-k", "test_processors", profile="cpu", output=full)
    assert ended(run) == ("PARTIAL", 0)


def log_in():
    os.setsid()
    fcntl.ioctl(1, termios.TIOCSCTTY, 0)


@pytest.mark.parametrize(("detached", "ending"), [(False, ("INCOMPLETE", 2)), (True, ("PARTIAL", 0))])
def test_a_closed_terminal(bare_server, start, site, dock, detached, ending):
    window, terminal = pty.openpty()
    how = {"output": terminal} | ({} if detached else {"before_exec": log_in, "own_processes": True})
    run = start(bare_server, site(WAITS), "-k", "test_site", profile="cpu", **how)
    os.close(terminal)
    wait_until((dock / "began").exists)
    os.close(window)
    if detached:
        (dock / "closed").touch()

    assert ended(run) == ending


@pytest.mark.parametrize("arguments", [("profiles",), ("judge", REAL_H100)], ids=lambda arguments: arguments[0])
def test_gpuaccept_into_a_closed_pipe(dock, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "pytest_gpuaccept.cli", *arguments]
    done = subprocess.run(command, cwd=dock, env=user_environment(), stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")
