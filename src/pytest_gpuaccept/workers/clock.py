"""The clocks of a run, the same in pytest and in its workers. Setting the wall clock moves neither."""

import threading
import time
from collections.abc import Iterator
from datetime import datetime

Span = tuple[float, float]

# Unlike CLOCK_MONOTONIC it goes on through a suspend, which then shows as any other pause does. A Mac has none.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_LONGEST_WAIT = 0.25
_LONGEST_STEP = 2 * _LONGEST_WAIT

# The wall-clock time at which the monotonic clock read zero. A worker takes its parent's.
anchor = time.time() - time.clock_gettime(_CLOCK)
# Each is a pause of this process or of one of its workers, or a span within which one fell.
pauses: list[Span] = []

_reading = threading.Lock()
_last_read, _ran = 0.0, 0.0


def now() -> float:
    """For every timestamp and duration: seconds since the epoch, by the wall clock as it was set at the start."""
    return anchor + time.clock_gettime(_CLOCK)


def date() -> datetime:
    return datetime.fromtimestamp(now()).astimezone()


def running() -> float:
    """For every deadline: seconds for which this process has been running.

    Whoever waits reads it several times a second. A longer gap means that we were paused or starved, and so, perhaps,
    was whatever we wait for; it counts as one short step.
    """
    global _last_read, _ran
    with _reading:
        before, _last_read = _last_read, time.clock_gettime(_CLOCK)
        _ran += min(_last_read - before, _LONGEST_STEP)
        return _ran


def waits(seconds: float) -> Iterator[float]:
    """Short timeouts for a blocking call, until this much running time has passed."""
    end, left = running() + seconds, seconds
    while left > 0:
        yield min(left, _LONGEST_WAIT)
        left = end - running()
