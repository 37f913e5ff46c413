"""What each label of hy-smi, rocm-smi and amd-smi means, in the product's names and units."""

import re
from collections.abc import Callable
from typing import Any

from pytest_gpuaccept.core import GIB, MIB
from pytest_gpuaccept.core.device import PCIE_GENERATIONS, normal_bus_id
from pytest_gpuaccept.vendors.amd.sysfs import normal_unique_id

Values = dict[str, Any]
Reader = Callable[[str], Any]

# No label or value comes near it, and a number of this many digits is still finite in any unit.
LONGEST_TEXT = 256
_NUMBER = r"[-+]?\d+(?:\.\d+)?"
_ABSENT = re.compile(r"n/a.*|none|unknown|unsupported|not supported|<redacted>|0|", re.IGNORECASE)


def _quantity(**scales: float) -> Reader:
    """A bare number is already in the first unit. Any other text, or unit, is no reading."""

    def read(text: str) -> float | None:
        match = re.fullmatch(rf"\(?({_NUMBER})\s*[^\w\s%]?([a-z%/]*)\)?", text.lower())
        unit = match and (match[2].replace("%", "percent").replace("/", "_") or next(iter(scales)))
        return float(match[1]) * scales[unit] if match and unit in scales else None

    return read


def _count(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() else None


def _text(text: str) -> str | None:
    return None if _ABSENT.fullmatch(text) else text


def _name(text: str) -> str | None:
    """Where the PCI database lacks the card, the tool prints its id instead."""
    return None if re.fullmatch(r"0x\w+", text) else _text(text)


def _found(pattern: str, read: Reader) -> Reader:
    return lambda text: read(match[1]) if (match := re.search(pattern, text, re.IGNORECASE)) else None


def _bytes(**scales: float) -> Reader:
    read = _quantity(**scales)
    return lambda text: None if (size := read(text)) is None else int(size)


def _active(text: str) -> bool | None:
    return {"active": True, "not active": False}.get(text.lower())


_watts, _celsius, _percent = _quantity(w=1, mw=1e-3), _quantity(c=1), _quantity(percent=1)
_megahertz = _found(rf"({_NUMBER}\s*[mg]hz)", _quantity(mhz=1, ghz=1e3))
# amd-smi's MB and GB are binary.
_mebibytes = _bytes(mb=MIB, mib=MIB, gb=GIB, gib=GIB)
_generation = _found(rf"({_NUMBER})\s*GT/s", lambda rate: PCIE_GENERATIONS.get(float(rate)))
_bus_id = _found(r"^((?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", normal_bus_id)
_CARD = "(?:gpu|dcu|hcu)"
_ERRORS = r"(?:total |ecc |mem(?:ory)? )*{}(?:able|ed)(?: ecc)?(?: errors?)?(?: count)?"

# A label is matched whole and in lower case: a table's heading, a line's label, or amd-smi's dotted path.
# fmt: off
_LABELS: tuple[tuple[str, str, Reader], ...] = (
    ("power", r"(average|current socket) graphics package power \(w\)|avgpwr|power|power\.(\w+_)?socket_power", _watts),
    ("power_limit", r"max graphics package power \(w\)|pwrcap|pwr_cap|limit\.(ppt0\.)?socket_power(_limit)?", _watts),
    ("temp_edge", r"temperature \(sensor edge\) \(c\)|temp(\((die)?edge\))?|temperature\.edge", _celsius),
    ("temp_junction", r"temperature \(sensor junction\) \(c\)|temp\(junction\)|gpu_t(emp)?|temperature\.hotspot", _celsius),
    ("temp_mem", r"temperature \(sensor mem(ory)?\) \(c\)|temp\(mem(ory)?\)|mem_t(emp)?|temperature\.mem", _celsius),
    ("clock", r"sclk( clock (level|speed))?|gfx_cl(oc)?k|clock\.gfx(_0)?\.(cur_)?clk", _megahertz),
    ("mem_clock", r"mclk( clock (level|speed))?|mem_cl(oc)?k|clock\.mem(_0)?\.(cur_)?clk", _megahertz),
    ("busy", rf"{_CARD} use \(%\)|{_CARD}%|gfx_util|gfx%|usage\.gfx_activity", _percent),
    # "HCU memory use (%)" is capacity, and so is "GPU memory use (%)" in some versions; neither is read.
    ("mem_busy", r"gpu memory read/write activity \(%\)|mem_util|mem%|usage\.umc_activity", _percent),
    ("memory_bytes", r"vram total memory \(b\)", _count),
    ("memory_bytes", r"vram total memory \(mib\)|vram_total|vram\.size|mem_usage\.total_vram", _mebibytes),
    ("memory_used_bytes", r"vram total used memory \(b\)", _count),
    ("memory_used_bytes", r"vram total used memory \(mib\)|vram_used|mem_usage\.used_vram", _mebibytes),
    ("memory_used_percent", rf"vram%|{_CARD} memory allocated \(vram%\)|[dh]cu memory use \(%\)", _percent),
    ("bus_id", r"pci bus|(bus\.)?bdf", _bus_id),
    ("uuid", r"unique id", normal_unique_id),
    ("serial", r"serial number|board\.product_serial", _text),
    ("model", r"card series|device name|asic\.market_name", _name),
    ("vendor", r"card vendor|asic\.vendor_name", _name),
    ("device_id", rf"({_CARD}|device) id|asic\.device_id", _found(r"^0x([0-9a-f]{4})$", str.lower)),
    ("architecture", r"gfx version|asic\.target_graphics_version", _found(r"^(gfx\w+)$", str.lower)),
    ("vbios", r"vbios version|(vbios|ifwi)\.part_number", _text),
    ("driver", r"driver\.version", _text),
    ("performance_level", r"performance level|perf", _found(r"^([a-z_]+)$", lambda level: _text(level.lower()))),
    ("partition", r"compute partition|partition\.(compute|accelerator)_partition", _found(r"^(\wPX)$", str.upper)),
    ("numa_node", r"(\(topology\) )?numa node|numa\.node", _count),
    ("pcie_generation", r"pcie clock (level|speed)|pcie\.speed", _generation),
    ("pcie_width", r"pcie clock (level|speed)", _found(r"\bx(\d+)", int)),
    ("pcie_width", r"pcie\.width", _count),
    ("max_pcie_generation", r"bus\.max_pcie_speed", _generation),
    ("max_pcie_width", r"bus\.max_pcie_width", _count),
    ("pcie_replays", r"pcie replay count|pcie\.replay_count", _count),
    ("ecc_corrected", r"ecc\.(total_)?correctable(_count)?|" + _ERRORS.format("correct"), _count),
    ("ecc_uncorrected", r"ecc\.(total_)?uncorrectable(_count)?|" + _ERRORS.format("uncorrect"), _count),
    ("ecc_deferred", r"ecc\.(total_)?deferred_count", _count),
    ("xgmi_lane_rate", r"xgmi bit rate", _quantity(gb_s=1 / 8)),
    ("xgmi_link_rate", r"xgmi max bandwidth", _quantity(gb_s=1 / 8)),
    ("xgmi_links", r"xgmi links", _count),
    ("xgmi_links_up", r"xgmi links up", _count),
    ("xgmi_links_down", r"xgmi links down", _count),
    ("throttle_status", r"power\.throttle_status", _text),
    ("throttle_ticks", r"(throttle|violation)\.accumulation_counter", _count),
    *(
        row
        for name, theirs in (("power_cap", "ppt"), ("prochot", "prochot"), ("socket_thermal", "socket_thermal"),
                             ("vr_thermal", "vr_thermal"), ("hbm_thermal", "hbm_thermal"))
        for row in ((f"{name}_ticks", rf"(throttle|violation)\.{theirs}_accumulated", _count),
                    (f"{name}_active", rf"(throttle|violation)\.{theirs}_violation_status", _active))
    ),
    *(
        (f"{threshold}_temp_{sensor}", rf"limit\.{threshold}_{theirs}_temperature", _celsius)
        for threshold in ("slowdown", "shutdown")
        for sensor, theirs in (("edge", "edge"), ("junction", "hotspot"), ("mem", "vram"))
    ),
)
# fmt: on
_COMPILED = [(name, re.compile(pattern), read) for name, pattern, read in _LABELS]


def values_of(label: str, text: str) -> Values:
    """Nothing for a label that is not known, or a value that is absent."""
    if max(len(label.strip()), len(text.strip())) >= LONGEST_TEXT:
        return {}
    label, text = " ".join(label.lower().strip(": ").split()), text.strip()
    read = {name: reader(text) for name, pattern, reader in _COMPILED if pattern.fullmatch(label)}
    return {name: value for name, value in read.items() if value is not None}
