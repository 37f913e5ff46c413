"""Choose which raw readings to keep as evidence, so that a day of them stays small and hides no extreme."""

import time
from collections.abc import Mapping
from typing import Any

_SHORTEST_GAP = 1.0
_GAP_SHARE_OF_AGE = 0.02


class Deduplicator:
    def __init__(self) -> None:
        self._began = self._due = time.monotonic()
        self._extremes: dict[str, tuple[float, float]] = {}
        self._shapes: set[frozenset[str]] = set()

    def should_keep(self, values: Mapping[str, Any]) -> bool:
        """True for a new highest or lowest value, a new set of readings, and ever more rarely otherwise."""
        now, shape = time.monotonic(), frozenset(values)
        keep = now >= self._due or shape not in self._shapes
        self._shapes.add(shape)
        for name, value in values.items():
            # Running totals set a new record at every reading.
            if isinstance(value, int | float) and not name.endswith("_ticks"):
                low, high = self._extremes.get(name, (value, value))
                keep |= not low <= value <= high
                self._extremes[name] = (min(low, value), max(high, value))
        if keep:
            self._due = now + max(_SHORTEST_GAP, _GAP_SHARE_OF_AGE * (now - self._began))
        return keep
