"""Read one NVIDIA card's NVLinks, its place in the fabric, and its C2C links to a Grace processor."""

import ctypes
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import pynvml

from pytest_gpuaccept.core import SWITCH, CardLink, Counter, Interconnect
from pytest_gpuaccept.core.device import normal_bus_id
from pytest_gpuaccept.vendors.nvidia.nvml_calls import ask, fields, handle, text

FABRIC_UP = "completed"
_FABRIC_STATES = {1: "not started", 2: "in progress", 3: FABRIC_UP}
_DEGRADED = {1: 1, 2: 0}
# Active, and asleep to save power.
_WORKING_STATES = (1, 2)
_ALL_LINKS = 2**32 - 1
_FIRST_BLACKWELL = 10
# CRC errors, which sound links have; other corrected errors; recoveries. The fields of totals read zero on Hopper
# whatever happens, so each link is asked.
_TO_HOPPER = (("ERROR_DL_CRC",), ("ERROR_DL_REPLAY",), ("ERROR_DL_RECOVERY",))
_FROM_BLACKWELL = (
    (),
    ("COUNT_RCV_ERRORS", "COUNT_SYMBOL_ERRORS", "COUNT_MALFORMED_PACKET_ERRORS", "COUNT_LOCAL_LINK_INTEGRITY_ERRORS"),
    ("COUNT_LINK_RECOVERY_EVENTS",),
)
_OLD_COUNTERS = (
    (pynvml.NVML_NVLINK_ERROR_DL_CRC_FLIT, pynvml.NVML_NVLINK_ERROR_DL_CRC_DATA),
    (pynvml.NVML_NVLINK_ERROR_DL_REPLAY,),
    (pynvml.NVML_NVLINK_ERROR_DL_RECOVERY,),
)


def read_interconnect(index: int) -> Interconnect:
    card, states = handle(index), _states(index, _numbers(index))
    (common,) = fields(card, "NVLINK_SPEED_MBPS_COMMON")
    speeds = fields(card, *[("NVLINK_GET_SPEED", number) for number in states])
    links = [
        CardLink(number, True, (speed or common or 0) / 1e3 or None, _far_end(card, number))
        if active
        else CardLink(number, False)
        for (number, active), speed in zip(states.items(), speeds, strict=True)
    ]
    *corrected, recoveries = _errors(index)
    counts = {"nvlink.errors": _sum(corrected), "nvlink.recoveries": recoveries, "nvlink.degraded": _degraded(card)}
    return Interconnect("nvlink", links, counts, fabric_state(card))


def link_counters(index: int) -> dict[str, float | None]:
    if not (numbers := _numbers(index)):
        return {}
    crc, replays, recoveries = _errors(index)
    down = sum(not active for active in _states(index, numbers).values())
    counts = {"errors": _sum([crc, replays]), "replays": replays, "recoveries": recoveries, "lost": down}
    return {f"growth.nvlink_{name}": count for name, count in counts.items()}


def has_c2c(card: Any) -> bool:
    mode = ask("nvmlDeviceGetC2cModeInfoV", card)
    return bool(mode and mode.isC2cEnabled)


def read_c2c(card: Any) -> dict[str, float | None]:
    if not has_c2c(card):
        return {}
    links = range(fields(card, "C2C_LINK_COUNT")[0] or 0)
    states, rates = (fields(card, *[(f"C2C_LINK_GET_{name}", link) for link in links]) for name in ("STATUS", "MAX_BW"))
    megabytes = _sum(rate for rate, active in zip(rates, states, strict=True) if active)
    known = bool(states) and (None not in states or 0 in states)
    return {"c2c.links_down": states.count(0) if known else None, "c2c.rate": megabytes and megabytes / 1e3}


def bytes_sent(index: int) -> dict[str, Counter]:
    pcie, kibibytes = fields(handle(index), "PCIE_COUNT_TX_BYTES", ("NVLINK_THROUGHPUT_DATA_TX", _ALL_LINKS))
    counters = {} if pcie is None else {"pcie": Counter(pcie, wraps_at=2**32)}
    return counters if kibibytes is None else counters | {"nvlink": Counter(kibibytes * 1024)}


def fabric_state(card: Any) -> str | None:
    """None where there is no fabric."""
    fabric = pynvml.c_nvmlGpuFabricInfo_t()
    ask("nvmlDeviceGetGpuFabricInfo", card, ctypes.pointer(fabric))
    state = _FABRIC_STATES.get(fabric.state, str(fabric.state)) if fabric.state else None
    # The status means nothing until the state is completed.
    return f"failed with status {fabric.status}" if state == FABRIC_UP and fabric.status else state


@cache
def _numbers(index: int) -> Sequence[int]:
    (count,) = fields(handle(index), "NVLINK_LINK_COUNT")
    reported = _states(index, range(pynvml.NVML_NVLINK_MAX_LINKS))
    return sorted({*range(count or 0), *(number for number, active in reported.items() if active is not None)})


def _states(index: int, numbers: Sequence[int]) -> dict[int, Any]:
    """Whether each link works; None for one of which the driver knows nothing."""
    card, states = handle(index), {}
    reported = fields(card, *[("NVLINK_GET_STATE", number) for number in numbers])
    for number, state in zip(numbers, reported, strict=True):
        state = ask("nvmlDeviceGetNvLinkState", card, number) if state is None else state
        states[number] = None if state is None else state in _WORKING_STATES
    return states


def _far_end(card: Any, number: int) -> str | None:
    if ask("nvmlDeviceGetNvLinkRemoteDeviceType", card, number) == pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
        return SWITCH
    pci = ask("nvmlDeviceGetNvLinkRemotePciInfo", card, number)
    return normal_bus_id(text(pci.busId) or "") if pci else None


def _errors(index: int) -> list[float | None]:
    card, numbers = handle(index), _numbers(index)
    major = (ask("nvmlDeviceGetCudaComputeCapability", card) or [0])[0]
    totals = []
    for names, old in zip(_FROM_BLACKWELL if major >= _FIRST_BLACKWELL else _TO_HOPPER, _OLD_COUNTERS, strict=True):
        total = _sum(fields(card, *[(f"NVLINK_{name}", number) for name in names for number in numbers]))
        if total is None and names:
            total = _sum(ask("nvmlDeviceGetNvLinkErrorCounter", card, n, kind) for n in numbers for kind in old)
        totals.append(total)
    return totals


def _sum(counts: Iterable[float | None]) -> float | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _degraded(card: Any) -> int | None:
    if not hasattr(pynvml, "c_nvmlGpuFabricInfoV_t"):
        return None
    fabric = pynvml.c_nvmlGpuFabricInfoV_t()
    ask("nvmlDeviceGetGpuFabricInfoV", card, ctypes.pointer(fabric))
    return _DEGRADED.get(fabric.healthMask & 3)
