"""Stop and continue the processes of a run, with real signals."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from running import wait_until


def processes_in(folder):
    """By id, the parent of each process that works in this folder. Those of a run all do, forked or not."""
    parents = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").samefile(folder):
                parents[int(process.name)] = int((process / "stat").read_text().rpartition(")")[2].split()[1])
    return parents


def pytest_in(folder):
    """The one that started the others."""
    parents = processes_in(folder)
    (pid,) = parents.keys() & parents.values()
    return pid


def signal_each(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def pause(pids, seconds):
    signal_each(pids, signal.SIGSTOP)
    try:
        time.sleep(seconds)
    finally:
        signal_each(pids, signal.SIGCONT)


def wait_for_samples(run, phase, count):
    telemetry = run.latest / "telemetry.csv"
    wait_until(lambda: telemetry.exists() and telemetry.read_text().count(phase) >= count)


def wait_for_load(server, card):
    """Until the stand-in card has been given timed work."""
    wait_until(Path(server.spec["state"], f"struck-{card}").exists)


def causes(run):
    return {cause["cause"] for cause in run.record["causes"]}
