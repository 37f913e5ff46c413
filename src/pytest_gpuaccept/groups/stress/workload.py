"""Burn the card with matrix products, checking every one."""

import ctypes
import hashlib
import statistics
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import torch

from pytest_gpuaccept.core import Action, Level, Message, advise, missing_evidence, msg
from pytest_gpuaccept.groups.stress.spec import Burn, Stress
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.child import found_wrong, heartbeat, rendezvous
from pytest_gpuaccept.workloads.device import Mark, current, seconds_between
from pytest_gpuaccept.workloads.gemm import Dimensions, Format, candidate_shapes, format_of
from pytest_gpuaccept.workloads.gemm_checking import Reference, Wrong
from pytest_gpuaccept.workloads.patterns import MOST_LOGGED, Mismatches
from pytest_gpuaccept.workloads.timing import pause, repeating, time_calls

_BATCH_SECONDS = 0.025
_IN_FLIGHT = 3
_FEWEST_BATCHES = _IN_FLIGHT + 2
_SETTLING_SHARE, _LONGEST_SETTLING = 0.2, 60
_MOST_TIMINGS = 400
# The card idles while the host is away, as when it swaps. A shorter absence passes for the card's own jitter.
_LONGEST_ABSENCE = 0.5


class _Job(NamedTuple):
    a: torch.Tensor
    b: torch.Tensor
    # The first product as 64-bit words; every later one must equal it bit for bit.
    words: torch.Tensor


class _Burner:
    """Writes products round a ring that fills the memory, and compares each batch as it is made."""

    def __init__(self, form: Format, size: Dimensions, memory_share: float) -> None:
        self.wrong, self.products = Wrong(), 0
        self.seconds_loaded = 0.0
        # Two jobs take turns by lap, so that a product which was never written cannot pass as the last lap's.
        self.jobs = [self._confirmed_job(form, size, seed) for seed in (1, 2)]
        job, trial = self.jobs[0], form.poisoned_product(size)
        seconds = time_calls(repeating(lambda: torch.mm(job.a, job.b, out=trial)))
        slots = int(current().free_and_total_memory()[0] * memory_share / 100) // (job.words.numel() * 8)
        self.batch = min(max(1, round(_BATCH_SECONDS / seconds)), slots // (2 * _FEWEST_BATCHES))
        if not self.batch:
            message = msg("too little free memory to burn at {shape}", shape=size.detail)
            remedy = advise(Action.FIX_SETUP, "Free the card's memory, or make the shape smaller.")
            raise missing_evidence("little_memory", message, remedy)
        where = current().where
        self._differs = torch.empty(self.batch, job.words.numel(), dtype=torch.bool, device=where)
        shape, batches = (self.batch, size.m, size.n), slots // self.batch - 1
        self._ring = [torch.empty(shape, dtype=form.product, device=where) for _ in range(batches)]
        self._batch_differs = current().host_words(len(self._ring), pinned=True)
        self._turns = count()
        self._pending: deque[tuple[Mark, int, _Job]] = deque()

    def burn(self, until: float) -> Iterator[float]:
        """Yields the seconds that each batch took. Stops at the first wrong product, which settles the verdict."""
        before, looked, untimed = current().mark(), clock.now(), 0
        while self._pending or (clock.now() < until and not self.wrong.count):
            while len(self._pending) < _IN_FLIGHT and clock.now() < until and not self.wrong.count:
                self._queue_batch()
            if self._pending:
                done = self._finish_batch()
                seconds, now = seconds_between(before, done), clock.now()
                # A card that stalls makes its own batch long. One that waited for us finished this one in time,
                # and its wait falls in one of the next.
                if now - looked > _IN_FLIGHT * seconds + _LONGEST_ABSENCE:
                    untimed = _IN_FLIGHT + 1
                else:
                    self.seconds_loaded += now - looked
                if untimed:
                    untimed -= 1
                else:
                    yield seconds
                before, looked = done, now

    def _count(self, wrong: Wrong) -> None:
        self.wrong += wrong
        found_wrong(self.wrong.count, self.wrong.detail)

    def _confirmed_job(self, form: Format, size: Dimensions, seed: int) -> _Job:
        a, b = form.random_operands(size, seed)
        product = torch.mm(a, b, out=form.poisoned_product(size))
        self._count(Reference(form, a, b).check(product))
        return _Job(a, b, product.flatten().view(torch.int64))

    def _words(self, place: int) -> torch.Tensor:
        return self._ring[place].flatten(1).view(torch.int64)

    def _queue_batch(self) -> None:
        lap, place = divmod(next(self._turns), len(self._ring))
        job = self.jobs[lap % 2]
        for product in self._ring[place]:
            torch.mm(job.a, job.b, out=product)
        torch.ne(self._words(place), job.words, out=self._differs)
        # Read eight flags at a time; and through pinned memory, since .item() would drain the queue.
        self._batch_differs[place].copy_(self._differs.view(torch.int64).amax(), non_blocking=True)
        self._pending.append((current().mark(), place, job))

    def _finish_batch(self) -> Mark:
        done, place, job = self._pending.popleft()
        done.synchronize()
        heartbeat()
        if self._batch_differs[place]:
            self._count(self._locate(place, job))
        self.products += self.batch
        return done

    def _locate(self, place: int, job: _Job) -> Wrong:
        for number, words in enumerate(self._words(place)):
            flipped = words ^ job.words
            if len(places := flipped.nonzero().flatten()):
                found = Mismatches()
                found.add(len(places), [(index * 8, int(flipped[index])) for index in places[:MOST_LOGGED].tolist()])
                detail = msg("product {number}, {flips}", number=self.products + number, flips=found.detail)
                return Wrong(int((self._words(place) != job.words).sum()), detail)
        once = msg("a product after number {count} compared wrong once, and right when read again", count=self.products)
        return Wrong(1, once)


def _shape(stress: Stress) -> Dimensions:
    """Never chosen by trial: like cards must make the same product. The greater depth makes checking cheap."""
    if stress.shape:
        return Dimensions.of(stress.shape)
    likeliest = candidate_shapes(current().multiprocessors)[0]
    return likeliest._replace(k=2 * likeliest.k)


def measure(stress: Stress, level: Level) -> Burn:
    form, size = format_of(stress.dtype), _shape(stress)
    duration, rest, period = stress.duration.at(level), stress.rest.at(level), stress.pulse_period
    with form.precision(), _deterministic():
        burner = _Burner(form, size, stress.memory_share)
        ready = rendezvous()
        began = ready + rest
        settled, ended = began + min(_SETTLING_SHARE * duration, _LONGEST_SETTLING), began + duration
        pause(began - clock.now())
        timings = _window_timings(burner, settled, clock.now() + duration, stress.window)
        seconds_loaded = burner.seconds_loaded
        steady = (settled, clock.now()) if timings else None
        # All cards switch by one clock, and so together: the hardest case for a power supply.
        for pulse in range(max(1, round(stress.pulsed.at(level) / period))):
            if not burner.wrong.count:
                pause(ended + (pulse + 0.5) * period - clock.now())
                deque(burner.burn(until=ended + (pulse + 1) * period), maxlen=0)
    stopped = clock.now()
    pause(rest)

    rates = [size.operations / seconds / 1e12 for seconds in timings]
    third = len(rates) // 3
    return Burn(
        method="torch.mm",
        detail=Message(f"{form.name} {size.detail}"),
        products=burner.products,
        seconds_loaded=seconds_loaded,
        multiprocessors=current().multiprocessors,
        digest=_digest(burner.jobs),
        rate=statistics.harmonic_mean(rates) if rates else None,
        jitter=100 * statistics.pstdev(rates) / statistics.fmean(rates) if third else None,
        droop=100 * (1 - statistics.fmean(rates[-third:]) / statistics.fmean(rates[:third])) if third else None,
        steady=steady,
        rest_before=(ready, began),
        pulsed=(min(ended, stopped), stopped),
        rest_after=(stopped, clock.now()),
        timings=timings[:: len(timings) // _MOST_TIMINGS + 1],
        wrong=burner.wrong.count,
        wrong_detail=burner.wrong.detail,
    )


def _window_timings(burner: _Burner, settled: float, until: float, window: float) -> list[float]:
    """Seconds for one product in each steady window. At the power limit, windows under a second scatter."""
    timings, seconds, products = [], 0.0, 0
    for batch_seconds in burner.burn(until):
        if clock.now() >= settled:
            seconds, products = seconds + batch_seconds, products + burner.batch
            if seconds >= window:
                timings.append(seconds / products)
                seconds, products = 0.0, 0
    return timings


def _digest(jobs: list[_Job]) -> str:
    digest = hashlib.sha256()
    for words in (job.words.cpu() for job in jobs):
        # Through ctypes, since torch does not bring numpy.
        digest.update((ctypes.c_int64 * len(words)).from_address(words.data_ptr()))
    return digest.hexdigest()[:16]


@contextmanager
def _deterministic() -> Iterator[None]:
    """rocBLAS may add with atomics, in any order, unless told not to. cuBLAS repeats itself as it is."""
    if torch.version.hip:
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        if torch.version.hip:
            torch.use_deterministic_algorithms(False)
