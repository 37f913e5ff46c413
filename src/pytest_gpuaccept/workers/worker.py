"""The parent's side: start a worker, call it under a deadline, and kill it."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_gpuaccept.workers.wire import Target, encode, receive

# A process asleep in a driver can outlive SIGKILL, so even that wait is bounded.
_REAP_SECONDS = 3
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from pytest_gpuaccept.workers.child import main; main(int(sys.argv[1]), int(sys.argv[2]))"
)


# By the name of the function in `child` that speaks to them.
Listeners = Mapping[str, Callable[[Any], Any]]
_QUESTIONS = ("rendezvous", "checkpoint", "turn", "turn_over")


# Importing torch from a cold disk is slow, however short a deadline the loads are given.
SHORTEST_START_UP = 120


class WorkerHung(Exception):
    pass


class WorkerDied(Exception):
    pass


class WorkerRaised(Exception):
    def __init__(self, kind: str, message: str, trace: str) -> None:
        super().__init__(f"{kind}: {message}")
        self.kind, self.message, self.trace = kind, message, trace


def _end_session(leader: int) -> None:
    """mpirun gives each rank a process group of its own, but leaves it in the worker's session."""
    for entry in Path("/proc").iterdir():
        with suppress(OSError):
            if entry.name.isdigit() and os.getsid(int(entry.name)) == leader:
                os.kill(int(entry.name), signal.SIGKILL)


class Worker:
    def __init__(self, log: Path | None = None, env: Mapping[str, str] | None = None) -> None:
        self._calling = threading.Lock()
        self._killing = threading.Lock()
        self._killed = False
        # What the worker said that it was trying, if it has not yet said that it is through.
        self.trying = ""
        self._connection, theirs = socket.socketpair()
        watched, self._lifeline = os.pipe()
        with theirs, os.fdopen(watched) as lifeline, (log or Path(os.devnull)).open("ab") as output:
            descriptors = (theirs.fileno(), lifeline.fileno())
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, *map(str, descriptors), *filter(None, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=descriptors,
                env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", **(env or {})},
                # Its own session: Ctrl-C reaches pytest alone, and one signal ends all that the worker started.
                start_new_session=True,
            )
        self.pid = self._process.pid

    def call(
        self,
        target: Target,
        args: Sequence[Any] = (),
        *,
        timeout: float,
        listeners: Listeners | None = None,
    ) -> Any:
        """`timeout` is the longest silence allowed; a heartbeat starts it again."""
        request = encode((target, tuple(args)))
        with self._calling:
            self.trying = ""
            kind, content = self._exchange(request, timeout)
            while kind not in ("returned", "ours", "raised"):
                if kind == "trying":
                    self.trying = content
                answer = listeners[kind](content) if listeners and kind in listeners else None
                kind, content = self._exchange(encode(answer) if kind in _QUESTIONS else b"", timeout)
        if kind == "ours":
            raise content
        if kind == "raised":
            raise WorkerRaised(*content)
        return content

    def kill(self) -> None:
        """Safe from any thread; a call under way ends with WorkerDied."""
        with self._killing:
            if self._killed:
                return
            self._killed = True
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            _end_session(self.pid)
            self._connection.shutdown(socket.SHUT_RDWR)
            os.close(self._lifeline)

    def close(self) -> None:
        self.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_REAP_SECONDS)
        self._connection.close()

    def _exchange(self, request: bytes, timeout: float) -> Any:
        try:
            self._connection.settimeout(timeout)
            if request:
                self._connection.sendall(request)
            reply = receive(self._connection)
        except TimeoutError:
            self.close()
            raise WorkerHung(f"no answer for {timeout:g} s") from None
        except (EOFError, OSError):
            self.close()
            raise WorkerDied(self._how_it_ended()) from None
        return pickle.loads(reply)

    @property
    def was_killed(self) -> bool:
        """From outside, as by the OOM killer, rather than by a fault of its own."""
        return self._process.returncode == -signal.SIGKILL

    def _how_it_ended(self) -> str:
        code = self._process.returncode
        if code is None:
            return "stopped answering"
        if code >= 0:
            return f"exited with status {code}"
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"
