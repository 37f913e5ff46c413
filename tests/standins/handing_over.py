"""A new process gives its work to a fork of a server in `preloading`, and ends as that fork does."""

import marshal
import os
import signal
import socket
import sys

FOR_MODULES = {b"pytest_gpuaccept.workloads.": "torch", b"pytest_gpuaccept.hardware.": "sensors"}


def hand_over(folder):
    """Before its own code runs. Returns only if the process should go on by itself."""
    role, descriptors = role_and_descriptors()
    if not role:
        return
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(f"{folder}/{role}")
        socket.send_fds(server, [b"."], [0, 1, 2, *descriptors])
        server.sendall(marshal.dumps((dict(os.environ), os.getcwd(), sys.orig_argv, sys.path)))  # noqa: PTH109
        status = int(server.recv(16))
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def role_and_descriptors():
    if sys.orig_argv[1:3] == ["-m", "pytest"]:
        return "pytest", []
    if "pytest_gpuaccept.workers.child" not in " ".join(sys.orig_argv[1:3]):
        return None, []
    descriptors = [int(word) for word in sys.orig_argv[3:5]]
    with socket.socket(fileno=os.dup(descriptors[0])) as parent:
        first_request = parent.recv(4096, socket.MSG_PEEK)
    return next((role for module, role in FOR_MODULES.items() if module in first_request), None), descriptors
