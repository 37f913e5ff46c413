"""Put each stand-in in place as soon as the module that it stands in for is imported."""

import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path

OPENING = "pytest_gpuaccept.workloads.opening"


def patch(module, standin, server):
    importlib.import_module(f"standins.{standin}").install(module, server)


class PatchAfterImport:
    def __init__(self, patches, server):
        self.patches, self.server = patches, server

    def find_spec(self, name, _path, _target=None):
        if name not in self.patches:
            return None
        standin = self.patches.pop(name)
        spec = importlib.util.find_spec(name)
        load = spec.loader.exec_module

        def load_and_patch(module):
            load(module)
            patch(module, standin, self.server)

        spec.loader.exec_module = load_and_patch
        return spec


def install():
    if not (described := os.environ.get("GPUACCEPT_STANDIN")):
        return
    server = json.loads(Path(described).read_text())
    if server.get("twins"):
        patches = {"pynvml": "twins", OPENING: "twins"}
    elif server.get("paced"):
        patches = {OPENING: "paced_cpu"}
    elif server.get("real_gpu"):
        patches = {OPENING: "planted"}
    else:
        patches = {"pynvml": "nvml", OPENING: "torch_cards", "pytest_gpuaccept.workloads.host_memory": "host_cpus"}
        patches |= {"pytest_gpuaccept.workers.child": "waiting"} if server.get("only_waits") else {}
        real_statvfs = os.statvfs
        shm = os.statvfs_result((4096, 4096, server["shm_bytes"] // 4096, 0, 0, 0, 0, 0, 0, 255))
        os.statvfs = lambda path: shm if path == "/dev/shm" else real_statvfs(path)
    for preloaded in patches.keys() & sys.modules.keys():
        patch(sys.modules[preloaded], patches.pop(preloaded), server)
    sys.meta_path.insert(0, PatchAfterImport(patches, server))
