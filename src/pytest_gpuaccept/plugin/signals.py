"""However a run is asked to stop, it still writes its reports."""

import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType


def _interrupt(number: int, _frame: FrameType | None) -> None:
    raise KeyboardInterrupt(signal.Signals(number).name)


def interrupt_on_signals() -> ExitStack:
    """A scheduler's SIGTERM, or a dropped SSH session, ends the run as Ctrl-C does."""
    # nohup ignores SIGHUP, and means it.
    numbers = (number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL)
    return _handle(_interrupt, *numbers)


def ignore_signals() -> ExitStack:
    """An impatient second Ctrl-C must not cost the reports. Only for code in which every wait is bounded."""
    return _handle(signal.SIG_IGN, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _handle(handler: Callable[[int, FrameType | None], None] | signal.Handlers, *numbers: int) -> ExitStack:
    restore = ExitStack()
    if threading.current_thread() is threading.main_thread():
        for number in numbers:
            restore.callback(signal.signal, number, signal.signal(number, handler))
    return restore
