"""A pytest plugin by which a host's run hangs, or the host dies under it."""

import os
import signal


def pytest_runtest_setup():
    if os.environ["MISHAP"] == "hangs":
        os.kill(os.getpid(), signal.SIGSTOP)
    # A fork's own parent is the fork server.
    os.kill(int(os.environ.get("GPUACCEPT_PARENT_PID", os.getppid())), signal.SIGKILL)
