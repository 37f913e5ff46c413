"""Notice when the run itself is paused: by Ctrl-Z or SIGSTOP, in a frozen container or VM, or by a suspend."""

import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from pytest_gpuaccept.core import Action, Problem, advise, msg
from pytest_gpuaccept.core.findings import PAUSED
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.clock import Span

_TICK = 0.1
_SHORTEST_PAUSE = 0.75

WAS_PAUSED = Problem(
    "evidence",
    PAUSED,
    msg("the run was paused during this check, so its speeds prove nothing"),
    advise(Action.RETEST, "Run again, and do not stop, suspend or migrate the run or its machine."),
)


class PauseWatch:
    """A freeze sends no signal, so a thread ticks, and looks for gaps that a busy host does not explain."""

    def __init__(self) -> None:
        self._ticked, self._closed = threading.Condition(), threading.Event()
        self._last = 0.0
        threading.Thread(target=self._watch, daemon=True).start()
        self._catch_up()

    def fell_in(self, spans: Iterable[Span]) -> bool:
        """Whether a pause of this process, or of one of its workers, fell in any of these."""
        self._catch_up()
        return any(began < end and start < ended for start, end in spans for began, ended in clock.pauses)

    def close(self) -> None:
        with self._ticked:
            self._closed.set()
            self._ticked.notify_all()

    def _catch_up(self) -> None:
        """Just after a pause, the thread may not have woken yet."""
        recently = clock.now() - _SHORTEST_PAUSE
        with self._ticked:
            self._ticked.wait_for(lambda: self._last > recently or self._closed.is_set())

    def _watch(self) -> None:
        # The account is read before a gap begins and after it ends, since reading it can itself be held up.
        awake, before = _seconds_awake(), clock.now()
        while not self._closed.is_set():
            with self._ticked:
                self._last = before
                self._ticked.notify_all()
            time.sleep(_TICK)
            awake_at_the_end, now = _seconds_awake(), clock.now()
            if (gap := now - before) > _SHORTEST_PAUSE:
                stood_still = gap - (_seconds_awake() - awake)
                if stood_still > max(_SHORTEST_PAUSE, gap / 2):
                    clock.pauses.append((before, now))
            awake, before = awake_at_the_end, now


def _seconds_awake() -> float:
    """That this thread has spent on a CPU, in the queue for one, or waiting for the GIL. None pass in a pause."""
    try:
        on_a_cpu, queued, wakings = map(int, Path("/proc/thread-self/schedstat").read_text().split())
    except OSError:
        # Sandboxed kernels keep no such account, but whichever thread holds the GIL is usually at work.
        return time.process_time()
    # A thread that waits for the GIL wakes once in each switch interval.
    return (on_a_cpu + queued) / 1e9 + wakings * sys.getswitchinterval()
