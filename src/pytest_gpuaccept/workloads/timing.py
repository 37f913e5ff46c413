"""Time work by the device's own clock."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.child import heartbeat
from pytest_gpuaccept.workloads.device import Mark, current, seconds_between

Call = Callable[[], object]
Spans = list[tuple[Mark, Mark]]
# Queues so many calls, and gives the spans of the device's time that they take.
Queue = Callable[[int], Spans]
# Gives a thread the streams on which its calls run.
Lane = Callable[[], AbstractContextManager[object]]

_WINDOW = 0.05
_TRIAL_CALLS = 2


@dataclass(frozen=True)
class Sustained:
    timings: list[float]
    steady: tuple[float, float]

    @property
    def seconds_per_call(self) -> float:
        return statistics.fmean(self.timings)


def repeating(call: Call) -> Queue:
    def queue(count: int) -> Spans:
        start = current().mark()
        for _ in range(count):
            call()
        return [(start, current().mark())]

    return queue


def seconds_of(spans: Spans) -> float:
    return sum(seconds_between(*span) for span in spans)


def time_calls(queue: Queue) -> float:
    """Seconds for one call. The untimed call ahead loads the kernel, and hides the launch of the rest."""
    queue(1)
    seconds = seconds_of(queue(_TRIAL_CALLS))
    heartbeat()
    return max(seconds / _TRIAL_CALLS, 1e-7)


def burst(queue: Queue, rest: float, window: float, windows: int) -> float:
    """Seconds for one call, before the card has had time to reach its power limit."""
    repeats = math.ceil(window / time_calls(queue))
    time.sleep(rest)
    # The first window is not timed: it lets the host get ahead of the card.
    queued = [queue(repeats) for _ in range(1 + windows)]
    return statistics.median(map(seconds_of, queued[1:])) / repeats


def sustain(queue: Queue, warmup: float, duration: float, extend: Callable[[], bool] | None = None) -> Sustained:
    """Keep the queue full through `warmup`, time `duration`, then go on untimed while `extend` says so."""
    trial = time_calls(queue)
    repeats = math.ceil(min(_WINDOW, duration / 4) / trial)

    def finish_window(*, is_last: bool = False) -> float:
        if not is_last or not queued:
            queued.append(queue(repeats))
        heartbeat()
        return seconds_of(queued.pop(0))

    queued = [queue(repeats)]
    # The trial has warmed it too, and for a slow call that is enough.
    warmed = (1 + _TRIAL_CALLS) * trial
    while warmed < warmup:
        warmed += finish_window()
    began, windows = clock.now(), [finish_window()]
    while sum(windows) < duration:
        windows.append(finish_window(is_last=not extend and sum(windows) + windows[-1] >= duration))
    ended = clock.now()
    while extend and extend():
        finish_window()
    current().synchronize()
    return Sustained([window / repeats for window in windows], (began, ended))


def sustain_lanes(lanes: Sequence[tuple[Lane, Call]], duration: float, loaded_until: float = 0.0) -> list[Sustained]:
    """Each in a thread of its own. All keep going until each has been timed, so none is timed on an emptier link."""
    timed, ready = [threading.Event() for _ in lanes], threading.Barrier(len(lanes))
    is_shared = len(lanes) > 1 or loaded_until > 0

    def drive(lane: tuple[Lane, Call], done: threading.Event) -> Sustained:
        def extend() -> bool:
            done.set()
            return clock.now() < loaded_until or not all(event.is_set() for event in timed)

        ready.wait()
        try:
            with lane[0]():
                return sustain(repeating(lane[1]), duration / 4, duration, extend if is_shared else None)
        finally:
            done.set()

    with ThreadPoolExecutor(len(lanes)) as pool:
        return list(pool.map(drive, lanes, timed))


def pause(seconds: float) -> None:
    end = clock.now() + seconds
    while (left := end - clock.now()) > 0:
        time.sleep(min(left, 0.25))
        heartbeat()
