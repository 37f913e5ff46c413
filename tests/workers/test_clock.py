import ast
import os
import signal
import subprocess
import sys
import time

import pytest

from pausing import pause
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.call import Call
from pytest_gpuaccept.workers.worker import Worker, WorkerDied
from running import ROOT

WAITS_FOR_ITS_WORKER = """
import time
from pytest_gpuaccept.workers.call import Call
from pytest_gpuaccept.workers.worker import Worker
worker = Worker()
worker.call(Call(time.sleep, 0), timeout=60)
print(worker.pid, flush=True)
worker.call(Call(exec, "for _ in range(4): __import__('time').sleep(0.1)"), timeout=2)
"""


@pytest.fixture
def worker():
    worker = Worker()
    worker.call(Call(os.getpid), timeout=60)
    yield worker
    worker.close()


def test_the_wall_clock_is_read_only_for_dates():
    package = ROOT / "src/pytest_gpuaccept"
    readers = {
        str(file.relative_to(package))
        for file in package.rglob("*.py")
        if "time.time" in (source := file.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and ast.unparse(node) in ("time.time", "time.time_ns")
    }
    assert readers - {"system/kmsg.py"} == {"workers/clock.py"}


def test_a_worker_that_starts_after_a_step_of_the_wall_clock_keeps_its_parents_time(monkeypatch):
    monkeypatch.setattr(clock, "anchor", clock.anchor - 3600)
    worker, before = Worker(), clock.now()
    try:
        assert before < worker.call(Call(clock.now), timeout=60) < clock.now() < time.time() - 3000
    finally:
        worker.close()


def test_a_deadline_leaves_out_a_pause():
    with subprocess.Popen([sys.executable, "-c", WAITS_FOR_ITS_WORKER], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        time.sleep(0.1)
        pause([parent.pid, worker], 3)
    assert parent.returncode == 0


def test_a_worker_reports_that_it_was_stopped_however_briefly(worker, monkeypatch):
    monkeypatch.setattr(clock, "pauses", [])
    began = clock.now()
    worker.call(Call(os.system, f"kill -STOP {worker.pid}; kill -CONT {worker.pid}"), timeout=60)
    ((start, end),) = clock.pauses
    assert began < start <= end < clock.now()


def test_a_worker_that_is_left_suspended_has_not_hung(worker):
    with pytest.raises(WorkerDied, match="suspended by a signal") as raised:
        worker.call(Call(os.kill, worker.pid, signal.SIGSTOP), timeout=1)
    assert not raised.value.crashed
