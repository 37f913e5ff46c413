"""Charge each kernel log event to its card, or to the host."""

import threading
from collections import deque
from collections.abc import Iterable, Sequence

from pytest_gpuaccept.system.kmsg import MOST_LINES_KEPT, KernelLog
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.names import HOST
from pytest_gpuaccept.system.kernel_log import Event, classify_xid


class Events:
    def __init__(self, log: KernelLog, bus: PciBus, cards: Sequence[Card]) -> None:
        self._log, self._bus, self._cards = log, bus, cards
        self._paths = {card.name: bus.path_to_root(card.bus_id) for card in cards if card.bus_id}
        self._lock = threading.Lock()
        self._waiting: dict[str, list[Event]] = {}
        self.closed_because = log.closed_because
        self.of_removed_cards: list[Event] = []
        self.lines: deque[str] = deque(maxlen=MOST_LINES_KEPT)
        self.amdgpu_lines = log.amdgpu_lines
        self.history: dict[str, list[Event]] = {}
        self._file(log.history, self.history)

    def take(self, subject: str, xids_from_nvml: list[int] | None = None) -> list[Event] | None:
        """What is new since the last call; None if neither the log nor NVML can tell."""
        with self._lock:
            self._file(self._log.new_events(), self._waiting)
            events = self._waiting.pop(subject, [])
        if self.closed_because and xids_from_nvml is None:
            return None
        logged = {event.code for event in events}
        for code in xids_from_nvml or ():
            if code not in logged:
                severity, meaning = classify_xid(code)
                events.append(Event("Xid", severity, "", code, meaning))
        return events

    def close(self) -> None:
        self._log.close()

    def _file(self, events: Iterable[Event], into: dict[str, list[Event]]) -> None:
        for event in events:
            self.lines.append(event.line)
            for subject in self._subjects(event):
                into.setdefault(subject, []).append(event)

    def _subjects(self, event: Event) -> list[str]:
        if event.source == "AER":
            return [name for name, path in self._paths.items() if event.bus_id in path] or [HOST]
        if event.source in ("amdgpu", "hycu"):
            ours = [card for card in self._cards if card.vendor in ("amd", "hygon")]
            # Otherwise it is the processor's own graphics that speaks.
            unclaimed = (
                [HOST]
                if ours and (not event.bus_id or event.source == "hycu" or not self._bus.folder(event.bus_id).exists())
                else []
            )
            return [card.name for card in ours if card.bus_id == event.bus_id] or unclaimed
        if moved := [card.name for card in self._cards if event.uuid and card.uuid == event.uuid]:
            return moved
        card = next((card for card in self._cards if card.bus_id == event.bus_id), None)
        if card and card.uuid and event.uuid:
            # Another card has the slot now.
            self.of_removed_cards.append(event)
            return []
        return [card.name if card else HOST]
