"""The timed loop, on a queue whose calls take what the test says."""

from itertools import chain, repeat

import pytest

pytest.importorskip("torch")

from pytest_gpuaccept.workloads import device
from pytest_gpuaccept.workloads.timing import sustain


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


def test_a_shared_link_stays_loaded_until_the_others_are_timed():
    card, others_at_work = Card(repeat(0.125)), iter([True, True, False])
    timings = sustain(card.queue, 0.0625, 0.25, extend=lambda: next(others_at_work)).timings
    assert (len(timings), card.busy) == (2, 8 * 0.125)
