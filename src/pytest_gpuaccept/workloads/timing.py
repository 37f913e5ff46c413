"""Time work by the device's own clock."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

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


class Company(NamedTuple):
    """Each says that this load has come so far, and tells whether all that share its link have. Neither blocks."""

    all_loaded: Callable[[], bool]
    all_timed: Callable[[], bool]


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
    # The faster, since a host that stalls one would pass for a slow card, and cut its warm-up short.
    seconds = min(map(seconds_of, [queue(1) for _ in range(_TRIAL_CALLS)]))
    heartbeat()
    return max(seconds, 1e-7)


def burst(queue: Queue, rest: float, window: float, windows: int) -> float:
    """Seconds for one call, before the card has had time to reach its power limit."""
    repeats = math.ceil(window / time_calls(queue))
    time.sleep(rest)
    # The first window is not timed: it lets the host get ahead of the card.
    queued = [queue(repeats) for _ in range(1 + windows)]
    return statistics.median(map(seconds_of, queued[1:])) / repeats


def sustain(queue: Queue, warmup: float, duration: float, company: Company | None = None) -> Sustained:
    """Keep the queue full through `warmup`, then time `duration`: in company, only while all the others are at work."""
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
    while (company and not company.all_loaded()) or warmed < warmup:
        warmed += finish_window()
    began, windows = clock.now(), [finish_window()]
    while sum(windows) < duration:
        windows.append(finish_window(is_last=not company and sum(windows) + windows[-1] >= duration))
    ended = clock.now()
    while company and not company.all_timed():
        finish_window()
    current().synchronize()
    return Sustained([window / repeats for window in windows], (began, ended))


def sustain_lanes(
    lanes: Sequence[tuple[Lane, Call]], duration: float, meet_other_cards: Call | None = None
) -> list[Sustained]:
    """Each in a thread of its own. None is timed on an emptier link, before another has begun or after it has ended."""
    # The other cards count as one more lane, which this thread speaks for.
    count = len(lanes) + bool(meet_other_cards)
    stages = [[threading.Event() for _ in range(count)] for _ in Company._fields]

    def reach(stage: list[threading.Event], number: int) -> bool:
        stage[number].set()
        return all(event.is_set() for event in stage)

    def drive(number: int) -> Sustained:
        (lane, call), company = lanes[number], Company(*(partial(reach, stage, number) for stage in stages))
        try:
            with lane():
                return sustain(repeating(call), duration / 4, duration, company if count > 1 else None)
        finally:
            for stage in stages:
                reach(stage, number)

    with ThreadPoolExecutor(len(lanes)) as pool:
        runs = pool.map(drive, range(len(lanes)))
        if meet_other_cards:
            for *own, others in stages:
                for event in own:
                    event.wait()
                meet_other_cards()
                others.set()
        return list(runs)


def pause(seconds: float) -> None:
    end = clock.now() + seconds
    while (left := end - clock.now()) > 0:
        time.sleep(min(left, 0.25))
        heartbeat()
