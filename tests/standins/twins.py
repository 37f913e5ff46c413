"""One real card shown as two, so that NCCL and the copies between cards run for real. It says nothing of speed."""

import os
from types import SimpleNamespace

from standins.patching import map_cuda_devices, replace_for_callers

TWIN_UUID = "GPU-00000000-0000-0000-0000-00000000000f"


def install_in_nvml(_server):
    import pynvml

    by_index, uuid, pci, twin = (
        pynvml.nvmlDeviceGetHandleByIndex,
        pynvml.nvmlDeviceGetUUID,
        pynvml.nvmlDeviceGetPciInfo,
        [],
    )

    def handle(index):
        twin[:] = [index] if index else []
        return by_index(0)

    pynvml.nvmlDeviceGetCount, pynvml.nvmlDeviceGetHandleByIndex = lambda: 2, handle
    pynvml.nvmlDeviceGetUUID = lambda card: TWIN_UUID if twin else uuid(card)
    pynvml.nvmlDeviceGetPciInfo = lambda card: (
        SimpleNamespace(busId="0000:fe:00.0", pciDeviceId=pci(card).pciDeviceId) if twin else pci(card)
    )
    # Each would take the other's worker for a foreign process.
    pynvml.nvmlDeviceGetComputeRunningProcesses = lambda card: None


class TwinProperties:
    uuid, pci_domain_id, pci_bus_id, pci_device_id = TWIN_UUID.removeprefix("GPU-"), 0, 0xFE, 0

    def __init__(self, real):
        self._real = real

    def __getattr__(self, name):
        return getattr(self._real, name)


def install_in_torch(server):
    import torch

    from standins import planted

    the_card, properties, set_device = torch.device("cuda", 0), torch.cuda.get_device_properties, torch.cuda.set_device
    opened = []

    def open_once(index):
        """The first card that a worker names is its own."""
        if not opened and isinstance(index, int):
            opened.append(index)
            # NCCL lets two ranks share a card only if they seem to be on different hosts.
            os.environ["NCCL_HOSTID"] = f"twin{index}"
            planted.plant(server.get("plant") if index else None)
        return the_card

    map_cuda_devices(torch, open_once)
    replace_for_callers(
        torch.cuda,
        device_count=lambda: 2,
        get_device_properties=lambda index: TwinProperties(properties(0)) if index == 1 else properties(0),
        can_device_access_peer=lambda *_: True,
        set_device=lambda index: set_device(open_once(index)),
    )
