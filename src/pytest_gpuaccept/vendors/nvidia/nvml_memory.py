"""Read one NVIDIA card's memory errors and repairs, and whether the infoROM that keeps them is sound."""

import ctypes
from typing import Any

import pynvml

from pytest_gpuaccept.vendors.nvidia.nvml_calls import ask, met_corrupt_inforom, not_in_the_binding

CORRECTED, UNCORRECTED = pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED


def read_memory_state(card: Any) -> dict[str, float | None]:
    """By metric."""
    numbers = {
        f"ecc.{name}{span}": ask("nvmlDeviceGetTotalEccErrors", card, kind, counter)
        for name, kind in (("corrected", CORRECTED), ("uncorrected", UNCORRECTED))
        for span, counter in (("", pynvml.NVML_VOLATILE_ECC), ("_lifetime", pynvml.NVML_AGGREGATE_ECC))
    }
    remapped = ask("nvmlDeviceGetRemappedRows", card) or [None] * 4
    numbers |= zip(("remap.corrected", "remap.uncorrected", "remap.pending", "remap.failed"), remapped, strict=True)
    retired = [ask("nvmlDeviceGetRetiredPages", card, cause) for cause in (0, 1)]
    repairs, valid = ask("nvmlDeviceGetRepairStatus", card), ask("nvmlDeviceValidateInforom", card, if_answered=True)
    return numbers | {
        "retired.pages": None if None in retired else sum(map(len, retired)),
        "retired.pending": ask("nvmlDeviceGetRetiredPagesPendingStatus", card),
        "repair.pending": repairs and int(any(repairs)),
        "ecc.sram_threshold": _sram_threshold_exceeded(card),
        "ecc.unrepairable": ask("nvmlDeviceGetUnrepairableMemoryFlag_v1", card),
        # Last, since any of the calls above may have met it.
        "inforom.corrupt": 1 if met_corrupt_inforom else 0 if valid else None,
    }


def _sram_threshold_exceeded(card: Any) -> int | None:
    if not hasattr(pynvml, "c_nvmlEccSramErrorStatus_v1_t"):
        not_in_the_binding.add("nvmlDeviceGetSramEccErrorStatus")
        return None
    status = pynvml.c_nvmlEccSramErrorStatus_v1_t()
    answered = ask("nvmlDeviceGetSramEccErrorStatus", card, ctypes.byref(status), if_answered=True)
    return int(status.bThresholdExceeded) if answered else None
