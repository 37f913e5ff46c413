"""Write observations into the record as the run goes, and keep the copy on disk current."""

import math
import time
from collections.abc import Iterable, Sized
from numbers import Real
from pathlib import Path
from typing import Any, Protocol

from pytest_gpuaccept.core import Message, Problem, Subject, msg, nearest_hint, registry
from pytest_gpuaccept.core.device import Card, Sample
from pytest_gpuaccept.core.profile import CUSTOM_PREFIX
from pytest_gpuaccept.core.record import WHOLE_RUN, Case, Measurement, Observation, Run
from pytest_gpuaccept.evaluation.cases import evaluate_case
from pytest_gpuaccept.evaluation.limits import evaluate_measurement
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.runtime.readings import Reading

# measurements.csv takes each value at once; run.json, which is rewritten whole, waits this long or for the next load.
_SAVE_SECONDS = 1.0
# A large record waits longer, so that saving it takes no more than this share of the time.
_SAVE_SHARE = 0.05


class EvidenceLog(Protocol):
    """Where a run writes whatever it has, the moment that it has it."""

    # The folder for the output of workers and tools.
    evidence: Path

    def keep_evidence(self, name: str, text: str) -> None: ...
    def keep_sample(self, phase: str, card: Card, sample: Sample) -> None: ...
    def keep_result(self, phase: str, card: Card, result: object) -> None: ...
    def keep_measurement(self, measured: Measurement) -> None: ...
    def save_record(self, run: Run) -> None: ...


class Recorder:
    def __init__(self, run: Run, log: EvidenceLog) -> None:
        self.run, self._log = run, log
        self.whole = Case(id=WHOLE_RUN, finished=True)
        # The case that is running; between cases, the whole run.
        self.case = self.whole
        self._taken: set[tuple[str, ...]] = set()
        self._saved: tuple[object, ...] = ()
        self._due = 0.0
        run.cases.append(self.whole)
        self.save()

    def measure(self, metric: str, value: object, subject: str, **fields: Any) -> None:
        """`fields` are those of a Measurement, such as `method` and `detail`."""
        measured = self.evaluated(metric, value, subject, **fields)
        if (identity := (metric, subject, measured.method, self.case.id)) in self._taken:
            raise ValueError(f"{metric} was judged twice on {subject}; give each value its own method=")
        self._taken.add(identity)
        self.run.measurements.append(measured)
        self._log.keep_measurement(measured)

    def evaluated(
        self, metric: str, value: object, subject: str, *, card: str | None = None, detail: str = "", **fields: Any
    ) -> Measurement:
        """The measurement as it would be recorded, held against its limit."""
        card = card or (str(subject) if self.run.card(subject) else None)
        catalogue = self.run.profile_of(card).catalogue
        if metric not in catalogue:
            declare = f'; declare it in the profile under [metrics."{metric}"]'
            hint = declare if metric.startswith(CUSTOM_PREFIX) else nearest_hint(metric, catalogue)
            raise ValueError(f"unknown metric '{metric}'{hint}")
        if not (value is None or isinstance(value, Real)):
            raise TypeError(f"{metric} must be a number, not {value!r}")
        number = None if value is None else float(value)
        if number is not None and not math.isfinite(number):
            number, detail = None, msg("it came out as {number}", number=str(number))
        measured = Measurement(
            metric=metric, subject=Subject(subject), value=number, unit=catalogue[metric].unit, check=self.case.id,
            detail=_as_message(detail), card=card, **fields,
        )  # fmt: skip
        return evaluate_measurement(self.run, measured)[0]

    def take(self, readings: Iterable[Reading], method: str = "") -> None:
        for reading in readings:
            self.measure(**reading._asdict(), method=method)

    def observe(self, fact: str, value: object, subject: str) -> None:
        if fact not in registry().facts:
            raise ValueError(f"unknown fact '{fact}'{nearest_hint(fact, registry().facts)}")
        text = None if value is None else str(value)
        self.run.observations.append(Observation(fact=fact, subject=Subject(subject), value=text, check=self.case.id))

    def note(self, text: str) -> None:
        if text not in self.run.notes:
            self.run.notes.append(_as_message(text))

    def add_problem(self, problem: Problem) -> None:
        if problem not in self.case.problems:
            self.case.problems.append(problem)

    def evaluate_case(self) -> Case:
        """Brings the running case's outcome up to date, for pytest to report."""
        evaluated = evaluate_case(self.run, self.case).case
        for field in ("outcome", "kind", "findings", "waived", "message"):
            setattr(self.case, field, getattr(evaluated, field))
        return self.case

    def save(self) -> None:
        """Unless nothing was recorded since, as between the rounds of one check's loads."""
        run, began = self.run, time.monotonic()
        recorded: list[Sized] = [run.cases, run.measurements, run.observations, run.notes, self.case.problems]
        if (state := (*map(len, recorded), sum(case.finished for case in run.cases))) != self._saved:
            self._log.save_record(evaluate(run))
            self._saved, self._due = state, began + max(_SAVE_SECONDS, (time.monotonic() - began) / _SAVE_SHARE)

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()


def _as_message(text: str) -> Message:
    """A site's check passes plain strings."""
    return text if isinstance(text, Message) else Message(text)
