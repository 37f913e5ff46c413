"""Python loads this into every process of a run under test, so that workers meet the stand-ins too."""

import os
from importlib import import_module

if folder := os.environ.get("GPUACCEPT_PRELOADED"):
    import_module("standins.handing_over").hand_over(folder)
import_module("standins.patching").install()
