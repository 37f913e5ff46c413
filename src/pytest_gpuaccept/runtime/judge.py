"""The `judge` fixture."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from pytest_gpuaccept.core import ALL_GPUS, Message, join, msg, registry
from pytest_gpuaccept.core.peaks import Derived
from pytest_gpuaccept.core.record import Windows
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.loads import WorkloadResult
from pytest_gpuaccept.runtime.readings import Reading
from pytest_gpuaccept.runtime.recorder import Recorder


def rate(load: Load[Any]) -> float | None:
    return cast(float | None, load.result.rate)


class Judge:
    """Records values. The test then fails once, when it ends, with all that fell short."""

    def __init__(self, recorder: Recorder, terms: Sequence[str] = ()) -> None:
        """`terms` are the options that chose this run's profile and level."""
        self._recorder, self._terms = recorder, terms

    def __call__(
        self, metric: str, value: float | None, *, on: object, method: str = "", detail: str = "",
        measured_once: bool = False, windows: Windows | None = None,
    ) -> None:  # fmt: skip
        """`on` is a `gpu`, a `gpu_pair`, `gpus`, or a name such as "host".

        `measured_once` marks a value that would have been measured again, had it missed its limit.
        """
        fields = {"method": str(method), "detail": detail, "measured_once": measured_once, "windows": windows}
        self._recorder.measure(metric, value, _subject(on), **fields)

    def figure(
        self,
        metric: str,
        load: Load[WorkloadResult],
        figure: Callable[[Load[WorkloadResult]], float | None] = rate,
        *,
        measured_once: bool = False,
        windows: Windows | None = None,
        derived: Derived | None = None,
    ) -> None:
        """A figure of one card's load, recorded beside that of like cards under the same load."""
        peers = [theirs for peer in load.peers if (theirs := figure(peer)) is not None]
        fields = {"method": load.result.method, "detail": load.result.detail, "measured_once": measured_once}
        others = (min(peers), max(peers)) if peers else None
        value, shipped = figure(load), registry().metrics.get(metric)
        fell_silent = value is None and shipped is not None and load.fell_silent(shipped.sensor)
        self._recorder.measure(
            metric, value, load.device.name, others=others, windows=windows, derived=derived, fell_silent=fell_silent,
            **fields,
        )  # fmt: skip

    def wrong_results(self, metric: str, load: Load[WorkloadResult], *, repeat: Sequence[str] | None = None) -> None:
        """`repeat` is for work that another run does alike: the further options that it needs, if any."""
        result = load.result
        detail = result.wrong_detail if repeat is None else self.with_repeat(result.wrong_detail, *repeat)
        self(metric, result.wrong, on=load.device.name, method=result.method, detail=detail)

    def with_repeat(self, failure: Message, *options: str) -> Message:
        """Adds the command that runs this case again, unless there is no failure."""
        command = shlex.join(["pytest", *dict.fromkeys([*self._terms, *options]), self._recorder.case.id])
        return failure and msg("{failure}; to repeat it: `{command}`", failure=failure, command=command)

    def spread(self, metric: str, among: Mapping[str, float | str], *, model: str) -> None:
        """How far the cards of a model differ, attributed to the one that stands out."""
        spread = registry().metrics[metric].spread
        assert spread, f"{metric} declares no spread"
        value, card, detail = spread(among)
        self._recorder.measure(metric, value, ALL_GPUS, card=card, method=model, detail=detail, among=dict(among))

    def agreement(self, metric: str, digests: Mapping[str, str], *, model: str) -> None:
        """The count of cards whose result differs from that of most."""
        usual, count = Counter(digests.values()).most_common(1)[0]
        odd = [name for name, digest in digests.items() if digest != usual]
        if 2 * count > len(digests):
            card, detail = (odd or list(digests))[0], join(odd)
        else:
            card, detail = None, msg("{cards} disagree, and no majority shows which is right", cards=list(digests))
        self._recorder.measure(metric, len(odd), ALL_GPUS, card=card, method=model, detail=detail)

    def would_fail(self, reading: Reading, method: str = "") -> bool:
        """Records nothing. Only for deciding to gather more evidence, since what is recorded must suit any profile."""
        return self._recorder.evaluated(**reading._asdict(), method=method).outcome in ("failed", "warned")

    def any_would_fail(self, values: Mapping[str, float | None], *, on: object, method: str = "") -> bool:
        return any(self.would_fail(Reading(metric, _subject(on), one), method) for metric, one in values.items() if one)

    def readings(self, readings: Iterable[Reading], *, method: str = "") -> None:
        self._recorder.take(readings, method=method)

    def fact(self, fact: str, value: object, *, on: object) -> None:
        """An observation that is not a number, held against the profile's `[expect]`."""
        self._recorder.observe(fact, value, _subject(on))

    def note(self, text: str) -> None:
        self._recorder.note(text)


def _subject(on: object) -> str:
    return ALL_GPUS if isinstance(on, list) else str(on)
