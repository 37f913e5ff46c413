"""Import torch once for all the tests, where each of their hundreds of workers would take seconds over it.

A worker that is asked for torch hands its descriptors to this server, and stands in for the fork that takes them
over: it ends as the fork does. Run as `python preloading.py SOCKET`; the end of standard input ends the server.
"""

import json
import os
import select
import signal
import socket
import sys


def hand_over(address):
    """In a new process, before its own code runs. Returns only if that process should go on by itself."""
    if "pytest_gpuaccept.workers.child" not in " ".join(sys.orig_argv[1:3]):
        return
    descriptors = [int(word) for word in sys.orig_argv[3:5]]
    with socket.socket(fileno=os.dup(descriptors[0])) as parent:
        if b"pytest_gpuaccept.workloads." not in parent.recv(4096, socket.MSG_PEEK):
            return
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"."], [*descriptors, 1])
        server.sendall(json.dumps([dict(os.environ), os.getcwd(), sys.orig_argv[5:]]).encode() + b"\n")  # noqa: PTH109
        status = int(server.recv(16))
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def become_the_worker(connection):
    _, (parent, lifeline, log), _, _ = socket.recv_fds(connection, 1, 3)
    environment, folder, sys.path[:] = json.loads(connection.makefile().readline())
    if worker := os.fork():
        connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
        return
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for output in (1, 2):
        os.dup2(log, output)
    from pytest_gpuaccept.workers.child import main
    from standins.patching import install

    install()
    main(parent, lifeline)


def serve(address):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(64)
        print("listening", flush=True)
        # Only for the first worker, so that tests with none pay nothing.
        loaded = False
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            loaded = loaded or load_torch()
            with listener.accept()[0] as connection:
                if not os.fork():
                    try:
                        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                        become_the_worker(connection)
                    finally:
                        os._exit(0)


def load_torch():
    import gc

    import pydantic.main  # noqa: F401
    import torch._dynamo  # noqa: F401

    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    return True


if __name__ == "__main__":
    serve(sys.argv[1])
