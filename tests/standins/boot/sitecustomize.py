"""Python loads this into every process of a run under test, so that workers meet the stand-ins too."""

import os
import sys

FORKED_MODULES = ("pytest", "pytest_gpuaccept.cli")

folder = os.environ.get("GPUACCEPT_PRELOADED")
if folder and sys.orig_argv[1:2] == ["-m"] and sys.orig_argv[2] in FORKED_MODULES:
    from standins.fork_client import delegate

    delegate(folder)
else:
    from standins.patching import install

    install()
