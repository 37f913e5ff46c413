"""Run the same work on every multiprocessor, cold and straight after load, and find the one that differs."""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch

from pytest_gpuaccept.core import Level, Message, NotApplicable, Unavailable, join, msg
from pytest_gpuaccept.groups.integrity.known_answers import KNOWN_ROUNDS, ODD, REGISTERS, known_digests
from pytest_gpuaccept.groups.integrity.spec import UNITS, Integrity, Screened, ScreenedUnit
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.child import found_wrong, heartbeat, trying
from pytest_gpuaccept.workloads import kernels
from pytest_gpuaccept.workloads.compiler import THREADS, Unbuildable
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.gemm import Dimensions, candidate_shapes, format_of
from pytest_gpuaccept.workloads.gemm_checking import Operands
from pytest_gpuaccept.workloads.products import RepeatedProduct, Ring
from pytest_gpuaccept.workloads.timing import pause, time_calls

SOURCE = Path(__file__).with_name("multiprocessors.cu")
_AMD_WITH_MATRIX_UNIT = ("gfx90a", "gfx942", "gfx950")
# KiB that are sure to stay in L1, since a miss would time the way to L2, which differs between multiprocessors.
_L1_TABLE = {"sm80": 128, "sm90": 192, "sm100": 192}
_SMALLEST_L1_TABLE = 8
_TRIAL_ROUNDS = 8
# About a millisecond.
_CYCLES_OF_A_LAUNCH = 2**21
_LOAD_BEFORE_A_LAUNCH = 0.004
_SHARE_COLD = 0.25
_FEWEST_LAUNCHES, _MOST_LAUNCHES_TO_REACH_ALL = 3, 16
_SHOWN = 3


def constants(architecture: str) -> dict[str, int]:
    on_nvidia = architecture.startswith("sm")
    has_matrix_unit = int(architecture[2:]) >= 70 if on_nvidia else architecture in _AMD_WITH_MATRIX_UNIT
    return {"KNOWN_ROUNDS": KNOWN_ROUNDS, "REGISTERS": REGISTERS, "HAS_MATRIX_UNIT": int(has_matrix_unit)}


@dataclass
class _Unit:
    name: str
    seed: int
    launches: int = 0
    # By multiprocessor: its fewest cycles, which no interruption can lower, and the first thing that it got wrong.
    cycles: dict[int, int] = field(default_factory=dict)
    wrong: dict[int, Message] = field(default_factory=dict)
    reached: dict[Message, set[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        device = current()
        self._kernel = kernels.load(SOURCE, f"screen_{self.name}", constants(device.architecture))
        if self.name == "l1_cache":
            self._words = _L1_TABLE.get(device.architecture, _SMALLEST_L1_TABLE) * 256
        else:
            self._words = self._kernel.take_all_shared_memory() // 4
        self._table = ((torch.arange(self._words) + self.seed) * ODD).int().to(device.where)
        self._rounds = _TRIAL_ROUNDS

    @cached_property
    def _known(self) -> torch.Tensor:
        return torch.tensor(known_digests(self.name, self.seed, THREADS, self._words))

    def try_out(self, when: Message) -> None:
        """Sizes the later launches. An answer that all multiprocessors get wrong alike is the compiler's."""
        with trying(f"the {kernels.compiler_name()} kernel for {self.name}"):
            results = self.launch().cpu()
        digests = results[:, 2:]
        if (digests == digests[0]).all() and not torch.equal(results[0, 3 : 3 + THREADS], self._known):
            raise Unavailable(msg("the kernel for {work} does not give its known answer", work=UNITS[self.name]))
        self.examine(results, when)
        per_round = max(1, statistics.median(self.cycles.values())) / _TRIAL_ROUNDS
        # A power of two, so that another run does the same work.
        self._rounds, self.cycles = 2 ** max(0, round(math.log2(_CYCLES_OF_A_LAUNCH / per_round))), {}

    def launch(self) -> torch.Tensor:
        blocks = current().multiprocessors or 0
        results = torch.zeros(blocks, 3 + 2 * THREADS, dtype=torch.int64, device=current().where)
        self.launches += 1
        self._kernel(blocks, results, self._table, self._words, self.seed, self.launches, self._rounds)
        return results

    def examine(self, results: torch.Tensor, when: Message) -> None:
        found = results[:, 2:]
        # The median is what most have, if most agree.
        right = torch.cat([torch.tensor([THREADS]), self._known, found[:, 1 + THREADS :].median(0).values])
        ids, differs = results[:, 0].tolist(), found != right
        for block in differs.any(1).nonzero().flatten().tolist():
            what = _differences(found[block], right)
            self.wrong.setdefault(ids[block], msg("SM {sm}, {when}: {what}", sm=ids[block], when=when, what=what))
        for number, cycles in zip(ids, results[:, 1].tolist(), strict=True):
            self.cycles[number] = min(cycles, self.cycles.get(number, cycles))
        self.reached.setdefault(when, set()).update(ids)

    def summary(self) -> ScreenedUnit:
        slowest = max(self.cycles, key=self.cycles.__getitem__)
        return ScreenedUnit(
            wrong=dict(sorted(self.wrong.items())),
            reached=min(map(len, self.reached.values())),
            slowest=slowest,
            most_cycles=self.cycles[slowest],
            usual_cycles=statistics.median_low(self.cycles.values()),
        )


def _differences(found: torch.Tensor, right: torch.Tensor) -> Message:
    def each() -> Iterator[Message]:
        for at in (found != right).nonzero().flatten()[:_SHOWN].tolist():
            values = {"found": hex(found[at]), "right": hex(right[at]), "thread": (at - 1) % THREADS}
            if at == 0:
                yield msg("{count} of its threads finished", count=int(found[0]))
            elif at <= THREADS:
                yield msg("thread {thread} has {found}, and the CPU {right}", **values)
            else:
                yield msg("thread {thread} has {found}, and the other SMs {right}", **values)

    return join(each(), "clauses")


def measure(settings: Integrity, level: Level, seed: int) -> Screened:
    device, cold, hot = current(), msg("cold"), msg("straight after load")
    if not device.multiprocessors:
        raise NotApplicable(msg("a CPU worker has no multiprocessors"))
    names = [name for name in UNITS if name != "matrix" or constants(device.architecture)["HAS_MATRIX_UNIT"]]
    try:
        units = [_Unit(name, seed) for name in names]
    except Unbuildable as error:
        print(error)
        raise Unavailable(msg("no kernel can be compiled here ({why})", why=str(error).splitlines()[0])) from None
    duration = settings.screen_duration.at(level)
    pause(duration / 10)
    for unit in units:
        unit.try_out(cold)
    _screen(units, cold, duration * _SHARE_COLD, lambda: None)

    size = Dimensions.of(settings.load_shape) if settings.load_shape else candidate_shapes(device.multiprocessors)[0]
    with (form := format_of("fp16")).precision():
        product = RepeatedProduct(Operands(form, size, seed, tiled=True), form.unprobed_multiply(size)[1])
        ring = Ring.for_products_of(form.product_bytes(size))
        count = math.ceil(_LOAD_BEFORE_A_LAUNCH / time_calls(lambda count: product.queue(ring, count)))
        _screen(units, hot, duration * (1 - _SHARE_COLD), lambda: product.queue(ring, count))
        of_the_load = product.wrong_in_the_first() + product.wrong_in_the_rest()
    first = next((detail for unit in units for detail in unit.wrong.values()), of_the_load.detail)
    return Screened(
        method=kernels.compiler_name(),
        detail=msg("seed {seed}", seed=str(seed)),
        multiprocessors=device.multiprocessors,
        units={unit.name: unit.summary() for unit in units},
        wrong_in_the_load=(of_the_load.count, of_the_load.detail),
        wrong=sum(len(unit.wrong) for unit in units) + of_the_load.count,
        wrong_detail=first,
    )


def _screen(units: list[_Unit], when: Message, seconds: float, load: Callable[[], object]) -> None:
    """One pass over the units is queued while the last is examined, so that the card gets no rest."""
    until, passes, pending = clock.now() + seconds, 0, None
    while True:
        queued = None
        unreached = any(len(unit.reached.get(when, ())) != current().multiprocessors for unit in units)
        if passes < (_MOST_LAUNCHES_TO_REACH_ALL if unreached else _FEWEST_LAUNCHES) or clock.now() < until:
            results = torch.stack([(load(), unit.launch())[1] for unit in units])
            queued, passes = (results.to("cpu", non_blocking=True), current().mark()), passes + 1
        if pending:
            pending[1].synchronize()
            for unit, results in zip(units, pending[0], strict=True):
                unit.examine(results, when)
            if wrong := [detail for unit in units for detail in unit.wrong.values()]:
                found_wrong(len(wrong), wrong[0])
            heartbeat()
        if not (pending := queued):
            return
