"""Our side of one job on one host, whichever engine carries it."""

import base64
import json
import re
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from pytest_gpuaccept.fleet.unpacking import MOST_BYTES, Refused, unpack
from pytest_gpuaccept.fleet.wire import TO_DELIVER, Job, decode
from pytest_gpuaccept.core.units import MIB
from pytest_gpuaccept.reports.files import new_folder

LOOK_EVERY = 0.1
# A host gives a sign of life every second, whatever its cards do.
_LONGEST_SILENCE = 90
_MOST_PRINTED = 8 * MIB


class Errand:
    def __init__(self, host: str, job: Job, folder: Path) -> None:
        """`folder` takes all that comes back."""
        self.host, self.job, self._folder = host, job, folder
        self.request = json.dumps(asdict(job)).encode() + b"\n"
        self.hang_up = threading.Event()
        self.percent = 0
        # As sshd tells it: the client's address and port, then the host's.
        self.connection = ""
        # Once it is over: the run that came back, if any, and what went wrong, if anything did.
        self.run: Path | None = None
        self.trouble = ""
        self._began = self._heard = time.monotonic()
        self._greeted = self._ended = False
        self._last_printed = self._last_aside = ""
        folder.mkdir(parents=True, exist_ok=True)
        self._console = (folder / "console.txt").open("a", encoding="utf-8", errors="replace", buffering=1)
        self._archive = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def hear(self, line: bytes) -> None:
        kind, content = decode(line)
        if not kind:
            self.overhear(line)
            return
        self._heard = time.monotonic()
        try:
            self._take(kind, content)
        except (ValueError, TypeError, LookupError, OSError) as error:
            self.fail(f"what it sent could not be kept ({error})")

    def overhear(self, line: bytes) -> None:
        """What the engine, a login script or a traceback says."""
        if text := line.decode(errors="replace").strip():
            self._last_aside = text[:300]
            with suppress(OSError):
                self._keep(f"{text}\n")

    def fail(self, trouble: str) -> None:
        self.trouble = self.trouble or trouble
        self.hang_up.set()

    def restart_the_clock(self) -> None:
        self._began = self._heard = time.monotonic()

    def is_given_up(self) -> bool:
        now, patience = time.monotonic(), min(_LONGEST_SILENCE, self.job.timeout)
        if now - self._heard > patience:
            self.fail(f"it hung: nothing was heard from it for {patience:g} s")
        elif now - self._began > self.job.timeout + TO_DELIVER:
            self.fail(f"it hung: it had not finished after {self.job.timeout:g} s")
        else:
            return False
        return True

    def finish(self) -> None:
        with self._console, self._archive:
            if self._ended and self._archive.tell():
                self._archive.seek(0)
                try:
                    unpack(self._archive, folder := new_folder(self._folder, self.host, datetime.now()))
                    self.run = folder
                except (Refused, OSError) as why:
                    self.fail(f"its run folder was refused ({why})")
        said = f" ({self._last_aside})" if self._last_aside else ""
        if not self._greeted:
            missing = "No module named" in said or "failed to run command" in said
            self.fail(
                ("this version of gpuaccept is not installed there" if missing else "it could not be reached") + said
            )
        elif not self._ended:
            self.fail(f"it was lost or killed during the run{said}")
        elif self.run is None and self.job.program == "pytest":
            self.fail(f"pytest left no run there ({self.last_printed})")

    @property
    def last_printed(self) -> str:
        return (self._last_printed.strip().splitlines() or ["no output"])[-1][:300]

    def _take(self, kind: str, content: Any) -> None:
        if kind == "hello":
            self._greeted, self.connection = True, str(content["ssh"])
            if content["version"] != self.job.version:
                self.fail(f"it has version {content['version']} of gpuaccept, and this is {self.job.version}")
        elif kind == "printed" and content:
            self._keep(content)
            self._last_printed = (self._last_printed + content)[-2000:]
            self.percent = int((re.findall(r"\[ *(\d{1,3})%\]", content) or [self.percent])[-1])
        elif kind == "data":
            if self._archive.tell() > MOST_BYTES:
                raise ValueError("it is larger than any run")
            self._archive.write(base64.b64decode(content))
        elif kind == "stopped" and content == "timeout":
            self.trouble = self.trouble or f"it hung: it had not finished after {self.job.timeout:g} s"
        elif kind == "ended":
            self._ended = True

    def _keep(self, text: str) -> None:
        if self._console.tell() < _MOST_PRINTED:
            self._console.write(text)


class Engine(Protocol):
    def carry(self, errand: Errand, command: str) -> None:
        """Runs the shell command on the errand's host, until it ends or is given up. Safe from any thread.

        Sends `request`, closes standard input on `hang_up`, and gives each line to `hear` or `overhear`.
        """

    def address_of(self, errand: Errand) -> str:
        """At which the other hosts reach that host."""

    def close(self) -> None: ...
