"""A histogram small enough for a table's cell."""

import math
from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup

from pytest_gpuaccept.reports.charts.svg import BLUE, GREY, Canvas, Scale

_WIDTH, _HEIGHT, _BINS = 200, 22, 40
# Where all agree closely, their spread must look narrow too.
_LEAST_SPAN = 0.05


def histogram(title: str, values: Sequence[float], middle: float) -> Markup:
    """Heights go by the square root, so that a lone value shows beside thousands."""
    margin = _LEAST_SPAN * abs(middle)
    place = Scale(min(*values, middle - margin), max(*values, middle + margin), 0, _BINS)
    counts = Counter(min(int(place(value)), _BINS - 1) for value in values)
    canvas, width, most = Canvas(_WIDTH, _HEIGHT, title), _WIDTH / _BINS, max(counts.values())
    canvas.line([(0, _HEIGHT - 1), (_WIDTH, _HEIGHT - 1)], GREY)
    for number, count in sorted(counts.items()):
        height = 3 + (_HEIGHT - 5) * math.sqrt(count / most)
        canvas.box(number * width, _HEIGHT - 1 - height, width - 1, height, BLUE)
    return canvas.markup("histogram")
