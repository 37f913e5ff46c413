"""How much we read of what a user gives us, and the readers that refuse more.

docs/reference/input-limits.md sets each limit beside the largest real use.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.units import GIB, MIB


class Unreadable(BadInput):
    """The system would not open or read the file."""


class FileLimit(NamedTuple):
    what: str
    size: int
    # Whether to wait for a named pipe's writer. One that lies in a run folder would be waited for without end.
    waits: bool = False

    def __str__(self) -> str:
        size = f"{self.size // GIB} GiB" if self.size >= GIB else f"{self.size // MIB} MiB"
        return f"{size}, the limit for {self.what}"


PROFILE = FileLimit("a profile", MIB)
RECORD = FileLimit("a run's record", 256 * MIB)
MANIFEST = FileLimit("a fleet's manifest", 256 * MIB)
CHECKSUMS = FileLimit("a list of checksums", 16 * MIB)
TELEMETRY = FileLimit("a run's telemetry", 32 * GIB)
HOST_LIST = FileLimit("a list of hosts", 32 * MIB, waits=True)
TOOL_OUTPUT = FileLimit("a log or a tool's output", 256 * MIB, waits=True)

MOST_HOSTS = 500_000
LONGEST_HOST_NAME = 200
MOST_NESTING = 64
MOST_PROFILE_FILES = 64
MOST_PROFILE_VALUES = 20_000
MOST_JSON_VALUES = 20_000_000
MOST_JSON_TABLES = 4_000_000
MOST_LINES = 4_000_000
MOST_DEVICES = 1024
MOST_REPEATS = 16
LONGEST_PATTERN = 1000
LARGEST_INTEGER = 2**64

TOO_DEEP = f"its tables and lists are nested too deeply, over the limit of {MOST_NESTING} levels"
TOO_LARGE = "it holds a whole number over the limit of 64 bits"


def read_bytes(path: Path, limit: FileLimit) -> bytes:
    """Raises BadInput, which names the file, if it is too large or cannot be read."""
    flags = 0 if limit.waits else os.O_NONBLOCK
    with _naming(path), open(path, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as file:
        os.set_blocking(file.fileno(), True)
        if os.fstat(file.fileno()).st_size > limit.size:
            raise too_large(path, limit)
        return read_stream(file, path, limit)


def read_stream(stream: BinaryIO, name: object, limit: FileLimit) -> bytes:
    """A pipe or a device has no size to ask for, and may have no end."""
    pieces, size = [], 0
    with _naming(name):
        while piece := stream.read(MIB):
            if (size := size + len(piece)) > limit.size:
                raise too_large(name, limit)
            pieces.append(piece)
    return b"".join(pieces)


def read_json(path: Path, limit: FileLimit) -> bytes:
    """Not yet decoded, since `[],` grows twentyfold in memory. Marks inside strings count too."""
    raw = read_bytes(path, limit)
    if len(raw) > MOST_JSON_TABLES:
        check_count(path, raw.count(b"{") + raw.count(b"["), MOST_JSON_TABLES, "tables and lists")
    if len(raw) > MOST_JSON_VALUES:
        check_count(path, raw.count(b","), MOST_JSON_VALUES, "values")
    return raw


def check_size(path: Path, limit: FileLimit) -> None:
    """Enough by itself for a file that is read in pieces. One that is absent passes."""
    if path.is_fifo() or path.is_char_device() or path.is_block_device():
        raise BadInput(f"{path}: this is a pipe or a device, where a file is needed of at most {limit}")
    if path.is_file() and path.stat().st_size > limit.size:
        raise too_large(path, limit)


def check_count(name: object, count: int, most: int, what: str) -> None:
    if count > most:
        raise BadInput(f"{name}: this is over the limit of {most:,} {what}")


def json_at(text: str, start: int) -> Any:
    """The JSON that starts there, in a tool's output. Raises ValueError if it is damaged or over a limit."""
    if text.count("{") + text.count("[") > MOST_JSON_TABLES or text.count(",") > MOST_JSON_VALUES:
        raise ValueError(f"this is over the limit of {MOST_JSON_VALUES:,} values or {MOST_JSON_TABLES:,} tables")
    try:
        data = json.JSONDecoder().raw_decode(text, start)[0]
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    check_values(data)
    return data


def check_values(data: object, most: int = MOST_JSON_VALUES) -> int:
    """Counts those of decoded JSON or TOML. Raises ValueError for what would overflow a recursion or a float later."""
    level, count = [data], 0
    for _ in range(MOST_NESTING + 1):
        if any(isinstance(value, int) and abs(value) > LARGEST_INTEGER for value in level):
            raise ValueError(TOO_LARGE)
        nested = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        if not (level := [value for values in nested for value in values]):
            return count
        if (count := count + len(level)) > most:
            raise ValueError(f"this is over the limit of {most:,} values")
    raise ValueError(TOO_DEEP)


def too_large(name: object, limit: FileLimit) -> BadInput:
    return BadInput(f"{name}: this is over {limit}")


@contextmanager
def _naming(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreadable(f"{name}: {error.strerror}") from None
