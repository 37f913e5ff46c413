"""The `judge` fixture."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from pytest_gpuaccept.core.spread import spread_of
from pytest_gpuaccept.evaluation.limits import judge_measurement
from pytest_gpuaccept.core.names import ALL_GPUS
from pytest_gpuaccept.core.record import Measurement
from pytest_gpuaccept.runtime.recorder import Recorder
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.readings import Reading

Figure = Callable[[Load], float | None]


def rate(load: Load) -> float | None:
    value: float | None = load.result.rate
    return value


class Judge:
    """Records values. The test then fails once, when it ends, with all that fell short."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __call__(self, metric: str, value: float | None, *, on: object, method: str = "", detail: str = "") -> None:
        """`on` is a `gpu`, a `gpu_pair`, `gpus`, or a name such as "host"."""
        self._recorder.measure(metric, value, _subject(on), method=method, detail=detail)

    def figure(self, metric: str, load: Load, figure: Figure = rate) -> None:
        """A figure of one card's load, recorded beside that of like cards under the same load."""
        peers = [value for peer in load.peers if (value := figure(peer)) is not None]
        self._recorder.measure(
            metric,
            figure(load),
            load.station.card.name,
            method=load.result.method,
            detail=load.result.detail,
            others=(min(peers), max(peers)) if peers else None,
        )

    def wrong_results(self, metric: str, load: Load) -> None:
        result = load.result
        self(metric, result.wrong, on=load.station.card.name, method=result.method, detail=result.wrong_detail)

    def spread(self, metric: str, among: Mapping[str, float | str], *, model: str) -> None:
        """How far the cards of a model differ, put down to the one that stands out."""
        value, card, detail = spread_of(metric, among)
        self._recorder.measure(metric, value, ALL_GPUS, card=card, method=model, detail=detail, among=among)

    def comparison(self, metric: str, value: float, *, blame: str | None, model: str, detail: str) -> None:
        """One value over the cards of a model, put down to the card that stands out."""
        self._recorder.measure(metric, value, ALL_GPUS, card=blame, method=model, detail=detail)

    def agreement(self, metric: str, digests: Mapping[str, str], *, model: str) -> None:
        """The count of cards whose result differs from that of most."""
        usual, count = Counter(digests.values()).most_common(1)[0]
        if 2 * count <= len(digests):
            detail = f"{', '.join(digests)} disagree, and no majority tells which is right"
            self.comparison(metric, len(digests) - count, blame=None, model=model, detail=detail)
            return
        odd = [name for name, digest in digests.items() if digest != usual]
        self.comparison(metric, len(odd), blame=(odd or list(digests))[0], model=model, detail=", ".join(odd))

    def would_fail(self, reading: Reading, method: str = "") -> bool:
        """Without recording it."""
        trial = Measurement(
            metric=reading.metric, subject=reading.subject, card=reading.subject, value=reading.value,
            reference=reading.reference, unit="", check=self._recorder.case.id, method=method,
        )  # fmt: skip
        return judge_measurement(self._recorder.run, trial)[0].outcome in ("failed", "warned")

    def readings(self, readings: Iterable[Reading]) -> None:
        self._recorder.take(readings)

    def fact(self, fact: str, value: object, *, on: object) -> None:
        """An observation that is not a number, held against the profile's `[expect]`."""
        self._recorder.observe(fact, value, _subject(on))

    def note(self, text: str) -> None:
        self._recorder.note(text)


def _subject(on: object) -> str:
    return ALL_GPUS if isinstance(on, list) else str(on)
