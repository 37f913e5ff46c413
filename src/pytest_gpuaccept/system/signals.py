"""The signals that ask a program to stop: Ctrl-C, Ctrl-\\, a scheduler's SIGTERM, and a dropped SSH session."""

import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def handle_signals(handler: Callable[..., None] | signal.Handlers, numbers: Iterable[int] = STOP_SIGNALS) -> ExitStack:
    """Until the returned stack is closed."""
    restore = ExitStack()
    for number in numbers if threading.current_thread() is threading.main_thread() else ():
        # nohup ignores SIGHUP, and means it.
        if signal.getsignal(number) != signal.SIG_IGN:
            restore.callback(signal.signal, number, signal.signal(number, handler))
    return restore
