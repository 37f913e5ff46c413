import pytest

from equivalence import changed, judged_under
from pytest_gpuaccept.core.errors import Fault
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.groups.host.plugin import array_bytes
from pytest_gpuaccept.system.processors import Allowance, Processors
from running import Acceptance

MIB, GIB = 2**20, 2**30


def test_stream_counts_bytes_as_stream_does_on_one_thread_of_each_core(server, accept):
    run = accept(server, "-m", "host")
    (copy,), nodes = run.measured("stream.copy"), run.measured("stream_numa.copy")
    threads = int(copy["detail"].split()[0])
    assert threads == min(4, Allowance().cpus() or 4)
    # A stand-in thread makes two passes in the time that one array takes at 1 GB/s.
    rates = [run.measured(f"stream.{kernel}")[0]["value"] / threads for kernel in ("copy", "scale", "add", "triad")]
    assert rates == pytest.approx([4, 4, 6, 6])
    assert [m["subject"] for m in nodes] == ["numa0", "numa1"]
    assert [m["measured_once"] for m in (copy, *run.measured("numa.triad_of_best"))] == [True] * 3


def test_a_node_on_which_this_process_may_not_run_is_not_measured(server, accept):
    server.spec["allowed_cpus"] = [0, 1, 2]
    run = accept(server, "-k", "test_numa_nodes")
    assert (run.verdict, run.measured("stream_numa.triad", "numa1")[0]["value"]) == ("PARTIAL", None)
    saved = load_run(run.latest)
    limited = changed(saved.profile, limits={"stream_numa.triad": [{"min": 1}]})
    assert judged_under(saved, limited).verdict == "INCOMPLETE"


def test_a_node_that_other_work_slowed_for_a_moment_is_measured_again(server, accept):
    server.spec["disturbed_node"] = "1"
    run = accept(server, "-k", "test_numa_nodes")
    assert [m["value"] for m in run.measured("numa.triad_of_best")] == pytest.approx([100, 100])
    assert [m["measured_once"] for m in run.measured("numa.triad_of_best")] == [True, False]


def test_a_host_that_other_work_slowed_for_a_moment_is_measured_again(server, accept):
    server.spec |= {"disturbed_node": "0", "allowed_cpus": [0]}
    run = accept(server, "-k", "test_stream", "--hw-set=limits.stream.triad=5")
    assert (run.verdict, run.measured("stream.triad")[0]["value"]) == ("PARTIAL", pytest.approx(6))
    assert not run.measured("stream.triad")[0]["measured_once"]


def test_the_real_loads_on_this_machine(dock, preloaded):
    run = Acceptance(dock, "--hw-profile=cpu", "-k", "test_stream", env=preloaded).wait()
    assert (run.verdict, run.measured("stream_wrong")[0]["outcome"]) == ("PARTIAL", "passed")


def test_a_torch_that_cannot_be_imported_is_named(dock, tmp_path):
    (tmp_path / "torch.py").write_text("import time; time.sleep(1); raise ImportError('libtorch is damaged')")
    run = Acceptance(dock, "--hw-profile=cpu", "-k", "test_stream", env={"PYTHONPATH": str(tmp_path)}).wait()
    assert run.verdict == "INCOMPLETE"
    assert "libtorch is damaged" in run.failures()["test_stream"]


def test_the_arrays_get_past_the_caches_and_stay_within_the_room():
    assert array_bytes(caches=768 * MIB, threads=8, room=1024 * GIB) == 3 * GIB
    assert array_bytes(caches=105 * MIB, threads=112, room=10 * GIB) == 2 * GIB
    with pytest.raises(Fault, match="too little"):
        array_bytes(caches=768 * MIB, threads=8, room=4 * GIB)


def test_shared_caches_count_once(server):
    for cpu in range(8):
        for index, (level, size, shared) in enumerate(
            [(1, "48K", cpu), (2, "2048K", cpu // 2), (3, "102400K", cpu // 4)]
        ):
            for name, text in (("level", level), ("size", size), ("shared_cpu_list", shared)):
                server.write(f"sys/devices/system/cpu/cpu{cpu}/cache/index{index}/{name}", str(text))
    assert Processors(server.root).cache_bytes(range(8)) == 208 * MIB


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/job",
            "sys/fs/cgroup/pod/job/memory.max": "max",
            "sys/fs/cgroup/pod/memory.max": 8 * GIB,
            "sys/fs/cgroup/pod/memory.current": 5 * GIB,
            "sys/fs/cgroup/pod/memory.stat": f"anon 1\nfile {2 * GIB}",
            "sys/fs/cgroup/pod/cpu.max": "350000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 8 * GIB,
            "sys/fs/cgroup/memory/memory.usage_in_bytes": 3 * GIB,
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": 300000,
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
    ],
)
def test_a_containers_allowance(server, files):
    for name, text in (files | {"proc/meminfo": "MemAvailable: 1000000000 kB"}).items():
        server.write(name, f"{text}\n")
    assert (Allowance(server.root).memory_bytes(), Allowance(server.root).cpus()) == (5 * GIB, 3)
