"""One real card shown as two, so that NCCL and the copies between cards run for real. It says nothing of speed."""

import os
from types import SimpleNamespace

TWIN_UUID = "GPU-00000000-0000-0000-0000-00000000000f"


def install(module, server):
    (_double_in_nvml if module.__name__ == "pynvml" else _double_in_torch)(module, server)


def _double_in_nvml(pynvml, _server):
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
    # Each would take the other's worker for a stranger.
    pynvml.nvmlDeviceGetComputeRunningProcesses = lambda card: None


def _double_in_torch(opening, server):
    from dataclasses import replace

    from pytest_gpuaccept.workloads import device
    from standins import planted

    survey, open_gpu = opening.survey, opening.open_gpu

    def doubled(look_for_gpus=True):
        view = survey(look_for_gpus)
        first = replace(view.devices[0], peers=frozenset({1}))
        return replace(view, devices=[first, replace(first, index=1, uuid=TWIN_UUID, peers=frozenset({0}))])

    def open_the_one_card(index, cpus):
        # NCCL lets two ranks share a card only if they seem to be on different hosts.
        os.environ["NCCL_HOSTID"] = f"twin{index}"
        planted.plant(server.get("plant") if index else None)
        return open_gpu(0, cpus)

    opening.survey, opening.open_gpu = doubled, open_the_one_card
    device.CudaDevice.peer = lambda self, index: self
