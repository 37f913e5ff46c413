"""The parent's side: start a worker, call it under a deadline, and kill it."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, cast

from pytest_gpuaccept.core import Message, msg
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.call import ANCHOR_VARIABLE, Call, R, encode, receive
from pytest_gpuaccept.workers.membership import Progress

# A process asleep in a driver can outlive SIGKILL, so even that wait is bounded.
_REAP_SECONDS = 3
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from pytest_gpuaccept.workers.child import main; main(int(sys.argv[1]), int(sys.argv[2]))"
)
_DIAGNOSABLE = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
# The worker waits for an answer to these.
_QUESTIONS = ("rendezvous", "checkpoint", "turn", "turn_over")
# Importing torch from a cold disk is slow, however short a deadline the loads are given.
SHORTEST_START_UP = 120
LEFT_SUSPENDED = msg("was suspended by a signal and never continued")


class Listeners(NamedTuple):
    """What the parent does when the running call uses the function of that name in `child`."""

    heartbeat: Callable[[], None] | None = None
    pulse: Callable[[Progress], None] | None = None
    rendezvous: Callable[[], float] | None = None
    checkpoint: Callable[[], None] | None = None
    found_wrong: Callable[[int, Message], None] | None = None
    # On entering and on leaving `alone`.
    turn: Callable[[], None] | None = None
    turn_over: Callable[[], None] | None = None


class WorkerError(Exception):
    def __init__(self, reason: Message, *, crashed: bool = False) -> None:
        """`crashed` is a death by a fault of its own, rather than from outside, as by the OOM killer."""
        super().__init__(reason)
        self.reason, self.crashed = reason, crashed


class WorkerHung(WorkerError):
    pass


class WorkerDied(WorkerError):
    pass


class WorkerRaised(WorkerError):
    def __init__(self, kind: str, message: str, trace: str) -> None:
        super().__init__(Message(f"{kind}: {message}"))
        self.kind, self.trace = kind, trace


def _end_session(leader: int) -> None:
    """mpirun gives each rank a process group of its own, but leaves it in the worker's session."""
    for entry in Path("/proc").iterdir():
        with suppress(OSError):
            if entry.name.isdigit() and os.getsid(int(entry.name)) == leader:
                os.kill(int(entry.name), signal.SIGKILL)


class Worker:
    _started: "ClassVar[list[subprocess.Popen[bytes]]]" = []

    @classmethod
    def unreaped(cls) -> list[int]:
        """The process ids of all whose time the kernel has yet to add to ours."""
        return [process.pid for process in cls._started if process.returncode is None]

    def __init__(self, log: Path | None = None, env: Mapping[str, str] | None = None) -> None:
        self._calling = threading.Lock()
        self._killing = threading.Lock()
        self._killed = False
        # The operation of the `trying` block that the worker is in, if any.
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
                env={**os.environ, **_DIAGNOSABLE, **(env or {}), ANCHOR_VARIABLE: repr(clock.anchor)},
                # Its own session: Ctrl-C reaches pytest alone, and one signal ends all that the worker started.
                start_new_session=True,
            )
        self.pid = self._process.pid
        self._started.append(self._process)

    def call(self, call: Call[R], *, timeout: float, listeners: Listeners | None = None) -> R:
        """`timeout` is the longest silence allowed, less our own pauses; a heartbeat restarts it."""
        request = encode(call)
        with self._calling:
            self.trying = ""
            kind, *content = self._exchange(request, timeout)
            while kind not in ("returned", "ended", "raised"):
                if kind == "trying":
                    (self.trying,) = content
                elif kind == "paused":
                    clock.pauses.extend(*content)
                answer = listener(*content) if (listener := getattr(listeners, kind, None)) else None
                kind, *content = self._exchange(encode(answer) if kind in _QUESTIONS else b"", timeout)
        if kind == "returned":
            return cast(R, content[0])
        raise content[0] if kind == "ended" else WorkerRaised(*content)

    def is_suspended(self) -> bool:
        """By SIGSTOP or the like, which is no doing of its card's."""
        with suppress(ChildProcessError):
            state = os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
            return state is not None
        return False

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
            unsent = memoryview(request)
            while unsent:
                unsent = unsent[self._within(timeout, self._connection.send, unsent) :]
            reply = receive(lambda count: self._within(timeout, self._connection.recv, count))
        except TimeoutError:
            suspended = self.is_suspended()
            self.close()
            if suspended:
                raise WorkerDied(LEFT_SUSPENDED) from None
            raise WorkerHung(msg("no answer for {seconds:g} s", seconds=timeout)) from None
        except (EOFError, OSError):
            self.close()
            raise _death(self._process.returncode) from None
        return pickle.loads(reply)

    def _within(self, seconds: float, transfer: Callable[[Any], R], argument: object) -> R:
        for wait in clock.waits(seconds):
            self._connection.settimeout(wait)
            with suppress(TimeoutError):
                return transfer(argument)
        raise TimeoutError


_spare: list[Worker] = []


@contextmanager
def spare_worker() -> Iterator[None]:
    """Starts one before it is known what for. A failure to start is met again by whoever needs it."""
    with suppress(OSError):
        _spare.append(Worker())
    try:
        yield
    finally:
        while _spare:
            _spare.pop().close()


def spare_or_new_worker(log: Path | None) -> Worker:
    try:
        return _spare.pop()
    except IndexError:
        return Worker(log)


def _death(code: int | None) -> WorkerDied:
    if code is None:
        reason = msg("stopped answering")
    elif code >= 0:
        reason = msg("exited with status {status}", status=code)
    else:
        reason = msg("was ended by signal {signal} ({name})", signal=-code, name=signal.strsignal(-code))
    return WorkerDied(reason, crashed=code != -signal.SIGKILL)
