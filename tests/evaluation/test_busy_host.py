"""A limit that the host can drag down is missing evidence on a disturbed host, and rejects on a quiet one."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pausing import causes
from pytest_gpuaccept.runtime.host_load import HostWatch
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.workers.call import Call
from pytest_gpuaccept.workers.worker import Worker

COPY = ("--hw-gpus=3", "-k", "test_host_copy and not together and not pageable and not bidirectional")
# With a limit that nothing reaches, and how often the load then runs on a busy host.
DRAGGED_DOWN = {
    "STREAM": (("-k", "test_stream", "--hw-set=limits.stream.triad=999"), 0),
    "memory latency": (("-k", "test_numa_nodes", "--hw-set=limits.numa.latency.max=-1e12"), 0),
    "launches": (("--hw-gpus=3", "-k", "test_launch_latency", "--hw-set=limits.launch.latency=0.001"), 3),
    "a small collective": (("--hw-gpus=2,3", "-k", "all_reduce", "--hw-set=limits.nccl.all_reduce.64KiB=99"), 4),
    "training": (("--hw-gpus=3", "-m", "training", "--hw-set=limits.training.tokens=1e12"), 2),
}


def loads(run):
    file = run.latest / "evidence/workloads.jsonl"
    return len(file.read_text().splitlines()) if file.exists() else 0


@pytest.mark.parametrize("what", DRAGGED_DOWN)
def test_on_a_busy_host_it_is_taken_again_and_is_then_missing_evidence(server, accept, what):
    options, tries = DRAGGED_DOWN[what]
    server.keep_busy(cores=14)
    run = accept(server, *options)
    assert (run.verdict, loads(run)) == ("INCOMPLETE", tries)
    assert [(cause["cause"], cause["subjects"]) for cause in run.record["causes"]] == [("busy_host", ["host"])]


@pytest.mark.parametrize("what", DRAGGED_DOWN)
def test_on_a_quiet_host_it_rejects(server, accept, what):
    server.keep_busy(cores=1)
    assert accept(server, *DRAGGED_DOWN[what][0]).verdict == "REJECTED"


def test_a_busy_host_excuses_no_slow_card_and_no_wrong_result(server, accept):
    server.keep_busy(cores=14)
    server.card(2)["speed"], server.card(3)["plant"] = 0.6, "wrong_sum"
    run = accept(
        server,
        "--hw-gpus=2,3",
        "-k",
        "all_reduce or (test_gemm and bf16 and not spread)",
        "--hw-set=limits.nccl.all_reduce.64KiB=99",
    )
    assert (run.verdict, causes(run)) == ("REJECTED", {"speed", "team_wrong", "busy_host"})


@pytest.mark.parametrize(
    ("sign", "says"),
    [
        (lambda server: server.keep_busy(stolen=2), "% of its time was stolen"),
        (lambda server: server.spec.update(memory_speeds=[1, 0.6]), "its memory ran at 60% of its best"),
        (lambda server: server.write("proc/cpuinfo", "flags\t: fpu hypervisor\n"), "cannot see its neighbours"),
    ],
    ids=["stolen", "memory", "virtual"],
)
def test_each_sign_puts_slow_copies_over_a_sound_link_down_to_the_host(server, accept, sign, says):
    server.card(3)["disturbed_tries"] = 99
    sign(server)
    run = accept(server, *COPY)
    assert (run.verdict, causes(run), loads(run)) == ("INCOMPLETE", {"busy_host"}, 6)
    assert says in run.record["causes"][0]["text"]


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="a sandboxed kernel keeps no account of time")
def test_our_own_workers_are_no_other_work_and_a_stranger_is(tmp_path):
    """The host's account is made to show just the time of one process, so that the other tests do not count."""

    def others_while(pid, work):
        def account():
            ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
            (tmp_path / "proc/stat").write_text(f"cpu  {ticks} 0 0 {int(100 * time.monotonic())} 0 0 0 0 0 0\n")

        account()
        watch = HostWatch(tmp_path, PciBus(tmp_path))
        work()
        account()
        return watch.so_far().values["host_load.others"]

    (tmp_path / "proc").mkdir()
    worker = Worker()
    with subprocess.Popen([sys.executable, "-c", "while 1: pass"]) as stranger:
        try:
            worker.call(Call(os.getpid), timeout=60)
            assert others_while(worker.pid, lambda: worker.call(Call(sum, range(30_000_000)), timeout=60)) < 0.03
            assert others_while(stranger.pid, lambda: time.sleep(1)) > 0.03
        finally:
            stranger.kill()
            worker.close()
