"""Read one NVIDIA card. Any call here can hang, so this module is imported only inside a monitor's worker."""

import ctypes
import time
from functools import cache
from typing import Any

import pynvml

from pytest_gpuaccept.hardware.errors import FABRIC_DOWN, RESEAT, no_device_access
from pytest_gpuaccept.model.device import Card, Health, Link, Sample, memory_peak, normal_bus_id
from pytest_gpuaccept.model.faults import Fault, Problem, Unavailable, hardware_fault, missing_evidence
from pytest_gpuaccept.model.plausibility import implausible

_REASONS = {
    "idle": "GpuIdle",
    "application_clocks": "ApplicationsClocksSetting",
    "sw_power_cap": "SwPowerCap",
    "hw_slowdown": "HwSlowdown",
    "sw_thermal": "SwThermalSlowdown",
    "hw_thermal": "HwThermalSlowdown",
    "power_brake": "HwPowerBrakeSlowdown",
}
_REASON_BITS = {name: getattr(pynvml, f"nvmlClocksThrottleReason{suffix}") for name, suffix in _REASONS.items()}
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
_SWITCH = {0: "disabled", 1: "enabled"}
_COMPUTE_MODES = {0: "default", 1: "exclusive_thread", 2: "prohibited", 3: "exclusive_process"}
_RECOVERY = {0: "none", 1: "reset", 2: "reboot", 3: "drain P2P", 4: "drain and reset"}
_FABRIC_COMPLETED = 3
_CORRECTED, _UNCORRECTED = pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED


def count_cards() -> int:
    try:
        _start()
        return int(pynvml.nvmlDeviceGetCount())
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED):
            raise Unavailable(f"NVML: {error}") from None
        if error.value == pynvml.NVML_ERROR_NO_PERMISSION:
            raise _no_access() from None
        remedy = "Reboot, or install the driver again, so that its library and kernel module agree."
        raise missing_evidence("driver", f"the NVIDIA driver cannot be used (NVML: {error})", remedy) from None


def read_card(index: int) -> Card:
    card = _handle(index)
    pci, memory = _ask("nvmlDeviceGetPciInfo", card), _ask("nvmlDeviceGetMemoryInfo", card)
    capability = _ask("nvmlDeviceGetCudaComputeCapability", card)
    return Card(
        f"gpu{index}",
        index,
        "nvidia",
        bus_id=pci and normal_bus_id(_text(pci.busId) or ""),
        pci_id=pci and f"{pci.pciDeviceId & 0xFFFF:04x}:{pci.pciDeviceId >> 16:04x}",
        uuid=_text(_ask("nvmlDeviceGetUUID", card)),
        model=_text(_ask("nvmlDeviceGetName", card)),
        memory_bytes=memory and memory.total,
        serial=_text(_ask("nvmlDeviceGetSerial", card)),
        vbios=_text(_ask("nvmlDeviceGetVbiosVersion", card)),
        driver=_text(_ask("nvmlSystemGetDriverVersion")),
        # MaxPcieLinkGeneration already includes the slot's limit, and so would hide a slow slot.
        max_pcie_generation=_ask("nvmlDeviceGetGpuMaxPcieLinkGeneration", card),
        max_pcie_width=_ask("nvmlDeviceGetMaxPcieLinkWidth", card),
        default_power_limit=_scaled(_ask("nvmlDeviceGetPowerManagementDefaultLimit", card), 1e-3),
        architecture="sm{}{}".format(*capability) if capability else None,
        memory_peak=memory_peak(
            _ask("nvmlDeviceGetMemoryBusWidth", card), _ask("nvmlDeviceGetMaxClockInfo", card, pynvml.NVML_CLOCK_MEM)
        ),
        problem=_why_not_loadable(index),
    )


def read_sample(index: int) -> Sample:
    card = _handle(index)
    # PowerUsage is a one-second average from Ampere on, which would smear short loads.
    power, memory_temperature = _fields(card, "POWER_INSTANT", "MEMORY_TEMP")
    busy = _ask("nvmlDeviceGetUtilizationRates", card)
    reasons = _ask("nvmlDeviceGetCurrentClocksThrottleReasons", card)
    processes = _ask("nvmlDeviceGetComputeRunningProcesses", card)
    return Sample(
        time=time.time(),
        power=_scaled(power or _ask("nvmlDeviceGetPowerUsage", card), 1e-3),
        temp_edge=_ask("nvmlDeviceGetTemperature", card, pynvml.NVML_TEMPERATURE_GPU),
        # Cards with no memory sensor answer 0.
        temp_mem=memory_temperature or None,
        clock=_ask("nvmlDeviceGetClockInfo", card, pynvml.NVML_CLOCK_SM),
        mem_clock=_ask("nvmlDeviceGetClockInfo", card, pynvml.NVML_CLOCK_MEM),
        busy=busy and busy.gpu,
        mem_busy=busy and busy.memory,
        throttle=None if reasons is None else frozenset(name for name, bit in _REASON_BITS.items() if reasons & bit),
        pids=None if processes is None else frozenset(process.pid for process in processes),
    )


def read_health(index: int) -> Health:
    card = _handle(index)
    _xid_events(index)
    remapped = _ask("nvmlDeviceGetRemappedRows", card) or [None] * 4
    retired = [_ask("nvmlDeviceGetRetiredPages", card, cause) for cause in (0, 1)]
    numbers = {
        f"ecc.{name}{span}": _ask("nvmlDeviceGetTotalEccErrors", card, kind, counter)
        for name, kind in (("corrected", _CORRECTED), ("uncorrected", _UNCORRECTED))
        for span, counter in (("", pynvml.NVML_VOLATILE_ECC), ("_lifetime", pynvml.NVML_AGGREGATE_ECC))
    }
    numbers |= zip(("remap.corrected", "remap.uncorrected", "remap.pending", "remap.failed"), remapped, strict=True)
    numbers |= {
        "retired.pages": None if None in retired else sum(map(len, retired)),
        "retired.pending": _ask("nvmlDeviceGetRetiredPagesPendingStatus", card),
        "pcie.replays": _ask("nvmlDeviceGetPcieReplayCounter", card),
        "setting.power_limit": _scaled(_ask("nvmlDeviceGetEnforcedPowerLimit", card), 1e-3),
        "setting.application_clock": _ask("nvmlDeviceGetApplicationsClock", card, pynvml.NVML_CLOCK_SM),
    }
    defaults = {
        "setting.power_limit": _scaled(_ask("nvmlDeviceGetPowerManagementDefaultLimit", card), 1e-3),
        "setting.application_clock": _ask("nvmlDeviceGetDefaultApplicationsClock", card, pynvml.NVML_CLOCK_SM),
        "stress.temp_edge": _threshold(card, "GPU_MAX") or _threshold(card, "SLOWDOWN"),
        "stress.temp_mem": _threshold(card, "MEM_MAX"),
    }
    facts = {
        "ecc_mode": _named(_SWITCH, _current(_ask("nvmlDeviceGetEccMode", card))),
        "mig_mode": _named(_SWITCH, _current(_ask("nvmlDeviceGetMigMode", card))),
        "compute_mode": _named(_COMPUTE_MODES, _ask("nvmlDeviceGetComputeMode", card)),
        "persistence": _named(_SWITCH, _ask("nvmlDeviceGetPersistenceMode", card)),
        "recovery_action": _named(_RECOVERY, *_fields(card, "GET_GPU_RECOVERY_ACTION")),
    }
    return Health(read_sample(index), numbers, defaults, facts, {"temp_edge": _threshold(card, "SHUTDOWN")})


def read_counters(index: int) -> dict[str, float | None]:
    """Running totals, keyed by the metric that their growth is."""
    card = _handle(index)
    slowdowns = (f"CLOCKS_EVENT_REASON_{name}_SLOWDOWN" for name in ("SW_THERM", "HW_THERM", "HW_POWER_BRAKE"))
    software, hardware, brake = _fields(card, *slowdowns)
    thermal = None if software is None or hardware is None else software + hardware
    return {
        "growth.ecc_corrected": _ask("nvmlDeviceGetTotalEccErrors", card, _CORRECTED, pynvml.NVML_VOLATILE_ECC),
        "growth.ecc_uncorrected": _ask("nvmlDeviceGetTotalEccErrors", card, _UNCORRECTED, pynvml.NVML_VOLATILE_ECC),
        "growth.pcie_replays": _ask("nvmlDeviceGetPcieReplayCounter", card),
        "growth.thermal_slowdown": _scaled(thermal, 1e-9),
        "growth.power_brake": _scaled(brake, 1e-9),
    }


def read_link(index: int) -> Link:
    card = _handle(index)
    return Link("", _ask("nvmlDeviceGetCurrPcieLinkGeneration", card), _ask("nvmlDeviceGetCurrPcieLinkWidth", card))


def read_new_xids(index: int) -> list[int] | None:
    """Xids since the last call; None if the driver will not tell."""
    if (events := _xid_events(index)) is None:
        return None
    codes: list[int] = []
    # Bounded, since a dying card can raise events as fast as they are read.
    while len(codes) < 1000 and (event := _ask("nvmlEventSetWait", events, 0)):
        codes.append(event.eventData)
    return codes


@cache
def _start() -> None:
    pynvml.nvmlInit()


@cache
def _handle(index: int) -> Any:
    try:
        _start()
        return pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        raise _no_access() if error.value == pynvml.NVML_ERROR_NO_PERMISSION else _lost(error) from None


@cache
def _xid_events(index: int) -> Any:
    try:
        events = pynvml.nvmlEventSetCreate()
        pynvml.nvmlDeviceRegisterEvents(_handle(index), pynvml.nvmlEventTypeXidCriticalError, events)
    except pynvml.NVMLError:
        return None
    return events


def _why_not_loadable(index: int) -> Problem | None:
    card = _handle(index)
    fabric = pynvml.c_nvmlGpuFabricInfo_t()
    _ask("nvmlDeviceGetGpuFabricInfo", card, ctypes.pointer(fabric))
    # The state stays 0 where there is no fabric; the status means nothing until the state is completed.
    if fabric.state and (fabric.state != _FABRIC_COMPLETED or fabric.status):
        return FABRIC_DOWN
    if _current(_ask("nvmlDeviceGetMigMode", card)):
        return Problem(
            "evidence",
            "mig_mode",
            "MIG is on, so the whole card cannot be tested",
            f"Run `nvidia-smi -i {index} -mig 0`.",
        )
    return None


def _threshold(card: Any, name: str) -> float | None:
    celsius = _ask("nvmlDeviceGetTemperatureThreshold", card, getattr(pynvml, f"NVML_TEMPERATURE_THRESHOLD_{name}"))
    return None if celsius is None or implausible({"slowdown_temp_edge": celsius}, at_work=False) else float(celsius)


def _ask(function: str, *args: Any) -> Any:
    """The answer, or None where the card or the driver has none. A lost card is a finding."""
    try:
        return getattr(pynvml, function, lambda *_: None)(*args)
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED):
            raise _lost(error) from None
        return None


def _fields(card: Any, *names: str) -> list[Any]:
    ids = {name: known for name in names if (known := getattr(pynvml, f"NVML_FI_DEV_{name}", None))}
    answers = (ids and _ask("nvmlDeviceGetFieldValues", card, list(ids.values()))) or []
    values = {
        name: getattr(answer.value, _VALUE_MEMBERS[answer.valueType])
        for name, answer in zip(ids, answers, strict=False)
        if answer.nvmlReturn == pynvml.NVML_SUCCESS
    }
    return [values.get(name) for name in names]


def _lost(error: Exception) -> Fault:
    return hardware_fault(
        "lost",
        f"the driver has lost the card (NVML: {error})",
        RESEAT,
    )


def _no_access() -> Fault:
    return Fault(no_device_access(["/dev/nvidia*"]))


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else round(value * factor, 6)


def _current(current_and_pending: list[int] | None) -> int | None:
    return current_and_pending[0] if current_and_pending else None


def _named(names: dict[int, str], code: int | None) -> str | None:
    return None if code is None else names.get(code, str(code))


def _text(value: bytes | str | None) -> str | None:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
