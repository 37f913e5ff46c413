"""Keep a program going when the reader of its output has gone."""

import errno
import sys
from collections.abc import Callable, Container
from contextlib import ExitStack
from functools import partial

# A closed pipe, a closed terminal, and a dropped connection.
_READER_GONE = (errno.EPIPE, errno.EIO, errno.ECONNRESET)


def outlive_the_reader(errors: Container[int | None] = _READER_GONE) -> ExitStack:
    """Until the returned stack is closed, standard output and error drop whatever meets one of these errors."""
    restore = ExitStack()
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        # Below the buffers, where every holder of the stream passes, and nothing is left for Python's last flush.
        file = getattr(stream.buffer, "raw", stream.buffer)
        vars(file)["write"] = partial(_write, file.write, errors)
        restore.callback(vars(file).pop, "write", None)
    return restore


def _write(write: Callable[[bytes], object], errors: Container[int | None], data: bytes) -> object:
    try:
        return write(data)
    except OSError as error:
        if error.errno not in errors:
            raise
        return len(data)
