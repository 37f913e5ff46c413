"""The rows and lists that the terminal, HTML and Markdown reports share."""

from dataclasses import dataclass

from pytest_gpuaccept.judging.expectations import describe_observation
from pytest_gpuaccept.judging.limits import describe
from pytest_gpuaccept.model.metric import EVERY_LOAD
from pytest_gpuaccept.model.names import pair_of
from pytest_gpuaccept.model.record import Measurement, Run
from pytest_gpuaccept.model.units import GIB, format_quantity, format_span

COLUMNS = ("Metric", "Subject", "Measured", "Limit", "Of peak", "Outcome")
PORT_COLUMNS = ("Port", "State", "Rate", "Link layer", "Firmware", "LID", "GID", "Slowest PCIe hop", "NUMA")
CARD_COLUMNS = ("Card", "Model", "Memory", "Bus id", "Slot", "NUMA", "Serial", "VBIOS", "UUID")


@dataclass(frozen=True)
class Row:
    metric: str
    subject: str
    measured: str
    limit: str
    of_peak: str
    outcome: str
    provisional: bool
    meaning: str
    source: str

    @property
    def cells(self) -> tuple[str, ...]:
        return self.metric, self.subject, self.measured, self.limit, self.of_peak, self.outcome


def summary_rows(run: Run) -> list[Row]:
    """What a buyer reads. Cards that fared alike share a row; a failure has its own."""
    alike: dict[tuple[str, ...], list[Measurement]] = {}
    for measured in filter(lambda measured: _is_notable(run, measured), run.measurements):
        alone = measured.subject if measured.outcome in ("failed", "warned") else ""
        limit = measured.limit.model_dump_json(exclude={"when"}) if measured.limit else ""
        alike.setdefault((measured.metric, measured.outcome, alone, limit), []).append(measured)
    return [row(run, group) for group in alike.values()]


def row(run: Run, group: list[Measurement]) -> Row:
    first = group[0]
    metric = run.profile_of(first.card).catalogue[first.metric]
    subjects = list(dict.fromkeys(measured.subject for measured in group))
    values = [measured.value for measured in group if measured.value is not None]
    percents = [round(m.percent_of_peak) for m in group if m.percent_of_peak is not None]
    return Row(
        metric=first.metric + (f" ({first.method})" if metric.by_method else ""),
        subject=", ".join(subjects) if len(subjects) <= 2 else f"{len(subjects)} {_kind_of(first.subject)}",
        measured=format_span(values, first.unit) if values else "-",
        limit=first.limit.describe(first.unit) if first.limit else "",
        of_peak=format_span(percents, "%") if percents else "",
        outcome=first.outcome,
        provisional=bool(first.limit and first.limit.provisional),
        meaning=metric.meaning,
        source=first.limit.source if first.limit else "",
    )


def _kind_of(subject: str) -> str:
    return "pairs" if pair_of(subject) else "ports" if ":" in subject else "nodes" if "numa" in subject else "cards"


def warnings(run: Run) -> list[str]:
    """One line for each card and metric, however many checks saw it."""
    lines = {(m.subject, m.metric): describe(run, m) for m in run.measurements if m.outcome == "warned"}
    for seen in run.observations:
        if seen.outcome == "warned":
            finding = describe_observation(run, seen)
            lines[seen.subject, seen.fact] = f"{finding.text}. {finding.remedy}"
    return [f"{run.label(subject)}: {text}" for (subject, _), text in lines.items()]


def card_rows(run: Run) -> list[list[str]]:
    rows = []
    for card in run.cards:
        memory = card.memory_bytes and format_quantity(card.memory_bytes / GIB, "GiB")
        cells = (
            card.name,
            card.model or card.pci_id,
            memory,
            card.bus_id,
            card.slot,
            card.numa_node,
            card.serial,
            card.vbios,
            card.uuid,
        )
        rows.append(["-" if cell is None else str(cell) for cell in cells])
    return rows


def port_rows(run: Run) -> list[list[str]]:
    rows = (
        (
            port.name + ("" if port.in_fabric else " (not tested)"), port.state,
            port.rate and format_quantity(port.rate, "Gb/s"), port.link_layer, port.firmware, port.lid or None,
            port.gid, port.pcie, port.numa_node,
        )
        for port in run.ports
    )  # fmt: skip
    return [["-" if cell is None else str(cell) for cell in cells] for cells in rows]


def software(run: Run) -> dict[str, str]:
    seen = {
        o.fact: o.value for o in run.observations if o.fact in ("driver", "toolkit", "runtime", "torch") and o.value
    }
    return run.software | seen


def skips(run: Run) -> list[str]:
    by_reason: dict[str, dict[str, None]] = {}
    for case in run.cases:
        if case.outcome == "skipped":
            by_reason.setdefault(case.message, {})[case.check] = None
    return [f"{', '.join(checks)}: {reason}" for reason, checks in by_reason.items()]


def _is_notable(run: Run, measured: Measurement) -> bool:
    profile = run.profile_of(measured.card)
    metric = profile.catalogue[measured.metric]
    if measured.outcome in ("failed", "warned"):
        return True
    limited = bool(profile.limits.get(metric.name)) and metric.check != EVERY_LOAD
    return measured.value is not None and (metric.headline or limited)
