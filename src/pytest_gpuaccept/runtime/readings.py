"""Turn what the sensors saw of a load into values for the catalogue's metrics."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from pytest_gpuaccept.system.pci import link_rate
from pytest_gpuaccept.runtime.series import summarise
from pytest_gpuaccept.core.device import READINGS, UNNAMED_PROCESS, Card, Link
from pytest_gpuaccept.core.names import ALL_GPUS, HOST
from pytest_gpuaccept.core.results import Burn
from pytest_gpuaccept.runtime.load import Load, Span
from pytest_gpuaccept.system.kernel_log import Event, Severity


@dataclass(frozen=True)
class Reading:
    metric: str
    subject: str
    value: float | None
    detail: str = ""
    reference: float | None = None


def around_load(load: Load) -> Iterator[Reading]:
    name = load.station.card.name
    for reading in READINGS:
        if reading in load.steady.readings:
            yield Reading(f"load.{reading}_mean", name, load.steady.mean(reading))
            yield Reading(f"load.{reading}_peak", name, load.whole.highest(reading))
    for reason, share in load.whole.throttle.items():
        yield Reading(f"throttle.{reason}", name, share)
    if health := load.station.sensors.health:
        for setting in ("power_limit", "application_clock"):
            if value := health.numbers.get(f"setting.{setting}"):
                yield Reading(f"load.{setting}", name, value, reference=health.defaults.get(f"setting.{setting}"))
    if load.other_processes is not None:
        yield Reading("load.other_processes", name, len(load.other_processes), name_processes(load.other_processes))
    yield from changes(load)
    if len(load.company) > 1 and load is load.company[0] and not load.took_turns:
        yield from _total_power(load.company)


def changes(load: Load) -> Iterator[Reading]:
    name = load.station.card.name
    for metric, growth in load.growth.items():
        yield Reading(metric, name, growth)
    if load.events is not None:
        counts = count_events("growth", name, load.events)
        yield from (count for count in counts if ".xid" in count.metric or not load.xids_only)
    yield from (reading for reading in count_events("growth", HOST, load.host_events) if reading.value)


def count_events(prefix: str, subject: str, events: Sequence[Event]) -> Iterator[Reading]:
    for severity in get_args(Severity):
        found = [event for event in events if event.severity == severity]
        # An NVSwitch belongs to the host, not to a card.
        if found or severity != "sxid_fatal" or subject == HOST:
            yield Reading(f"{prefix}.{severity}", subject, len(found), name_events(found))


def name_events(events: Sequence[Event]) -> str:
    last = {(str(event), event.bus_id): event for event in events}
    times = Counter((str(event), event.bus_id) for event in events)
    return "; ".join(
        f"{event}"
        + (f", at {event.bus_id}" if event.bus_id else "")
        + (f", {times[key]} times" if times[key] > 1 else "")
        + (f", last on {event.date}" if event.date else "")
        for key, event in list(last.items())[:5]
    )


def name_processes(processes: Mapping[int, str | None]) -> str:
    if UNNAMED_PROCESS in processes:
        return "its memory was in use before the run"
    return ", ".join(f"pid {pid}" + (f", {name}" if name else "") for pid, name in processes.items())


def link_state(card: Card, links: Sequence[Link]) -> Iterator[Reading]:
    """The worst hop's width and generation; a bridge is named where the card's own link is not the worst."""
    for what, own_best in (("width", card.max_pcie_width), ("generation", card.max_pcie_generation)):
        known = [(value, link.bus_id) for link in links if (value := getattr(link, what))]
        value, where = min(known, key=lambda hop: hop[0], default=(None, card.bus_id))
        yield Reading(
            f"pcie.{what}",
            card.name,
            value,
            "" if where in (card.bus_id, "") else f"at the bridge {where}",
            own_best,
        )


def share_of_link(copy: str, load: Load) -> float | None:
    ways = 2 if copy.startswith("bidirectional") else 1
    rates = [link_rate(link.generation, link.width) for link in load.links if link.generation and link.width]
    slowest = min(filter(None, rates), default=None)
    return 100 * load.result.rate / (ways * slowest) if slowest else None


def share_of_memory_bus(load: Load) -> float | None:
    """Unknown where it would be over 100: the buffer sat in a cache, or the memory moves more than twice a cycle."""
    peak = load.station.card.memory_peak
    return 100 * load.result.rate / peak if peak and load.result.rate <= peak else None


def work_per_watt(load: Load) -> float | None:
    watts = load.steady.mean("power")
    return 1e3 * load.result.rate / watts if watts and load.result.rate else None


def work_per_clock(load: Load) -> float | None:
    megahertz, units = load.steady.mean("clock"), load.result.multiprocessors
    return 1e6 * load.result.rate / (megahertz * units) if megahertz and units and load.result.rate else None


def _total_power(loads: list[Load]) -> Iterator[Reading]:
    drawn = [load for load in loads if load.steady.mean("power") is not None]
    if len(drawn) < 2:
        return

    def powers(load: Load) -> Iterator[tuple[float, str, float]]:
        name = load.station.card.name
        return ((sample.time, name, sample.power) for sample in load.samples(load.span) if sample.power is not None)

    latest, peak = {}, 0.0
    for _, name, power in heapq.merge(*map(powers, drawn)):
        latest[name] = power
        peak = max(peak, sum(latest.values()))
    cards = f"{len(drawn)} cards"
    yield Reading("load.total_power_mean", ALL_GPUS, sum(load.steady.mean("power") or 0 for load in drawn), cards)
    yield Reading("load.total_power_peak", ALL_GPUS, peak, cards)


def power_curve(load: Load) -> dict[str, float | None]:
    """How a burn's power and temperature rose and fell."""
    burn: Burn = load.result
    before, after, pulsed = (summarise(load.samples(span)) for span in (burn.rest_before, burn.rest_after, burn.pulsed))
    idle, steady, hot, cooled = (
        before.mean("power"),
        load.steady.mean("power"),
        load.steady.mean(load.whole.temperature),
        after.lowest(load.whole.temperature),
    )
    curve = {"stress.idle_power": idle, "stress.idle_temp": before.mean(load.whole.temperature)}
    if hot is not None and cooled is not None:
        curve["stress.cooling"] = hot - cooled
    if not (idle and steady and burn.steady):
        return curve

    def crossing(span: Span, share: float, *, rising: bool) -> float | None:
        level = idle + share * (steady - idle)
        crossed = (s.time - span[0] for s in load.samples(span) if s.power is not None and (s.power >= level) == rising)
        return next(crossed, None)

    start = (burn.rest_before[1], burn.steady[0])
    highest, swing = summarise(load.samples(start)).highest("power"), pulsed.readings.get("power")
    return curve | {
        "stress.ramp_time": crossing((start[0], burn.steady[1]), 0.9, rising=True),
        "stress.overshoot": highest and max(0.0, 100 * (highest / steady - 1)),
        "stress.ripple": load.steady.readings["power"].deviation,
        "stress.pulse_swing": swing.highest - swing.lowest if swing else None,
        "stress.fall_time": crossing(burn.rest_after, 0.1, rising=False),
    }
