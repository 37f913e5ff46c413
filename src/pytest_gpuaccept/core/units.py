"""Read quantities as people type them, and print them."""

import math
import re
import unicodedata
from collections.abc import Collection

PERCENT = "%"
COUNT = ""
MIB = 2**20
GIB = 2**30

_PREFIXES = {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_BINARY = {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_SCALES: dict[str, dict[str, float]] = {
    "operations per second": {p + u: s for p, s in _PREFIXES.items() for u in ("FLOPS", "OPS")},
    "bytes per second": {f"{p}B/s": s for p, s in (_PREFIXES | _BINARY).items()},
    "bits per second": {f"{p}b/s": s for p, s in _PREFIXES.items()},
    "bytes": {"B": 1.0} | {f"{p}B": s for p, s in (_PREFIXES | _BINARY).items()},
    "time": {"ns": 1e-9, "us": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0},
    "power": {"W": 1.0, "kW": 1e3},
    "temperature": {"°C": 1.0, "C": 1.0},
    "frequency": {"MHz": 1e6, "GHz": 1e9},
}
_UNITS = {name.lower(): (kind, s) for kind, names in _SCALES.items() for name, s in names.items() if "/" not in name}
_RATES = {name: (kind, s) for kind, names in _SCALES.items() for name, s in names.items() if "/" in name}
_QUANTITY = re.compile(r"([+-]?(?:\d[\d_]*(?![\d_])(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?)\s*([^\d\s,.].*)?", re.IGNORECASE)


def split_quantity(typed: object) -> tuple[float, str]:
    """The number and the unit as typed; the unit of a bare number is empty."""
    if isinstance(typed, bool) or not isinstance(typed, int | float | str):
        raise ValueError(f"{typed!r} is not a number")
    text = unicodedata.normalize("NFKC", str(typed)).strip()
    match = _QUANTITY.fullmatch(text)
    if not match and "," in text:
        raise ValueError(f"{typed!r} holds a comma, which is ambiguous; write 1979 or 19.5")
    if not match or not math.isfinite(number := float(match[1].replace("_", ""))):
        raise ValueError(f"{typed!r} is not a finite number")
    return number, match[2] or ""


def parse_quantity(typed: object, unit: str) -> float:
    """The value of `typed` in `unit`. A bare number is already in that unit."""
    number, typed_unit = split_quantity(typed)
    if typed_unit in ("", unit):
        return number
    given, wanted = _look_up(typed_unit), _look_up(unit)
    if given is None and wanted is None and typed_unit.lower() == unit.lower():
        return number
    needed = f"{unit} is needed" if unit else "a plain number is needed"
    if given is None:
        raise ValueError(f"{typed!r} has the unit '{typed_unit}', where {needed}")
    if wanted is None or given[0] != wanted[0]:
        raise ValueError(f"{typed!r} is {given[0]}, where {needed}" + (f" ({wanted[0]})" if wanted else ""))
    converted = number * given[1] / wanted[1]
    if not math.isfinite(converted):
        raise ValueError(f"{typed!r} is not a finite number")
    return converted


def _look_up(unit: str) -> tuple[str, float] | None:
    unit = unit.replace(" ", "")
    rate = re.fullmatch(r"([kmgtp])(i?)(b|bytes?|bits?)(?:/s|/sec|ps)", unit, re.IGNORECASE)
    if re.fullmatch(r"[KMGT]i?b", unit):
        raise ValueError(f"'{unit}' could be bytes or bits; write {unit[:-1]}B")
    if not rate:
        return _UNITS.get(re.sub(r"op/s$", "ops", unit.lower()))
    prefix, binary, what = rate.groups()
    # In all lower case, the b tells nothing about what the writer meant.
    if what == "b" and prefix.islower():
        raise ValueError(f"'{unit}' could be bytes or bits; write {prefix.upper()}B/s or {prefix.upper()}b/s")
    letter = "B" if what == "B" or what.lower().startswith("byte") else "b"
    return _RATES.get(f"{prefix.upper()}{binary.lower()}{letter}/s")


def format_number(value: float, digits: int = 4) -> str:
    if value % 1 == 0 or abs(value) >= 10**digits:
        return f"{value:.0f}"
    return f"{value:.{digits}g}"


def format_quantity(value: float, unit: str, digits: int = 4) -> str:
    return format_number(value, digits) + (unit if unit in (COUNT, PERCENT) else f" {unit}")


def format_span(values: Collection[float], unit: str = COUNT) -> str:
    """The lowest to the highest; one number if they print alike."""
    low, high = min(values), max(values)
    start = "" if format_number(low) == format_number(high) else f"{format_number(low)} to "
    return start + format_quantity(high, unit)
