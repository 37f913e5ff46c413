"""An outside program on some cards, watched as any load is."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_gpuaccept.core.profile import Tool
from pytest_gpuaccept.runtime.jobs import Meeting, raise_if_absent
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.device import Station
from pytest_gpuaccept.system.program import Output, Runner

_LOOK_EVERY = 0.1


class ProgramJob:
    """The first card's result is the program's Output."""

    starts_programs = True

    def __init__(
        self, phase: str, command: Sequence[str], env: Mapping[str, str], deadline: float, keep: Callable[[str], None],
        folder: Path | None = None,
    ) -> None:  # fmt: skip
        self.phase, self._command, self._deadline, self._keep, self._folder = phase, command, deadline, keep, folder
        self._runner = Runner(Tool(env=dict(env)))
        self._output: Output | None = None
        self._done = threading.Event()

    def prepare(self, station: Station) -> set[int]:
        station.release_memory()
        return set()

    def perform(self, load: Load, meeting: Meeting) -> Any:
        station = load.station
        meeting.wait(station.card.name)
        raise_if_absent(load.company)
        if load is load.company[0]:
            threading.Thread(target=self._run, daemon=True).start()
        while not self._done.wait(_LOOK_EVERY):
            # A card that grows too hot must be relieved of a program as of any load.
            if station.broken or station.stopped:
                self._runner.close()
        return self._output if load is load.company[0] else None

    def _run(self) -> None:
        try:
            self._output = self._runner.run(self._command, self._deadline, self._folder)
            self._keep(self._output.transcript())
        finally:
            self._done.set()


def only_these_cards(stations: Sequence[Station]) -> dict[str, str]:
    """The environment under which a program sees just these cards, in this order."""
    cards = [station.card for station in stations]
    if all(card.vendor == "cpu" for card in cards):
        return {}
    if all(card.vendor == "nvidia" and card.uuid for card in cards):
        return {"CUDA_VISIBLE_DEVICES": ",".join(str(card.uuid) for card in cards)}
    # ROCr's own list stays as it is; HIP's indexes what that leaves, as torch's numbers index HIP's.
    names, env = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"), os.environ | stations[0].profile.site.env
    listed = next((env[name].split(",") for name in names if env.get(name)), None)
    indexes = [station.torch_device().index for station in stations]
    return dict.fromkeys(names, ",".join(listed[index] if listed else str(index) for index in indexes))
