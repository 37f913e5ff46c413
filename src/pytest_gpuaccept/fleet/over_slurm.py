"""Slurm, with a step and an allocation of its own for each host, so that no host's trouble holds another up."""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

from pytest_gpuaccept.fleet.errand import LOOK_EVERY, Errand
from pytest_gpuaccept.core.errors import BadInput

# Without it, a request for a drained or busy node waits for ever.
_IMMEDIATE = "--immediate=60"
_ASK_SECONDS = 60
_OUT_OF_SERVICE = re.compile(r"\b(DOWN|DRAIN|FAIL|NOT_RESPONDING)\b")
# Holds an allocation until our end of the pipe closes, however we end.
_HOLD = ("sh", "-c", 'echo "$SLURM_JOB_ID"; exec cat')


class Slurm:
    def __init__(self, partition: str | None, options: Sequence[str]) -> None:
        if missing := [name for name in ("salloc", "srun", "scontrol", "sinfo") if not shutil.which(name)]:
            raise BadInput(f"--slurm: {missing[0]} is not on PATH")
        self._partition, self._options = partition, [*options, *([f"--partition={partition}"] if partition else [])]
        self._current = None if partition else os.environ.get("SLURM_JOB_ID")
        self._held: dict[str, tuple[str, subprocess.Popen[bytes]]] = {}

    def hosts(self, node_list: str | None) -> list[str]:
        if node_list is None and self._partition:
            node_list = ",".join(_ask("sinfo", "--noheader", "--format=%N", f"--partition={self._partition}").split())
        elif node_list is None and not (node_list := self._current and os.environ.get("SLURM_JOB_NODELIST")):
            raise BadInput(
                "--slurm: this is no allocation; run it under salloc or sbatch, or give --partition or --hosts"
            )
        return _ask("scontrol", "show", "hostnames", "--", node_list).split() if node_list else []

    def carry(self, errand: Errand, command: str) -> None:
        if not (job := self._current or self._allocation(errand)):
            return
        errand.restart_the_clock()
        step = [f"--jobid={job}", f"--nodelist={errand.host}", "--nodes=1", "--ntasks=1", "--overlap", "--whole"]
        # The hosts need not have the folder that we stand in.
        step += ["--cpu-bind=none", "--mpi=none", "--chdir=/", "--export=ALL", _IMMEDIATE]
        with _start("srun", *step, "sh", "-c", command) as srun:
            assert srun.stdin
            lock = threading.Lock()
            readers = [_read(srun.stdout, errand.hear, lock), _read(srun.stderr, errand.overhear, lock)]
            # In a thread, since a node that never starts never reads.
            threading.Thread(target=_ask_and_hang_up, args=(srun.stdin, errand), daemon=True).start()
            while srun.poll() is None and not errand.is_given_up():
                with suppress(subprocess.TimeoutExpired):
                    srun.wait(LOOK_EVERY)
            _end(srun)
            errand.hang_up.set()
            for reader in readers:
                reader.join()

    def address_of(self, errand: Errand) -> str:
        address = re.search(r"\bNodeAddr=(\S+)", self._node(errand.host))
        return address[1] if address else errand.host

    def close(self) -> None:
        for _, holder in self._held.values():
            _close(holder.stdin)
        for _, holder in self._held.values():
            with holder, suppress(subprocess.TimeoutExpired):
                holder.wait(_ASK_SECONDS)

    def _allocation(self, errand: Errand) -> str | None:
        """Kept until the end, so that no other job takes the host between its tests."""
        if errand.host not in self._held:
            node = self._node(errand.host)
            if (state := re.search(r"\bState=(\S+)", node)) and _OUT_OF_SERVICE.search(state[1]):
                reason = re.search(r"\bReason=([^[\n]*)", node)
                errand.fail(f"Slurm has it as {state[1]}" + (f" ({reason[1].strip()})" if reason else ""))
                return None
            whole = [f"--nodelist={errand.host}", "--nodes=1", "--exclusive", "--mem=0", "--job-name=gpuaccept"]
            holder = _start("salloc", *whole, _IMMEDIATE, *self._options, *_HOLD)
            assert holder.stdout
            if not (job := holder.stdout.readline().decode().strip()).isdigit():
                said = holder.communicate()[1].decode(errors="replace").strip().splitlines()
                errand.fail(f"Slurm did not allocate it ({said[-1] if said else 'no reason given'})")
                return None
            self._held[errand.host] = job, holder
        return self._held[errand.host][0]

    def _node(self, host: str) -> str:
        with suppress(BadInput):
            return _ask("scontrol", "show", "node", host)
        return ""


def _start(*command: str) -> "subprocess.Popen[bytes]":
    # Each request is whole in its options: a surrounding job's count of tasks, say, would spoil it.
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SLURM_") or name.startswith("SLURM_CONF")
    }
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True)


def _ask(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_ASK_SECONDS)
    except subprocess.TimeoutExpired:
        raise BadInput(f"--slurm: {command[0]} gave no answer for {_ASK_SECONDS} s") from None
    if done.returncode or (done.stderr and not done.stdout):
        raise BadInput(f"--slurm: {command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def _read(stream: IO[bytes] | None, listener: Callable[[bytes], None], lock: threading.Lock) -> threading.Thread:
    def read() -> None:
        while stream and (line := stream.readline(2**20)):
            with lock:
                listener(line)

    (reader := threading.Thread(target=read, daemon=True)).start()
    return reader


def _ask_and_hang_up(stream: IO[bytes], errand: Errand) -> None:
    with suppress(OSError, ValueError):
        stream.write(errand.request)
        stream.flush()
    errand.hang_up.wait()
    _close(stream)


def _close(stream: IO[bytes] | None) -> None:
    with suppress(OSError):
        if stream:
            stream.close()


def _end(srun: "subprocess.Popen[bytes]") -> None:
    """On SIGTERM it has the step killed."""
    srun.terminate()
    with suppress(subprocess.TimeoutExpired):
        srun.wait(_ASK_SECONDS)
    srun.kill()
