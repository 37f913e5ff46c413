"""Notice when the run itself is paused: by Ctrl-Z or SIGSTOP, in a frozen container or VM, or by a suspend."""

import signal
import threading
import time
from collections.abc import Iterable

from pytest_gpuaccept.core import Action, Problem, advise, msg
from pytest_gpuaccept.system.signals import handle_signals
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.clock import Span

_TICK = 0.05
# A gap between ticks is a pause if SIGCONT ended it. Python may run the handler a little late.
_SHORTEST_STOP, _HANDLED_WITHIN = 0.2, 1
# A freeze sends no signal. Unlike a busy host, or a thread that holds the GIL, it leaves us no CPU time at all.
_SHORTEST_FREEZE, _MOST_CPU_SHARE = 2, 0.05

PAUSED = Problem(
    "evidence",
    "paused",
    msg("the run was paused during this check, so its speeds and sensor readings prove nothing"),
    advise(Action.RETEST, "Run again, and do not stop, suspend or migrate the run or its machine."),
)


class PauseWatch:
    def __init__(self) -> None:
        self._ticking, self._closed = threading.Lock(), threading.Event()
        self._last = clock.now(), time.process_time()
        self._gaps: list[Span] = []
        self._continued: list[float] = []
        self._handler = handle_signals(lambda *_: self._continued.append(clock.now()), [signal.SIGCONT])
        threading.Thread(target=self._watch, daemon=True).start()

    def fell_in(self, spans: Iterable[Span]) -> bool:
        """Whether a pause fell in any of these."""
        # The watching thread may not have woken yet.
        self._tick()
        stops = [gap for at in self._continued for gap in self._gaps if gap[0] <= at <= gap[1] + _HANDLED_WITHIN]
        return any(began < end and start < ended for start, end in spans for began, ended in (*stops, *clock.pauses))

    def close(self) -> None:
        self._closed.set()
        self._handler.close()

    def _watch(self) -> None:
        while not self._closed.wait(_TICK):
            self._tick()

    def _tick(self) -> None:
        with self._ticking:
            before, used_before = self._last
            now, used = self._last = clock.now(), time.process_time()
            if (gap := now - before) > _SHORTEST_FREEZE and used - used_before < _MOST_CPU_SHARE * gap:
                clock.pauses.append((before, now))
            elif gap > _SHORTEST_STOP:
                self._gaps.append((before, now))
