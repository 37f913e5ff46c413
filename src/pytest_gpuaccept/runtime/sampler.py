"""Poll one card's monitor for as long as the run lasts."""

import threading
import time
from collections.abc import Callable

from pytest_gpuaccept.core.device import Sample
from pytest_gpuaccept.core.errors import Fault
from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.runtime.monitor import Monitor


class Sampler:
    def __init__(
        self, monitor: Monitor, period: float, on_sample: Callable[[Sample], None], fail: Callable[[Problem], None]
    ) -> None:
        self._monitor, self._period = monitor, period
        self._on_sample, self._fail = on_sample, fail
        self._stopped = threading.Event()
        self._in_order = threading.Lock()
        threading.Thread(target=self._poll, daemon=True).start()

    def sample_now(self) -> Sample | None:
        with self._in_order:
            if self._stopped.is_set():
                return None
            try:
                sample = self._monitor.sample()
                self._on_sample(sample)
            except Exception as error:
                # Whatever ends the sampling, the card must not go on under load unwatched.
                failed = Problem("evidence", "sampler_stalled", msg("the sampler failed: {error}", error=repr(error)))
                if not self._stopped.is_set():
                    self._fail(error.problem if isinstance(error, Fault) else failed)
                self.stop()
                return None
            return sample

    def stop(self) -> None:
        self._stopped.set()

    def _poll(self) -> None:
        # On the clock's own grid, so that all cards are read together and their power can be summed.
        while not self._stopped.wait(self._period - time.time() % self._period):
            self.sample_now()
