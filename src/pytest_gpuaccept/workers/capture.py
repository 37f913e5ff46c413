"""Inside a worker: run a program and keep what it prints."""

import os
import selectors
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

from pytest_gpuaccept.workers import clock

# Of each stream.
MOST_BYTES = 8 * 2**20
_CUT = b"\n[the rest of the output was cut]\n"


class Captured(NamedTuple):
    started: float
    stdout: bytes
    stderr: bytes
    # None if it was still running at the deadline.
    status: int | None
    flooded: bool


def capture(command: list[str], env: dict[str, str], folder: Path | None, deadline: float, cpus: set[int]) -> Captured:
    if allowed := cpus & os.sched_getaffinity(0):
        os.sched_setaffinity(0, allowed)
    started, end, flooded = clock.now(), clock.running() + deadline, False
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, env=os.environ | env, cwd=folder, stdout=pipe, stderr=pipe)
    assert process.stdout and process.stderr  # noqa: PT018
    kept = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    with selectors.DefaultSelector() as waiting:
        for descriptor in kept:
            waiting.register(descriptor, selectors.EVENT_READ)
        while clock.running() < end and not flooded:
            # A daemon that it left may hold the pipes open, so their end is not waited for.
            over = process.poll() is not None
            ready = waiting.select(0 if over else 0.05 if waiting.get_map() else 0.002)
            if over and not ready:
                break
            for key, _ in ready:
                if not (part := os.read(key.fd, 2**16)):
                    waiting.unregister(key.fd)
                kept[key.fd] += part
                flooded |= len(kept[key.fd]) > MOST_BYTES
    stdout, stderr = (bytes(raw[:MOST_BYTES]) + _CUT * (len(raw) > MOST_BYTES) for raw in kept.values())
    # It is killed with this worker. Even if it has just ended well, what was cut could hold an error.
    return Captured(started, stdout, stderr, -signal.SIGKILL if flooded else process.poll(), flooded)
