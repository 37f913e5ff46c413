"""See what torch sees, open one device, and run functions on it."""

import ctypes
import gc
import os
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from pytest_gpuaccept.core.device import TorchDevice, TorchView, normal_bus_id
from pytest_gpuaccept.workers.call import Target, uncollected
from pytest_gpuaccept.workers.child import trying
from pytest_gpuaccept.workloads import device, kernels, properties
from pytest_gpuaccept.workloads.comparing import launch_a_first_kernel
from pytest_gpuaccept.workloads.compiler import Unbuildable

# Else each full collection would go through all of torch's objects again.
gc.freeze()


def survey(look_for_gpus: bool = True) -> TorchView:
    """Opens no context, so the cards stay idle."""
    runtime = torch.version.hip or torch.version.cuda
    if not (runtime and look_for_gpus):
        return TorchView(str(torch.__version__), runtime, [])
    devices, error = [], ""
    # torch reports a driver that it cannot use as a warning.
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            torch.cuda.init()
            devices = [_describe(index) for index in range(torch.cuda.device_count())]
        except (RuntimeError, AssertionError) as raised:
            error = str(raised)
    error = error or " ".join(str(warning.message) for warning in warned)
    return TorchView(str(torch.__version__), runtime, devices, "" if devices else error)


def import_ahead(modules: tuple[str, ...]) -> None:
    """Parts of torch that it imports only when they are first used. Another version may lack one."""
    with uncollected():
        for name in modules:
            with suppress(ImportError):
                import_module(name)
        gc.freeze()


def open_cpu(memory_bytes: int) -> None:
    device.use(device.WorkerDevice(memory_bytes))


def open_gpu(index: int, local_cpus: set[int]) -> bool:
    """Whether the worker now runs, and so allocates, on the card's NUMA node."""
    allowed = local_cpus & os.sched_getaffinity(0)
    if allowed:
        os.sched_setaffinity(0, allowed)
    device.use(device.CudaDevice(index))
    return bool(allowed)


def try_own_kernels(failed_before: str) -> None:
    """A vendor's compiler may crash the process. The next worker is then told, and uses plain torch."""
    if failed_before:
        kernels.give_up(failed_before)
    with trying(kernels.compiler_name()), suppress(Unbuildable):
        launch_a_first_kernel()


def release_memory() -> None:
    device.current().release_memory()


def run_site_function(target: Target, args: tuple[Any, ...]) -> Any:
    """New tensors land on this worker's device, unless the function says otherwise."""
    # Imported first, so that the tensors of the module itself stay on the CPU.
    function = target.resolve()
    with device.current().where:
        result = function(*args)
    device.current().synchronize()
    return result


def _describe(index: int) -> TorchDevice:
    found: Any = torch.cuda.get_device_properties(index)
    uuid = str(found.uuid) if hasattr(found, "uuid") else None
    if hasattr(found, "pci_bus_id"):
        bus_id: str | None = f"{found.pci_domain_id:04x}:{found.pci_bus_id:02x}:{found.pci_device_id:02x}.0"
    else:
        bus_id = _bus_id_from_runtime(index)
    others = (other for other in range(torch.cuda.device_count()) if other != index)
    peers = frozenset(other for other in others if torch.cuda.can_device_access_peer(index, other))
    architecture = device.architecture_of(found)
    driver = None if torch.version.hip else loaded_library("libcuda.so")
    listed = (("architecture", architecture), *properties.listed(found, index, driver))
    return TorchDevice(index, found.name, found.total_memory, uuid, bus_id, architecture, str(found), peers, listed)


def loaded_library(*names: str) -> ctypes.CDLL | None:
    """The very copy of a library that torch loaded, wherever its wheel keeps it."""
    paths = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    return next((ctypes.CDLL(path) for path in paths if Path(path).name.startswith(names)), None)


def _bus_id_from_runtime(index: int) -> str | None:
    """Older torch reports neither UUID nor address, but the runtime beneath it numbers the cards alike."""
    if torch.version.hip:
        library, function = loaded_library("libamdhip64", "libgalaxyhip"), "hipDeviceGetPCIBusId"
    else:
        library, function = loaded_library("libcuda.so"), "cuDeviceGetPCIBusId"
    text = ctypes.create_string_buffer(32)
    if library is None or not hasattr(library, function) or getattr(library, function)(text, len(text), index):
        return None
    return normal_bus_id(text.value.decode())
