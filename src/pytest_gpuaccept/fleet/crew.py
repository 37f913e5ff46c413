"""Run jobs on many hosts at once, and show how far they have come."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pytest_gpuaccept.fleet.errand import Engine, Errand
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.wire import Job, start_command
from pytest_gpuaccept.core.units import format_span
from pytest_gpuaccept.reports.text import printable

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_PROGRESS_SECONDS = 30


def say(text: str) -> None:
    # The work must go on when the terminal has gone.
    with suppress(OSError):
        print(printable(text), flush=True)


class Crew:
    def __init__(self, engine: Engine, pythons: tuple[str, str], fanout: int | None) -> None:
        """`pythons` are the one to use on the hosts, and the one for a host that lacks it."""
        self.engine, self._pythons, self._fanout = engine, pythons, fanout
        self._under_way: set[Errand] = set()
        self.stopped = threading.Event()

    def errand(self, host: str, job: Job, folder: Path) -> Errand:
        self._under_way.add(errand := Errand(host, job, folder))
        return errand

    def carry(self, errand: Errand) -> Errand:
        try:
            if self.stopped.is_set():
                errand.fail("the fleet run was interrupted")
            else:
                self.engine.carry(errand, start_command(errand.job, *self._pythons))
        except OSError as error:
            errand.fail(f"it could not be reached ({error})")
        finally:
            self._under_way.discard(errand)
            errand.finish()
        return errand

    def stop(self) -> None:
        self.stopped.set()
        for errand in list(self._under_way):
            errand.fail("the fleet run was interrupted")

    def each(self, items: Sequence[Item], work: Callable[[Item], Outcome]) -> Iterator[tuple[Item, Outcome]]:
        """In the order in which they end."""
        with ThreadPoolExecutor(self._fanout or len(items) or 1) as pool:
            pending: dict[Future[Outcome], Item] = {pool.submit(work, item): item for item in items}
            due = time.monotonic() + _PROGRESS_SECONDS
            try:
                while pending:
                    for future in wait(pending, max(0, due - time.monotonic()), "FIRST_COMPLETED").done:
                        yield pending.pop(future), future.result()
                    if time.monotonic() >= due:
                        due = time.monotonic() + _PROGRESS_SECONDS
                        self._show_progress(len(items) - len(pending), len(items))
            finally:
                if pending:
                    self.stop()

    def _show_progress(self, done: int, count: int) -> None:
        if running := list(self._under_way):
            percents = format_span([errand.percent for errand in running], "%")
            say(f"  {done} of {count} done; at {percents}: {fold(errand.host for errand in running)}")
