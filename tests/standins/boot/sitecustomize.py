"""Python loads this into every process of a run under test, so that workers meet the stand-ins too."""

import os

from standins import patching, preloading

if address := os.environ.get("GPUACCEPT_PRELOADED"):
    preloading.hand_over(address)
patching.install()
