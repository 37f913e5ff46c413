import os
from itertools import permutations

import pytest

workload = pytest.importorskip("pytest_gpuaccept.groups.host.workload")


def test_no_two_of_streams_arrays_start_close_together_within_a_page(monkeypatch):
    """A store just ahead of a load, counted within 4 KiB, stalls it: Zen 3 then copies at a third of its speed."""
    starts, array = [], workload._array

    def note_start(*arguments):
        starts.append((made := array(*arguments)).data_ptr())
        return made

    monkeypatch.setattr(workload, "_array", note_start)
    monkeypatch.setattr(workload, "heartbeat", lambda: None)
    monkeypatch.setattr(workload.torch, "set_num_threads", lambda count: None)

    assert workload.stream([min(os.sched_getaffinity(0))], 2**16, rounds=1).wrong == 0
    assert len(starts) == 3
    assert min((one - other) % 4096 for one, other in permutations(starts, 2)) >= 1024
    assert {start % 64 for start in starts} == {0}
