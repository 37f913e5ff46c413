"""Run a command, and take its time and the memory of all its processes."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Watched:
    seconds: float
    # The highest sum of resident sizes, in which shared pages count once for each process.
    bytes: int
    printed: str


def watched(command: Sequence[object], folder: Path, env: Mapping[str, str] | None = None) -> Watched:
    with tempfile.TemporaryFile("w+") as output:
        began, most = time.monotonic(), 0
        with subprocess.Popen(list(map(str, command)), cwd=folder, env=env, stdout=output, stderr=output) as process:
            while process.poll() is None:
                most = max(most, sum(_resident(process.pid)))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
        seconds = time.monotonic() - began
        output.seek(0)
        printed = output.read()
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command[:12]))} failed:\n{printed[-4000:]}")
    return Watched(seconds, most, printed)


def _resident(pid: int) -> Iterator[int]:
    with suppress(OSError):
        yield from (1024 * int(size) for size in re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _resident(int(child))
