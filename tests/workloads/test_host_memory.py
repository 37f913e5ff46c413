import os
from itertools import permutations

from pytest_gpuaccept.workloads import host_memory


def test_no_two_of_streams_arrays_start_close_together_within_a_page(monkeypatch):
    """A store just ahead of a load, counted within 4 KiB, stalls it: Zen 3 then copies at a third of its speed."""
    starts, array = [], host_memory._array

    def note_start(*arguments):
        starts.append((made := array(*arguments)).data_ptr())
        return made

    monkeypatch.setattr(host_memory, "_array", note_start)
    monkeypatch.setattr(host_memory, "heartbeat", lambda: None)
    monkeypatch.setattr(host_memory.torch, "set_num_threads", lambda count: None)

    assert host_memory.stream([min(os.sched_getaffinity(0))], 2**16, rounds=1).wrong == 0
    assert len(starts) == 3
    assert min((one - other) % 4096 for one, other in permutations(starts, 2)) >= 1024
    assert {start % 64 for start in starts} == {0}
