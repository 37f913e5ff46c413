"""Simulated time: work takes as long as the test says, however fast this machine is."""

import threading
import time
from pathlib import Path

REAL = time.perf_counter
_source = REAL


def perf_counter():
    return _source()


def install(source=REAL):
    """Make `time.perf_counter` read `source`, also for the modules that imported it after an earlier call."""
    global _source
    _source, time.perf_counter = source, perf_counter


def let_the_wall_clock_step(server):
    """By the seconds in the file `wall_clock_step`, from the moment that a test puts it there."""
    step, real = Path(server["wall_clock_step"]), time.time
    time.time = lambda: real() + (float(step.read_text() or 0) if step.exists() else 0)


class WorkClock(threading.local):
    """Advances by the seconds that work was charged, and sleeps them off.

    With no charge it follows real time, except just after charged work: a card with a full queue has no gaps.
    """

    def __init__(self):
        self.now, self.charged, self.last_real = 0.0, 0.0, REAL()
        self.uncharged_readings = 9

    def charge(self, seconds):
        self.charged += seconds

    def read(self):
        real = REAL() - self.last_real
        if self.charged > real:
            time.sleep(self.charged - real)
        self.uncharged_readings = 0 if self.charged else self.uncharged_readings + 1
        self.now += self.charged or (real if self.uncharged_readings > 3 else 1e-12)
        self.charged, self.last_real = 0.0, REAL()
        return self.now
