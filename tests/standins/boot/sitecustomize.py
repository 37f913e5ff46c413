"""Python loads this into every process of a run under test, so that workers meet the stand-ins too."""

import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path

SERVER = json.loads(Path(os.environ["GPUACCEPT_STANDIN"]).read_text())


class PatchAfterImport:
    def __init__(self, patches):
        self.patches = patches

    def find_spec(self, name, _path, _target=None):
        if name not in self.patches:
            return None
        standin = self.patches.pop(name)
        spec = importlib.util.find_spec(name)
        load = spec.loader.exec_module

        def load_and_patch(module):
            load(module)
            importlib.import_module(f"standins.{standin}").install(module, SERVER)

        spec.loader.exec_module = load_and_patch
        return spec


if SERVER.get("twins"):
    patches = {"pynvml": "twins", "pytest_gpuaccept.workloads.opening": "twins"}
elif SERVER.get("paced"):
    patches = {"pytest_gpuaccept.workloads.opening": "paced_cpu"}
elif SERVER.get("real_gpu"):
    patches = {"pytest_gpuaccept.workloads.opening": "planted"}
else:
    patches = {"pynvml": "nvml", "pytest_gpuaccept.workloads.opening": "torch_cards"}
    patches["pytest_gpuaccept.workloads.host_memory"] = "host_cpus"
    real_statvfs = os.statvfs
    shm = os.statvfs_result((4096, 4096, SERVER["shm_bytes"] // 4096, 0, 0, 0, 0, 0, 0, 255))
    os.statvfs = lambda path: shm if path == "/dev/shm" else real_statvfs(path)
sys.meta_path.insert(0, PatchAfterImport(patches))
