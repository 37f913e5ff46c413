"""Inside a worker: run a program and keep what it prints."""

import os
import selectors
import subprocess
import time
from pathlib import Path

_MOST_BYTES = 8 * 2**20
_CUT = b"\n[the rest of the output was cut]\n"


def capture(
    command: list[str], env: dict[str, str], folder: Path | None, deadline: float, cpus: set[int]
) -> tuple[float, bytes, bytes, int | None]:
    """When it started, its two outputs, and its status: None if it is still running at the deadline."""
    if allowed := cpus & os.sched_getaffinity(0):
        os.sched_setaffinity(0, allowed)
    started, end = time.time(), time.monotonic() + deadline
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, env=os.environ | env, cwd=folder, stdout=pipe, stderr=pipe)
    assert process.stdout and process.stderr  # noqa: PT018
    kept = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    with selectors.DefaultSelector() as waiting:
        for descriptor in kept:
            waiting.register(descriptor, selectors.EVENT_READ)
        while time.monotonic() < end:
            # A daemon that it left may hold the pipes open, so their end is not waited for.
            over = process.poll() is not None
            ready = waiting.select(0 if over else 0.05 if waiting.get_map() else 0.002)
            if over and not ready:
                break
            for key, _ in ready:
                if not (part := os.read(key.fd, 2**16)):
                    waiting.unregister(key.fd)
                elif len(kept[key.fd]) <= _MOST_BYTES:
                    kept[key.fd] += part
    stdout, stderr = (bytes(raw[:_MOST_BYTES]) + _CUT * (len(raw) > _MOST_BYTES) for raw in kept.values())
    return started, stdout, stderr, process.poll()
