"""Make one matrix product again and again, and check every one."""

import torch

from pytest_gpuaccept.core import MIB, join, msg
from pytest_gpuaccept.workloads.comparing import as_words, new_comparer
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.gemm import Multiply
from pytest_gpuaccept.workloads.gemm_checking import Operands, Wrong
from pytest_gpuaccept.workloads.patterns import flipped_elements
from pytest_gpuaccept.workloads.timing import Spans

# 256 bytes keep the alignment by which a library chooses its kernel, and every product is a multiple of 512.
_SHIFT_WORDS = 32
_USUAL_RING_BYTES = 2048 * MIB


class Ring:
    """Memory that results are written round. Every other lap is shifted, so that one never written cannot pass."""

    def __init__(self, size: int) -> None:
        self._words = torch.zeros(size // 8 + _SHIFT_WORDS, dtype=torch.int64, device=current().where)
        self._next, self._shift = 0, 0

    @classmethod
    def for_products_of(cls, largest: int) -> "Ring":
        """Long enough that the card seldom stops to check."""
        return cls(max(largest, min(_USUAL_RING_BYTES, current().free_and_total_memory()[0] // 8)))

    def holds(self, words: int) -> int:
        """So many results of this size."""
        return (len(self._words) - _SHIFT_WORDS) // words

    def take(self, words: int, most: int) -> torch.Tensor:
        """A row for each result: as many as the lap has room for, and at least one."""
        room = (len(self._words) - _SHIFT_WORDS - self._next) // words
        return self.take_whole(words, min(most, room or self.holds(words)))

    def take_whole(self, words: int, count: int) -> torch.Tensor:
        if self._next + count * words > len(self._words) - _SHIFT_WORDS:
            # What this lap leaves unwritten may hold the results of the lap before, which the next would match.
            self._words[: self._shift].zero_()
            self._words[self._next + self._shift :].zero_()
            self._next, self._shift = 0, _SHIFT_WORDS - self._shift
        start, self._next = self._next + self._shift, self._next + count * words
        return self._words[start : start + count * words].view(count, words)


class RepeatedProduct:
    """The first is held against the reference that the CPU confirmed, and each later one against the first."""

    def __init__(self, operands: Operands, multiply: Multiply) -> None:
        self.operands, self._multiply, self._comparer = operands, multiply, new_comparer()
        self.first = operands.form.poisoned_product(operands.size)
        multiply(operands.a, operands.b, self.first)
        self.words = as_words(self.first)

    @property
    def made(self) -> int:
        return 1 + self._comparer.compared

    @property
    def checked_by(self) -> str:
        return self._comparer.name

    @property
    def saw_any_differ(self) -> bool:
        """Does not wait for the card."""
        return self._comparer.saw_any

    def queue(self, ring: Ring, count: int) -> Spans:
        """The spans leave the checks out."""
        spans = []
        while count:
            rows, start = ring.take(len(self.words), count), current().mark()
            self.make(rows)
            spans.append((start, current().mark()))
            self.check(rows)
            count -= len(rows)
        return spans

    def make(self, rows: torch.Tensor) -> None:
        for product in rows.view(self.first.dtype).view(-1, *self.first.shape):
            self._multiply(self.operands.a, self.operands.b, product)

    def check(self, rows: torch.Tensor) -> None:
        self._comparer.compare(rows, self.words)

    def wrong_in_the_first(self) -> Wrong:
        return self.operands.named(self.operands.reference.check(self.first))

    def wrong_in_the_rest(self) -> Wrong:
        """Words that differ, in all the products so far."""
        found, size = self._comparer.mismatches(), len(self.words) * 8
        if not found.count:
            return Wrong()
        number = found.flips[0][0] // size
        flips = [(offset % size, bits) for offset, bits in found.flips if offset // size == number]
        elements = join(flipped_elements(flips, self.first), "clauses")
        detail = msg("product {number} differs from the first: {elements}", number=number + 2, elements=elements)
        return self.operands.named(Wrong(found.count, detail))
