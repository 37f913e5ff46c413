"""The timed loop, on a queue whose calls take what the test says."""

import time
from contextlib import nullcontext
from itertools import chain, repeat

import pytest

pytest.importorskip("torch")

from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workloads import device
from pytest_gpuaccept.workloads.timing import Company, sustain, sustain_lanes


class Card:
    def __init__(self, seconds):
        device.use(device.WorkerDevice(2**20))
        self._seconds, self.busy = iter(seconds), 0.0

    def queue(self, count):
        start, end = device.Mark(), device.Mark()
        start.at = self.busy
        end.at = self.busy = self.busy + sum(next(self._seconds) for _ in range(count))
        return [(start, end)]


def test_the_warm_up_is_left_out_and_nothing_is_queued_in_vain():
    card = Card(chain([2**-8] * 64, repeat(2**-7)))
    timings = sustain(card.queue, warmup=0.25, duration=1).timings
    assert timings == pytest.approx([2**-7] * 10)
    # Three calls of the trial, five windows of 13 calls to warm up, and the ten that were timed.
    assert card.busy == pytest.approx(64 * 2**-8 + (3 + 15 * 13 - 64) * 2**-7)


def test_a_slow_call_is_warmed_by_its_trial():
    card = Card(repeat(0.125))
    assert (len(sustain(card.queue, warmup=0.0625, duration=0.25).timings), card.busy) == (2, 5 * 0.125)


def test_a_card_that_speeds_up_in_the_last_window_is_still_timed_for_the_whole_duration():
    card = Card(chain([0.125] * 6, repeat(0.03125)))
    assert sum(sustain(card.queue, warmup=0.0625, duration=0.5).timings) == 0.5


def test_a_stall_in_the_trial_does_not_pass_for_the_warm_up():
    card = Card(chain([2**-8, 0.25], [2**-8] * 62, repeat(2**-7)))
    assert min(sustain(card.queue, warmup=0.25, duration=1).timings) == pytest.approx(2**-7)


def test_a_shared_link_stays_loaded_until_the_others_are_timed():
    card, all_timed = Card(repeat(0.125)), iter([False, False, True])
    timings = sustain(card.queue, 0.0625, 0.25, Company(lambda: True, lambda: next(all_timed))).timings
    assert (len(timings), card.busy) == (2, 8 * 0.125)


@pytest.mark.parametrize("lane_count", [1, 2])
def test_a_card_is_timed_once_the_latest_has_begun_and_works_until_that_has_ended(lane_count):
    device.use(device.WorkerDevice(2**20))
    calls, met = [[] for _ in range(lane_count)], []

    def meet_a_late_card():
        time.sleep(0.2)
        met.append(clock.now())

    lanes = [(nullcontext, lambda own=own: (time.sleep(0.001), own.append(clock.now()))) for own in calls]
    runs = sustain_lanes(lanes, 0.02, meet_a_late_card)

    has_begun, has_ended = met
    for run, own in zip(runs, calls, strict=True):
        assert own[0] < has_begun < run.steady[0] < run.steady[1] < has_ended < own[-1]


def test_a_lane_that_fails_holds_up_neither_the_other_nor_the_other_cards():
    device.use(device.WorkerDevice(2**20))
    met = []
    with pytest.raises(ZeroDivisionError):
        sustain_lanes(
            [(nullcontext, lambda: time.sleep(0.001)), (nullcontext, lambda: 1 / 0)], 0.02, lambda: met.append(1)
        )
    assert len(met) == 2
