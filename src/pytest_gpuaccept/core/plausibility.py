"""Readings that no working card gives. They show a faulty sensor, and say nothing of the card."""

from collections.abc import Mapping
from typing import Any

# Dead sensors read 0, or all ones: 255, 511, 65535.
_POSSIBLE = {
    "power": (0.5, 3000.0),
    "temp": (1.0, 150.0),
    "clock": (0.0, 5000.0),
    "busy": (0.0, 100.0),
    "threshold": (70.0, 150.0),
}
_LEAST_AT_WORK = {"power": 12.0, "clock": 1.0}
_QUANTITIES = {"power_limit": "power", "default_power_limit": "power", "mem_clock": "clock", "mem_busy": "busy"}


def implausible(readings: Mapping[str, Any], *, at_work: bool) -> dict[str, float]:
    found = {}
    for name, value in readings.items():
        quantity = "threshold" if "_temp_" in name else "temp" if "temp_" in name else _QUANTITIES.get(name, name)
        if quantity in _POSSIBLE:
            low, high = _POSSIBLE[quantity]
            if not (_LEAST_AT_WORK.get(quantity, low) if at_work else low) <= value <= high:
                found[name] = value
    return found
