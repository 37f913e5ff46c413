"""Have `fork_server` do a new process's work. The process stays, as a proxy that exits as its fork does.

When the proxy is killed, the server kills the fork's process group.
"""

import marshal
import os
import signal
import socket
import sys

WORKER = "pytest_gpuaccept.workers.child"
# Reads an exit code, or a signal's number with a minus sign. A shell starts 20 times as fast as Python.
PROXY = (
    "/bin/sh",
    "-c",
    "read -r status || exit 1; case $status in -*) ulimit -c 0; kill $status $$;; esac; exit $status",
)


def request_fork(folder, role, descriptors, command, path, environment):
    """`descriptors` are a socket for the fork's exit status, its standard streams, and any more that it inherits."""
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(f"{folder}/{role}")
        socket.send_fds(server, [b"."], descriptors)
        server.sendall(marshal.dumps((os.getpid(), environment, os.getcwd(), command, path)))  # noqa: PTH109
        return int(server.recv(16))


def delegate(folder):
    """In place of `python -m MODULE`. Never returns."""
    ours, theirs = socket.socketpair()
    environment = os.environ | {"GPUACCEPT_PARENT_PID": str(os.getppid())}
    with theirs:
        fork = request_fork(folder, "pytest", [theirs.fileno(), 0, 1, 2], sys.orig_argv, sys.path, environment)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: os.kill(fork, number))
    status = int(ours.recv(16))
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def delegate_workers(folder):
    """Make `subprocess.Popen` start a proxy in place of each worker."""
    import subprocess
    import threading
    from contextlib import suppress

    def request_worker(descriptors, command, environment):
        try:
            with suppress(OSError, ValueError), socket.socket(fileno=os.dup(descriptors[4])) as parent:
                if first_request := parent.recv(4096, socket.MSG_PEEK):
                    role = "torch" if b".workload" in first_request else "worker"
                    request_fork(folder, role, descriptors, command, command[5:], environment)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    class Popen(subprocess.Popen):
        def __init__(self, args, *more, **options):
            if not (isinstance(args, list) and args[1:2] == ["-c"] and WORKER in args[2]):
                super().__init__(args, *more, **options)
                return
            ours, theirs = socket.socketpair()
            with ours:
                super().__init__(PROXY, **options | {"stdin": ours, "pass_fds": ()})
            inherited = (options["stdout"].fileno(), options["stderr"].fileno(), *map(int, args[3:5]))
            descriptors = [theirs.detach(), os.open(os.devnull, os.O_RDONLY), *map(os.dup, inherited)]
            # In a thread, since the first request, which decides the role, comes only after this call.
            threading.Thread(target=request_worker, args=(descriptors, args, dict(options["env"])), daemon=True).start()

    subprocess.Popen = Popen
