"""A faster path that needs Triton is used only once it has proved itself."""

import traceback
from collections.abc import Callable
from typing import TypeVar

from pytest_gpuaccept.workloads.device import current

T = TypeVar("T")


def with_triton(build: Callable[[], T], self_test: Callable[[T], bool]) -> T | None:
    """NVIDIA only, since DTK's Triton miscomputes. The worker's log keeps the reason for None."""
    if not current().architecture.startswith("sm"):
        return None
    try:
        if self_test(built := build()):
            return built
        print(f"{built} failed its self-test; using plain torch")
    except Exception:
        # A missing compiler alone shows as any of several exceptions.
        traceback.print_exc()
    return None
