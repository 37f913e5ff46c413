"""The middle and the scatter of some values, which a few wild ones do not move."""

from collections.abc import Sequence
from statistics import median

# Scales the median absolute deviation to a normal distribution's standard deviation.
_MAD_TO_SIGMA = 1.4826


def median_and_deviation(values: Sequence[float]) -> tuple[float, float]:
    middle = median(values)
    return middle, _MAD_TO_SIGMA * median(abs(value - middle) for value in values)
