"""The results, in the forms in which published studies give theirs."""

from statistics import fmean

from pytest_gpuaccept.core import N_, format_number, format_quantity, format_span, grouped, msg
from pytest_gpuaccept.core.group import long_load_parts
from pytest_gpuaccept.core.record import Measurement, Run
from pytest_gpuaccept.reports.sheets import Sheet
from pytest_gpuaccept.reports.tables import SHORT_OF_A_LIMIT, times
from pytest_gpuaccept.reports.text import typeset

_LOWEST, _MEAN, _HIGHEST = N_("Minimum"), N_("Mean"), N_("Maximum")
_OF_A_BURN = {
    "stress.seconds": N_("Steady load, s"),
    "stress.pulsed_seconds": N_("Pulsed load, s"),
    "stress.throughput": "TFLOPS",
    "stress.power_mean": N_("Power, W"),
    "stress.temp_edge": N_("Edge, °C"),
    "stress.temp_junction": N_("Junction, °C"),
    "stress.temp_mem": N_("Memory, °C"),
    "stress.clock_lowest": N_("Lowest clock, MHz"),
    "stress.wrong": N_("Wrong results"),
}
_OF_STREAM = {
    "stream_best": N_("Best rate, GB/s"),
    "stream": N_("Median rate, GB/s"),
    "stream_time_mean": N_("Mean time, ms"),
    "stream_time_min": N_("Shortest, ms"),
    "stream_time_max": N_("Longest, ms"),
}


def _of_cards(run: Run) -> dict[str, list[Measurement]]:
    """A long load has a sheet of its own."""
    parts = long_load_parts(run)
    wanted = (m for m in run.measurements if m.value is not None and m.subject.is_card and m.check not in parts)
    return grouped((m.metric, m) for m in wanted)


def _values(measurements: list[Measurement]) -> list[float]:
    return [m.value for m in measurements if m.value is not None]


def _state(measurements: list[Measurement]) -> str:
    return next((outcome for outcome in SHORT_OF_A_LIMIT if any(m.outcome == outcome for m in measurements)), "")


def over_the_cards(run: Run) -> Sheet:
    rows, states = [], []
    for name, found in _of_cards(run).items():
        metric, first = run.metric_of(found[0]), found[0]
        if metric.headline and metric.unit and len(found) == len({m.subject for m in found}) > 1:
            low, high = (pick(found, key=lambda m: m.value or 0) for pick in (min, max))
            ends = [format_number(m.value or 0) for m in (low, high)]
            if ends[0] != ends[1]:
                ends = [f"{ends[0]} ({low.subject})", f"{ends[1]} ({high.subject})"]
            limit = (
                typeset(first.limit.describe("")) if first.limit and all(m.limit == first.limit for m in found) else ""
            )
            rows.append(
                [metric.title, name, metric.unit, ends[0], format_number(fmean(_values(found))), ends[1], limit]
            )
            states.append(_state(found))
    columns = (N_("Name"), N_("Metric"), N_("Unit"), _LOWEST, _MEAN, _HIGHEST, N_("Limit"))
    return Sheet("over-the-cards", N_("Over the cards"), columns, rows, "", states)


def burns(run: Run) -> Sheet:
    found, when = _of_cards(run), times(run)
    shown = {name: {m.subject: m for m in found[name]} for name in _OF_A_BURN if name in found}
    rows: list[list[str]] = []
    states = []
    for card in (card.subject for card in run.cards if any(card.name in values for values in shown.values())):
        own = [values.get(card) for values in shown.values()]
        began = next(when[m.check] for m in own if m)
        rows.append([card, began, *(format_number(m.value or 0) if m else "-" for m in own)])
        states.append(_state([m for m in own if m]))
    if len(rows) > 1:
        for label, figure in ((msg("Minimum"), min), (msg("Mean"), fmean), (msg("Maximum"), max)):
            rows.append([label, "", *(format_number(figure(_values(found[name]))) for name in shown)])
    legend = N_(
        "The times are those really spent under load. Power is the steady mean, and each temperature the highest."
    )
    return Sheet(
        "burns", N_("The burn"), (N_("Card"), N_("When"), *(_OF_A_BURN[name] for name in shown)), rows, legend, states
    )


def gemms(run: Run) -> Sheet:
    timed = (m for name, found in _of_cards(run).items() if name.startswith(("gemm.", "gemm_batched.")) for m in found)
    rows, states = [], []
    for (_, shape, peak), found in grouped(((m.metric, m.detail, _peak_of(run, m)), m) for m in timed).items():
        mean, unit = fmean(_values(found)), found[0].unit
        theory = [format_quantity(peak, unit), f"{100 * mean / peak:.1f}%"] if peak else ["-", "-"]
        rows.append(
            [
                run.metric_of(found[0]).title,
                shape,
                str(len(found)),
                format_quantity(mean, unit),
                typeset(format_span(_values(found))),
                *theory,
            ]
        )
        states.append(_state(found))
    columns = (
        N_("Name"),
        N_("Shape (m x n x k) and layout"),
        N_("Cards"),
        N_("Measured"),
        N_("Range"),
        N_("Theoretical"),
        N_("Ratio"),
    )
    return Sheet(
        "gemms",
        N_("GEMM by shape and number format"),
        columns,
        rows,
        N_("Sustained, as a mean over the cards."),
        states,
    )


def _peak_of(run: Run, measured: Measurement) -> float | None:
    plain = measured.metric.replace("_batched", "")
    stated = run.profile_of(measured.card).peak
    derived = (m.derived.peak for m in run.measurements if m.derived and (m.metric, m.card) == (plain, measured.card))
    return stated.get(measured.metric) or stated.get(plain) or next(derived, None)


def stream(run: Run) -> Sheet:
    values = {m.metric: m for m in run.measurements if m.metric.partition(".")[0] in _OF_STREAM and m.value is not None}
    kernels = [name.removeprefix("stream_best.") for name in values if name.startswith("stream_best.")]
    rows = [
        [
            kernel,
            *(format_number(m.value or 0) if (m := values.get(f"{prefix}.{kernel}")) else "-" for prefix in _OF_STREAM),
        ]
        for kernel in kernels
    ]
    return Sheet(
        "stream", "STREAM", (N_("Kernel"), *_OF_STREAM.values()), rows, N_("A limit holds for the median rate.")
    )
