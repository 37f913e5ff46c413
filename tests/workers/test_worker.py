import os
import subprocess
import sys
import time

import pytest

from pytest_gpuaccept.core.errors import Unavailable
from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.workers import child
from pytest_gpuaccept.workers.call import Call, RemoteModule, Target
from pytest_gpuaccept.workers.worker import Listeners, Worker, WorkerDied, WorkerHung, WorkerRaised
from running import is_alive, wait_until


def slow_but_alive():
    for _ in range(12):
        time.sleep(0.25)
        child.heartbeat()
    return "done"


@pytest.fixture
def worker(tmp_path):
    worker = Worker(tmp_path / "log")
    assert worker.call(Call(os.getpid), timeout=60) == worker.pid
    yield worker
    worker.close()


def test_survives_an_exception_and_output(worker, tmp_path):
    with pytest.raises(WorkerRaised, match="ValueError"):
        worker.call(Call(int, "x"), timeout=60)
    worker.call(Call(print, "noise", end="!\n"), timeout=60)
    assert worker.call(Call(bytes, 2**23), timeout=60) == bytes(2**23)
    assert (tmp_path / "log").read_text() == "noise!\n"


def test_a_hang_ends_the_worker_and_what_it_started(worker):
    started = worker.call(Call(os.spawnlp, os.P_NOWAIT, "sleep", "sleep", "600"), timeout=60)
    with pytest.raises(WorkerHung):
        worker.call(Call(time.sleep, 600), timeout=0.2)
    wait_until(lambda: not is_alive(worker.pid) and not is_alive(started))


def test_a_heartbeat_restarts_the_deadline(worker):
    worker.call(Call(exec, "import pytest, running"), timeout=60)
    assert worker.call(Call(Target(__name__, "slow_but_alive", __file__)), timeout=2) == "done"


def test_says_how_it_died(worker):
    with pytest.raises(WorkerDied, match="exited with status 7"):
        worker.call(Call(os._exit, 7), timeout=60)


def test_a_remote_module_is_imported_only_in_the_worker(worker, tmp_path):
    (tmp_path / "only_there.py").write_text("def double(number):\n    return 2 * number\n")
    worker.call(Call(exec, f"import sys; sys.path.append({str(tmp_path)!r})"), timeout=60)
    assert worker.call(Call(RemoteModule("only_there").double, 21), timeout=60) == 42
    assert "only_there" not in sys.modules


def test_listeners_are_called_and_may_answer(worker):
    pulses = []
    listeners = Listeners(pulse=pulses.append, rendezvous=lambda: 12.5)
    worker.call(Call(child.pulse, (1, 2, 3)), timeout=60, listeners=listeners)
    assert pulses == [(1, 2, 3)]
    assert worker.call(Call(child.rendezvous), timeout=60, listeners=listeners) == 12.5
    assert worker.call(Call(child.checkpoint), timeout=60) is None


def test_a_skip_keeps_its_template_on_the_way_back(worker):
    skip = Unavailable(msg("pid {pid}", pid=7))
    with pytest.raises(Unavailable) as raised:
        worker.call(Call(exec, "raise skip", {"skip": skip}), timeout=60)
    assert (raised.value.reason.template, raised.value.reason.params) == ("pid {pid}", {"pid": 7})


def test_a_programs_worker_imports_nothing_slow():
    modules = ", ".join(f"pytest_gpuaccept.workers.{name}" for name in ("child", "call", "capture"))
    script = f"import sys, {modules}; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "msgspec", "torch", "pytest"} & set(imported)
