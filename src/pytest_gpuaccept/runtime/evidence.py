"""Where a run writes whatever it has, the moment that it has it."""

from pathlib import Path
from typing import Protocol

from pytest_gpuaccept.core.device import Card, Sample
from pytest_gpuaccept.core.record import Measurement, Run


class EvidenceLog(Protocol):
    # The folder for the output of workers and tools.
    evidence: Path

    def keep_evidence(self, name: str, text: str) -> None: ...
    def keep_sample(self, phase: str, card: Card, sample: Sample) -> None: ...
    def keep_result(self, phase: str, card: Card, result: object) -> None: ...
    def keep_measurement(self, measured: Measurement) -> None: ...
    def save_record(self, run: Run) -> None: ...
