"""Charge each kernel log event to its card, or to the host."""

import threading
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from pytest_gpuaccept.core import HOST
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.runtime.vendor import vendors
from pytest_gpuaccept.system.kernel_log import AER, FAULTS, MOST_LINES_KEPT, Event, KernelLog, LogParser
from pytest_gpuaccept.system.pci import PciBus

_NOT_PRINTED = ("component", "label")


def log_parser() -> LogParser:
    return LogParser(vendor.log_rules for vendor in vendors())


def parse_kernel_log(text: str) -> tuple[dict[str, Any], bool]:
    """For `gpuaccept parse`."""
    events = log_parser().feed(text)
    faults = sum(event.severity in FAULTS for event in events)
    lines = sum(bool(line.strip()) for line in text.splitlines())
    printed = [{key: value for key, value in event._asdict().items() if key not in _NOT_PRINTED} for event in events]
    return {"lines": lines, "faults": faults, "events": printed}, lines > 0 and not faults


class Events:
    def __init__(self, bus: PciBus, cards: Sequence[Card]) -> None:
        parser = log_parser()
        self._log, self._bus, self._cards = KernelLog(bus.sysroot, parser), bus, cards
        self._rules = {source: rules for rules in parser.rules for source in rules.sources}
        self._paths = {card.name: bus.path_to_root(card.bus_id) for card in cards if card.bus_id}
        self._lock = threading.Lock()
        self._waiting: dict[str, list[Event]] = {}
        self.closed_because, self.driver_lines = self._log.closed_because, self._log.driver_lines
        self.of_removed_cards: list[Event] = []
        self.lines: deque[str] = deque(maxlen=MOST_LINES_KEPT)
        self.history: dict[str, list[Event]] = {}
        self._assign(self._log.history, self.history)

    def take(self, subject: str, from_driver: list[Event] | None = None) -> list[Event] | None:
        """What is new since the last call; None if neither the log nor the driver reports events."""
        with self._lock:
            self._assign(self._log.new_events(), self._waiting)
            events = self._waiting.pop(subject, [])
        if self.closed_because and from_driver is None:
            return None
        logged = {event.code for event in events}
        return events + [event for event in from_driver or () if event.code not in logged]

    def close(self) -> None:
        self._log.close()

    def _assign(self, events: Iterable[Event], into: dict[str, list[Event]]) -> None:
        for event in events:
            self.lines.append(event.line)
            for subject in self._subjects(event):
                into.setdefault(subject, []).append(event)

    def _subjects(self, event: Event) -> list[str]:
        if event.source == AER:
            return [name for name, path in self._paths.items() if event.bus_id in path] or [HOST]
        if moved := [card.name for card in self._cards if event.uuid and card.uuid == event.uuid]:
            return moved
        if (card := next((card for card in self._cards if card.bus_id == event.bus_id), None)) is None:
            return [HOST] if self._rules[event.source].concerns_host(event, self._cards, self._bus) else []
        if card.uuid and event.uuid:
            # Another card has the slot now.
            self.of_removed_cards.append(event)
            return []
        return [card.name]
