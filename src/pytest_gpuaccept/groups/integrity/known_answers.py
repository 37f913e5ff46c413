"""What each thread of multiprocessors.cu must have after its first rounds, worked out by the CPU."""

import ctypes
import struct
from collections.abc import Callable, Iterator
from functools import reduce
from operator import xor

KNOWN_ROUNDS = 2
REGISTERS = 208
ODD = 0x9E3779B1
_WORD = 2**32 - 1
# Correctly rounded, by the C standard. Python has its own only from 3.13.
_LIBM = ctypes.CDLL("libm.so.6")
_fma = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", _LIBM))
_fmaf = ctypes.CFUNCTYPE(*[ctypes.c_float] * 4)(("fmaf", _LIBM))


class _Random:
    def __init__(self, state: int) -> None:
        self._state = state

    def __call__(self) -> int:
        self._state = (self._state * 1664525 + 1013904223) & _WORD
        return self._state ^ self._state >> 15


class _Block:
    """Each method is one round of a unit: for each thread, the words that it takes into its digest."""

    def __init__(self, seed: int, threads: int, words: int) -> None:
        self._seed, self._threads, self._words = seed, threads, words
        self._own, self._common = [_Random(seed + (n + 1) * ODD) for n in range(threads)], _Random(seed)
        self._held = [list(range(REGISTERS)) for _ in range(threads)]

    def integer(self) -> Iterator[list[int]]:
        for a, b in ((random(), random()) for random in self._own):
            counted = int(f"{a:032b}"[::-1], 2) + b.bit_count() + 32 - (a | 1).bit_length()
            yield [a * b + (a * b >> 32), (a >> (b & 31)) + min(a, b), counted, a % (b >> 12 | 1)]

    def fp32(self) -> Iterator[list[int]]:
        for random in self._own:
            operands = (struct.pack("I", _high_word(random(), 23, 127, spread)) for spread in (6, 6, 1))
            yield _multiply_adds(_fmaf, "f", b"".join(operands))

    def fp64(self) -> Iterator[list[int]]:
        for random in self._own:
            operands = (_high_word(random(), 20, 1023, spread) << 32 | random() for spread in (9, 9, 1))
            yield _multiply_adds(_fma, "d", struct.pack("3Q", *operands))

    def special(self) -> Iterator[list[int]]:
        return ([(random() >> 22) + 1] * 4 for random in self._own)

    def matrix(self) -> Iterator[list[int]]:
        product = ((self._common() >> 26) + 1) * ((self._common() >> 26) + 1)
        return ([product] for _ in self._own)

    def shared_memory(self) -> Iterator[list[int]]:
        key = self._common()
        return (self._strided_sum(key, first) for first in reversed(range(self._threads)))

    def registers(self) -> Iterator[list[int]]:
        for random, held in zip(self._own, self._held, strict=True):
            carried = random()
            for n, value in enumerate(held):
                carried = held[n] = (value * ODD + (carried ^ carried >> 13)) & _WORD
            yield [carried]

    def l1_cache(self) -> Iterator[list[int]]:
        shift = self._common()
        return (self._strided_sum(self._seed, (n + shift) % self._threads) for n in range(self._threads))

    def atomics(self) -> Iterator[list[int]]:
        values = [random() for random in self._own]
        bins = [[0, *(value for value in values if value >> 27 == n)] for n in range(32)]
        results = [*map(sum, bins), *(reduce(xor, one) for one in bins), *map(max, bins)]
        return ([results[n % 96]] for n in range(self._threads))

    def _strided_sum(self, key: int, first: int) -> list[int]:
        return [ODD * sum(range(key + first, key + self._words, self._threads))]


def _high_word(bits: int, mantissa_bits: int, bias: int, exponent_bits: int) -> int:
    kept = 1 << 31 | (1 << mantissa_bits + exponent_bits) - 1
    return (bits & kept) + ((bias - (1 << exponent_bits) // 2) << mantissa_bits)


def _multiply_adds(fma: Callable[[float, float, float], float], code: str, operands: bytes) -> list[int]:
    a, b, near_one = struct.unpack(3 * code, operands)
    y = fma(x := fma(a, near_one, a), b, a)
    return memoryview(struct.pack(3 * code, x, y, fma(y, near_one, y))).cast("I").tolist()


def known_digests(unit: str, seed: int, threads: int, words: int) -> list[int]:
    """`words` is the size of the shared memory, or of the cache's table."""
    one_round, digests = getattr(_Block(seed, threads, words), unit), [0] * threads
    for _ in range(KNOWN_ROUNDS):
        for thread, taken in enumerate(one_round()):
            for word in taken:
                digests[thread] = ((digests[thread] << 5 | digests[thread] >> 27) * ODD + word) & _WORD
    return digests
