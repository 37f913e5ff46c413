"""Follow the kernel log through /dev/kmsg."""

import os
import time
from collections import deque
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pytest_gpuaccept.core.messages import NO_MESSAGE, msg
from pytest_gpuaccept.system.host import Host
from pytest_gpuaccept.system.kernel_log import Event, LogParser

MOST_LINES_KEPT = 10_000


class KernelLog:
    def __init__(self, sysroot: Path, parser: LogParser) -> None:
        self._parser = parser
        self._descriptor: int | None = None
        self.driver_lines: deque[str] = deque(maxlen=MOST_LINES_KEPT)
        uptime = Host(sysroot).uptime()
        self._booted = None if uptime is None else time.time() - uptime
        self.closed_because = NO_MESSAGE
        path = sysroot / "dev/kmsg"
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            self.closed_because = msg(
                "the kernel log cannot be read ({path}: {error})", path=path, error=error.strerror
            )
        text = self._read()
        if not text and not self.closed_because:
            # Containers put /dev/null there; no real log is empty.
            self.closed_because = msg("the kernel log cannot be read ({path} is empty)", path=path)
        self.history = self._events(text)

    def new_events(self) -> list[Event]:
        return self._events(self._read())

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _read(self) -> str:
        records = []
        while self._descriptor is not None:
            try:
                record = os.read(self._descriptor, 2**16)
            except BrokenPipeError:
                # The ring buffer overtook us; the next read gives its oldest record.
                continue
            except OSError:
                break
            if not record:
                break
            records.append(record)
        return b"".join(records).decode(errors="replace")

    def _events(self, text: str) -> list[Event]:
        patterns = [rules.driver_lines for rules in self._parser.rules if rules.driver_lines]
        self.driver_lines.extend(line for line in text.splitlines() if any(one.search(line) for one in patterns))
        return [self._dated(event) for event in self._parser.feed(text)]

    def _dated(self, event: Event) -> Event:
        if event.date or event.seconds_since_boot is None or self._booted is None:
            return event
        when = datetime.fromtimestamp(self._booted + event.seconds_since_boot)
        return replace(event, date=f"{when:%Y-%m-%d %H:%M:%S}")
