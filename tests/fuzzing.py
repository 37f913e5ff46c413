"""What the fuzz tests share: a seeded Hypothesis, ways to damage a text, and a guard against a hang."""

import os
import re
import signal
from contextlib import contextmanager

from hypothesis import HealthCheck, settings
from hypothesis import strategies as some

EVERYTHING = bool(os.environ.get("GPUACCEPT_TEST_ALL"))
# Linear work on this many characters takes a fraction of a second, and quadratic work takes minutes.
LONG = 200_000
_HUNG_AFTER = 20
_TOKEN = re.compile(r"\d+|[A-Za-z]+|\s+|.")
_AWKWARD = [
    "9" * 5000, "9" * 400, "1e999", "-1", "0", "nan", "NaN", "inf", "null", "true", "[]", "{}", "²", "٣",
    "\0", "\x1b[", "\\", '"', "\n", "\x85", "(", "[", "*", "[" * 5000, '{"a":' * 5000, "[" * 500 + "]" * 500,
]  # fmt: skip


def seeded(examples, of_everything):
    count = of_everything if EVERYTHING else examples
    return settings(
        derandomize=True, database=None, deadline=None, max_examples=count, suppress_health_check=list(HealthCheck)
    )


def tokens(text):
    return [match.span() for match in _TOKEN.finditer(text)]


@some.composite
def damaged(draw, text):
    """With a few runs of words dropped, repeated, moved, or replaced by something awkward."""
    for _ in range(draw(some.integers(1, 3))):
        spans = tokens(text[:20_000]) or [(0, 0)]
        first = draw(some.sampled_from(range(len(spans))))
        last = min(first + draw(some.sampled_from([0, 0, 0, 1, 2, 8, 30])), len(spans) - 1)
        start, end = spans[first][0], spans[last][1]
        others = [text[start:end] * 2, text[start:end] * 100, text[:start][-80:], ""]
        text = text[:start] + draw(some.sampled_from(_AWKWARD + others) | some.text(max_size=4)) + text[end:]
    return text


def stretched(text, start, end):
    return text[:start] + text[start:end] * (LONG // (end - start)) + text[end:]


class Hung(BaseException):
    pass


@contextmanager
def no_hang():
    """Counts this process's own CPU time, so a busy machine cannot fail it. It interrupts a regular expression too."""

    def give_up(*_):
        raise Hung(f"still at work after {_HUNG_AFTER} s of CPU time")

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _HUNG_AFTER)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
