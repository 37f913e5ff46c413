"""Find an outside program and run it: no shell, under a deadline, and with nothing left behind."""

import os
import shlex
import shutil
import threading
from collections.abc import Sequence, Set
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pytest_gpuaccept.core import MIB, Action, Message, advise, missing_evidence, msg
from pytest_gpuaccept.core.profile import Tool
from pytest_gpuaccept.core.text import decode_text
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.call import Call
from pytest_gpuaccept.workers.capture import MOST_BYTES, capture
from pytest_gpuaccept.workers.worker import Worker, WorkerError, WorkerHung

# For the worker itself to start and to answer.
_GRACE_SECONDS = 10
# For a program that is about to be ended to say what went wrong.
_MOMENT = 0.5


@dataclass(frozen=True)
class Output:
    command: tuple[str, ...]
    started: float
    ended: float
    stdout: str = ""
    stderr: str = ""
    # None if it never ended by itself.
    status: int | None = None
    timed_out: bool = False
    # It was ended for printing too much.
    flooded: bool = False

    @property
    def ending(self) -> Message:
        if self.timed_out:
            return msg("gave no answer for {seconds:.0f} s", seconds=self.ended - self.started)
        if self.flooded:
            return msg("printed more than {size:g} MiB", size=MOST_BYTES / MIB)
        if self.status is None:
            return msg("did not run to its end")
        return msg("exited with status {status:g}", status=self.status)

    @property
    def last_line(self) -> Message:
        lines = (self.stderr.strip() or self.stdout.strip()).splitlines()
        return Message(lines[-1].strip()[:200]) if lines else msg("no output")

    def transcript(self) -> str:
        """For evidence/. The environment is left out, since it may hold secrets."""
        when = datetime.fromtimestamp(self.started).isoformat(timespec="milliseconds")
        head = f"$ {shlex.join(self.command)}\n# {when}, {self.ended - self.started:.2f} s, {self.ending}\n"
        return head + self.stdout + (f"\n# standard error:\n{self.stderr}" if self.stderr else "") + "\n"


def find_program(name: str, configured: str | None = None, usual_folders: Sequence[str] = ()) -> str | None:
    """`configured` is the program or its folder, and rules out every other place."""
    if configured is None:
        return shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", os.defpath), *usual_folders]))
    path = Path(configured).expanduser()
    return shutil.which(str((path / name if path.is_dir() else path).absolute()))


def find_in_suite(name: str, configured: str | None, usual_folders: Sequence[str] = ()) -> str | None:
    """Where a tool is several programs, a path to one stands for its folder, and never for another of them."""
    folder = str(given.parent) if configured and (given := Path(configured).expanduser()).is_file() else configured
    return find_program(name, folder, usual_folders)


def need_program(program: str, key: str, tool: Tool, install: Message, *, suite: bool = False) -> str:
    """`key` is its name under `[site.tools]`; `install` is a clause that says how to get it."""
    if path := (find_in_suite if suite else find_program)(program, tool.path, ("/usr/sbin",)):
        return path
    remedy = advise(Action.FIX_SETUP, "{install}, or give its path as site.tools.{key}.path.", install=install, key=key)
    raise missing_evidence("unsupported", not_found(key if suite else program, tool), remedy)


def not_found(name: str, tool: Tool) -> Message:
    if tool.path:
        return msg("{program} was not found at {path}", program=name, path=tool.path)
    return msg("{program} was not found", program=name)


class Runner:
    """Each program runs under a worker of its own, which takes it down too if pytest is killed."""

    def __init__(self, tool: Tool) -> None:
        self._env = tool.env
        self._running: set[Worker] = set()
        self._closed = False
        self._lock = threading.Lock()

    def run(
        self, command: Sequence[str], deadline: float, folder: Path | None = None, cpus: Set[int] = frozenset()
    ) -> Output:
        started, worker = clock.now(), None
        try:
            with self._lock:
                if self._closed:
                    return Output(tuple(command), started, started)
                self._running.add(worker := Worker())
            call = Call(capture, list(command), self._env, folder, deadline, set(cpus))
            started, *printed, status, flooded = worker.call(call, timeout=deadline + _GRACE_SECONDS)
        except (OSError, WorkerError) as error:
            why, hung = "it was ended" if self._closed else str(error), isinstance(error, WorkerHung)
            return Output(tuple(command), started, clock.now(), stderr=why, timed_out=hung)
        finally:
            if worker:
                worker.close()
                self._running.discard(worker)
        stdout, stderr = (decode_text(raw, errors="replace") for raw in printed)
        return Output(tuple(command), started, clock.now(), stdout, stderr, status, status is None, flooded)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in list(self._running):
                worker.kill()


class Background(AbstractContextManager["Background"]):
    """A program that runs beside the caller, and no longer than its `with` block."""

    def __init__(self, tool: Tool, command: Sequence[str], deadline: float, cpus: Set[int] = frozenset()) -> None:
        self.deadline, self._runner, pool = deadline, Runner(tool), ThreadPoolExecutor(1)
        self._output = pool.submit(self._runner.run, command, deadline, None, cpus)
        pool.shutdown(wait=False)

    def __exit__(self, *_: object) -> None:
        self._runner.close()

    def wait(self, seconds: float) -> bool:
        """Whether it has ended."""
        return any(wait([self._output], timeout).done for timeout in clock.waits(seconds))

    def finish(self, *, ends_by_itself: bool) -> Output:
        self.wait(_GRACE_SECONDS if ends_by_itself else _MOMENT)
        self._runner.close()
        return self._output.result()
