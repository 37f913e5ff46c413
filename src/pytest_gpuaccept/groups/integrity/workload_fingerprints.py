"""Reduce tensors to a number that any one wrong word changes, alike on every device."""

from collections.abc import Iterable
from functools import lru_cache

import torch
from torch import Tensor

_ODD = 0x2545F4914F6CDD1D


def of_slices(tensors: Iterable[Tensor]) -> Tensor:
    """One for each place along the first axis, which the tensors share."""
    sums = [_of_rows(one.contiguous().view(len(one), -1).view(torch.int64)) for one in tensors]
    return _of_rows(torch.stack(sums, 1))


def fingerprint(of_each_slice: Tensor) -> Tensor:
    return _of_rows(of_each_slice[None])[0]


def _of_rows(words: Tensor) -> Tensor:
    """Weighed by position, so that neither swapped words nor flips at regular intervals cancel."""
    return _folded(words).mul_(_weights(words.shape[1], words.device)).sum(1)


def _folded(words: Tensor) -> Tensor:
    """The high half also goes into the low, since a product carries bits only upwards."""
    return (words >> 32).bitwise_and_(2**32 - 1).bitwise_xor_(words)


@lru_cache(maxsize=16)
def _weights(count: int, where: torch.device) -> Tensor:
    return _folded(_folded(torch.arange(1, count + 1, device=where) * _ODD) * _ODD) * _ODD | 1
