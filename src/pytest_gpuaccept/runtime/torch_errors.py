"""Say what an error from torch or the driver means for the card."""

import os
import re

from pytest_gpuaccept.system.host import closed_device_files
from pytest_gpuaccept.core.device import TorchView
from pytest_gpuaccept.model.facts import START_FABRIC_MANAGER
from pytest_gpuaccept.core.errors import Problem
from pytest_gpuaccept.core.names import Kind

FABRIC_DOWN = Problem(
    "evidence",
    "fabric_manager",
    "the NVLink fabric is not up, so CUDA cannot start",
    START_FABRIC_MANAGER,
)
HIDING_FROM_TORCH = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
RESEAT = "Power the host off and reseat the card; replace it if that recurs."
NOT_IN_DRIVER = Problem(
    "evidence",
    "not_in_driver",
    "the card is on the PCI bus, but the driver does not list it",
    "Look in the kernel log for why the driver gave it up; in a container, pass the card in.",
)
_TORCH_REMEDY = "Install a torch build for this card whose CUDA or ROCm version the driver supports, or a newer driver."
_FABRIC_ERROR = re.compile(r"Error 802|system not yet initialized", re.IGNORECASE)
_SEE_LOG = "Look for Xids in the kernel log, and at the worker's log under evidence/."

_MEANINGS: tuple[tuple[str, Kind, str, str], ...] = (
    (r"uncorrectable ECC", "hardware", "memory", "Replace the card."),
    (r"uncorrectable NVLink|hardware stack error", "hardware", "crash", _SEE_LOG),
    (
        r"out of memory|^MemoryError|ALLOC_FAILED|can't allocate memory",
        "evidence",
        "out_of_memory",
        "Free the memory, or make the load smaller under [workload].",
    ),
    (
        r"driver .* too old|driver version is insufficient|unsupported display driver|forward compatibility"
        r"|no kernel image|invalid device function|not compiled with CUDA|No module named 'torch'",
        "evidence",
        "torch_mismatch",
        _TORCH_REMEDY,
    ),
    (
        r"busy or unavailable",
        "evidence",
        "other_process",
        "Stop the process that holds the card, and look at its compute mode.",
    ),
    (r"(CUDA|HIP) error|(CU|HIP)BLAS_STATUS_(EXECUTION_FAILED|INTERNAL_ERROR)", "evidence", "crash", _SEE_LOG),
)


def no_device_access(files: list[str]) -> Problem:
    remedy = "Join the group that owns them (often video or render), or pass the devices into the container."
    return Problem("evidence", "device_access", f"this user may not open {', '.join(files)}", remedy)


def known_problem(error: str) -> Problem | None:
    if _FABRIC_ERROR.search(error):
        return FABRIC_DOWN
    for pattern, kind, cause, remedy in _MEANINGS:
        if re.search(pattern, error, re.IGNORECASE):
            return Problem(kind, cause, error.strip().splitlines()[0][:300], remedy)
    return None


def problem_of_the_card(error: str) -> Problem | None:
    """One that stands whatever software met it."""
    known = known_problem(error)
    return known if known and (known.kind == "hardware" or known.cause == "out_of_memory") else None


def why_torch_sees_no_card(view: TorchView) -> Problem:
    version, runtime, error = view.version, view.runtime, view.error
    addresses = [device.bus_id for device in view.devices]
    if None in addresses or len(set(addresses)) < len(addresses):
        message = (
            f"torch {version}'s devices cannot be joined safely to the cards: no bus id or unique id tells them apart"
        )
        return Problem("evidence", "cannot_join", message, "Install a newer torch.")
    if runtime is None:
        return Problem("evidence", "torch_mismatch", f"torch {version} was built without GPU support", _TORCH_REMEDY)
    if closed := closed_device_files():
        return no_device_access(closed)
    message = f"torch {version} (runtime {runtime}) does not see the card" + (f": {error}" if error else "")
    hiding = [f"{name}={os.environ[name]!r}" for name in HIDING_FROM_TORCH if name in os.environ]
    remedy = f"Look at {' and '.join(hiding)}." if hiding else _TORCH_REMEDY
    return known_problem(error) or Problem("evidence", "torch_mismatch", message, remedy)
