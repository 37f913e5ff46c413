"""Write into the record as the run goes, and keep the copy on disk current."""

import math
import time
from collections.abc import Iterable, Mapping
from numbers import Real

from pytest_gpuaccept.evaluation.cases import judge_case
from pytest_gpuaccept.evaluation.limits import judge_measurement
from pytest_gpuaccept.evaluation.verdict import conclude
from pytest_gpuaccept.core.errors import Problem, nearest_hint
from pytest_gpuaccept.core.record import WHOLE_RUN, Case, Measurement, Observation, Run
from pytest_gpuaccept.reports.folder import RunFolder
from pytest_gpuaccept.runtime.readings import Reading

# measurements.csv takes each value at once; run.json, which is rewritten whole, waits this long or for the next load.
_SAVE_SECONDS = 1.0


class Recorder:
    def __init__(self, run: Run, folder: RunFolder) -> None:
        self.run, self.folder = run, folder
        self.whole = Case(id=WHOLE_RUN, finished=True)
        # The case that is running; between cases, the whole run.
        self.case = self.whole
        self._taken: set[tuple[str, ...]] = set()
        self._saved = 0.0
        run.cases.append(self.whole)
        self.save()

    def measure(
        self, metric: str, value: object, subject: str, *, card: str | None = None, method: str = "", detail: str = "",
        reference: float | None = None, others: tuple[float, float] | None = None,
        among: Mapping[str, float | str] | None = None,
    ) -> None:  # fmt: skip
        card = card or (subject if self.run.card(subject) else None)
        catalogue = self.run.profile_of(card).catalogue
        if metric not in catalogue:
            hint = f'; declare it in the profile under [metrics."{metric}"]' if metric.startswith("custom.") else ""
            raise ValueError(f"unknown metric '{metric}'{hint or nearest_hint(metric, catalogue)}")
        if not (value is None or isinstance(value, Real)):
            raise TypeError(f"{metric} must be a number, not {value!r}")
        number = None if value is None else float(value)
        if number is not None and not math.isfinite(number):
            number, detail = None, f"it came out as {number}"
        if (identity := (metric, subject, method, self.case.id)) in self._taken:
            raise ValueError(f"{metric} was judged twice on {subject}; give each value its own method=")
        self._taken.add(identity)
        measured = Measurement(
            metric=metric, subject=subject, value=number, unit=catalogue[metric].unit, check=self.case.id,
            method=method, detail=detail, card=card, reference=reference, others=others,
            among=dict(among) if among else None,
        )  # fmt: skip
        self.run.measurements.append(judge_measurement(self.run, measured)[0])
        self.folder.keep_measurement(self.run.measurements[-1])

    def take(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            self.measure(
                reading.metric,
                reading.value,
                reading.subject,
                detail=reading.detail,
                reference=reading.reference,
            )

    def observe(self, fact: str, value: object, subject: str) -> None:
        text = None if value is None else str(value)
        self.run.observations.append(Observation(fact=fact, subject=subject, value=text, check=self.case.id))

    def note(self, text: str) -> None:
        if text not in self.run.notes:
            self.run.notes.append(text)

    def add_problem(self, problem: Problem) -> None:
        if problem not in self.case.problems:
            self.case.problems.append(problem)

    def judge_case(self) -> Case:
        """Brings the running case's outcome up to date."""
        judged = judge_case(self.run, self.case).case
        for field in ("outcome", "kind", "findings", "waived", "message"):
            setattr(self.case, field, getattr(judged, field))
        return self.case

    def save(self) -> None:
        self.folder.save_record(conclude(self.run))
        self._saved = time.monotonic()

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved >= _SAVE_SECONDS:
            self.save()
