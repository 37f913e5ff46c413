"""Import once for all the tests, where their thousands of processes would spend most of their time on it.

Run as `python -m standins.preloading FOLDER`. Each role has a server, with a socket there, that forks for each process
that `handing_over` brings it. The end of standard input ends the servers.
"""

import gc
import marshal
import os
import select
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module

from standins import patching


def load_pytest():
    """By a real collection, so that pytest imports its plugins in its own way."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        import_module("pytest").main(["--hw-profile=cpu", "--collect-only", "-p", "no:terminal"])
        os.chdir("/")


def load_sensors():
    for module in ("workers.child", "hardware.nvml", "hardware.amdgpu_files"):
        import_module(f"pytest_gpuaccept.{module}")


def load_torch():
    for module in ("workers.child", "model.results", "model.settings"):
        import_module(f"pytest_gpuaccept.{module}")
    # Without torch, each worker meets that error itself.
    with suppress(ImportError):
        import_module("torch._dynamo")


ROLES = {"pytest": load_pytest, "sensors": load_sensors, "torch": load_torch}


def take_over(connection, role):
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 5)
    environment, folder, command, path = marshal.load(connection.makefile("rb"))
    if fork := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        threading.Thread(target=kill_on_hang_up, args=(connection, fork), daemon=True).start()
        with suppress(BrokenPipeError):
            connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))
        os._exit(0)
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    for standard, given in enumerate(descriptors[:3]):
        os.dup2(given, standard)
    sys.path[:] = [folder, *path] if role == "pytest" else command[5:]
    patching.install()
    if role == "pytest":
        sys.argv[1:] = command[3:]
        return import_module("pytest").main()
    return import_module("pytest_gpuaccept.workers.child").main(*descriptors[3:])


def kill_on_hang_up(connection, fork):
    connection.recv(1)
    with suppress(ProcessLookupError):
        os.killpg(fork, signal.SIGKILL)


def serve(listener, role):
    # Only once it is asked, so that tests with no such process pay nothing.
    loaded = False
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        if not loaded:
            ROLES[role]()
            gc.freeze()
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            loaded = True
        with listener.accept()[0] as connection:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                sys.exit(take_over(connection, role))


if __name__ == "__main__":
    for role in ROLES:
        with socket.create_server(f"{sys.argv[1]}/{role}", family=socket.AF_UNIX, backlog=64) as listener:
            if not os.fork():
                serve(listener, role)
                os._exit(0)
    print("listening", flush=True)
    for _ in ROLES:
        os.wait()
