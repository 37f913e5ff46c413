"""Saturate the host's memory."""

import ctypes
import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager

_BYTES = 2**28


def _copy_for_ever() -> None:
    source, target = (ctypes.create_string_buffer(_BYTES) for _ in range(2))
    ctypes.memset(source, 1, _BYTES)
    while True:
        ctypes.memmove(target, source, _BYTES)


@contextmanager
def saturated_memory() -> Iterator[None]:
    """One process for each CPU. The product does not take them for its own, since they are not its children."""
    hogs = [multiprocessing.Process(target=_copy_for_ever, daemon=True) for _ in os.sched_getaffinity(0)]
    for hog in hogs:
        hog.start()
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.join()
