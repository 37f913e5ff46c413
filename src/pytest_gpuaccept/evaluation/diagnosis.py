"""Put many symptoms down to one cause. A rule states only what the measurements show."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pytest_gpuaccept.model.catalogue import METRICS
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.model.facts import FACTS
from pytest_gpuaccept.core.names import HOST, Kind
from pytest_gpuaccept.core.record import Case, Finding, Measurement, Observation
from pytest_gpuaccept.core.units import format_quantity

# Like cards on one software stack do the same work per clock, to well within this.
_ALIKE_PER_CLOCK = 0.85
_TEMPERATURES = ("load.temp_edge_peak", "load.temp_junction_peak")
_CLOCKS = ("stress.clock_lowest", "load.clock_mean")
_XID_REMEDY = "Look the Xid up in NVIDIA's catalogue, and keep the output of nvidia-bug-report.sh."
_MEMORY_XID = re.compile(r"\bXid (48|63|64|92|94|95|140)\b| in umc\b")


@dataclass(frozen=True)
class Evidence:
    """One card's judged measurements around a failure."""

    card: Card
    measurements: Sequence[Measurement]

    def get(self, *metrics: str) -> Measurement | None:
        return next((m for m in self.measurements if m.metric in metrics and m.value is not None), None)

    def failing(self, symptom: str, outcomes: tuple[str, ...] = ("failed",)) -> list[Measurement]:
        known = (m for m in self.measurements if m.value is not None and m.metric in METRICS)
        return [m for m in known if m.outcome in outcomes and METRICS[m.metric].symptom == symptom]

    def shown(self, *metrics: str) -> str:
        found = self.get(*metrics)
        return format_quantity(round(found.value), found.unit) if found and found.value is not None else ""


# What was seen, as the rest of a sentence that begins with the card's name, and the remedy.
Statement = tuple[str, str] | None


def _other_process(seen: Evidence) -> Statement:
    if found := seen.failing("other_process"):
        return f" is in use by another process ({found[0].detail})", "Stop that process and run again."
    return None


def _memory_fault(seen: Evidence) -> Statement:
    found = seen.failing("memory") or [m for m in seen.failing("xid") if _MEMORY_XID.search(m.detail)]
    if not found:
        return None
    pending = all(m.metric.endswith(".pending") for m in found)
    remedy = "Reset the card, so that the repair takes effect, and test again." if pending else "Replace the card."
    return f"'s memory is faulty ({found[0].metric} is {seen.shown(found[0].metric)})", remedy


def _wrong_arithmetic(seen: Evidence) -> Statement:
    return (" computes wrong results", "Replace the card.") if seen.failing("wrong") else None


def _heat(seen: Evidence) -> Statement:
    if not (found := seen.failing("heat")):
        return None
    slowed = any(m.unit != "°C" for m in found)
    clock, temperature = seen.shown("load.clock_mean"), seen.shown(*_TEMPERATURES, "idle.temp_edge")
    if not slowed:
        text = f" runs hot ({found[0].metric} is {seen.shown(found[0].metric)})"
    else:
        text = f"'s clock held {clock} under thermal slowdown" if clock else " is under thermal slowdown"
        text += f" at {temperature}" if temperature else ""
    return text, "Look at the airflow to this slot."


def _power_brake(seen: Evidence) -> Statement:
    if seen.failing("brake"):
        return " is slowed by the external power brake", "Look at the power supplies and their cables."
    return None


def _tool_for(card: Card) -> str:
    return {"nvidia": "nvidia-smi -i", "hygon": "hy-smi -d"}.get(card.vendor, "rocm-smi -d") + f" {card.index}"


def _low_clock(seen: Evidence) -> Statement:
    clocks = [m for m in seen.failing("speed", ("warned", "failed")) if m.metric in _CLOCKS]
    if not (low := [m for m in clocks if m.limit and m.limit.min and (m.value or 0) < m.limit.min]):
        return None
    query = "-q -d PERFORMANCE" if seen.card.vendor == "nvidia" else "--showperflevel"
    remedy = f"Look at `{_tool_for(seen.card)} {query}`, and at the card's power supply and cooling."
    return f"'s clock sags to {seen.shown(low[0].metric)} under load", remedy


def _lowered(setting: str, command: str, seen: Evidence) -> Statement:
    found = seen.get(f"setting.{setting}", f"load.{setting}")
    if not (found and found.value and found.reference and found.value < found.reference):
        return None
    now, default = (format_quantity(value, found.unit) for value in (found.value, found.reference))
    command = command if seen.card.vendor == "nvidia" else "--resetpoweroverdrive"
    remedy = f"Run `{_tool_for(seen.card)} {command.format(default=found.reference)}`."
    return f"'s {setting.replace('_', ' ')} is set to {now}, under its default of {default}", remedy


def _narrow_link(seen: Evidence) -> Statement:
    if not (found := seen.failing("link")):
        return None
    state = " ".join(f"{'x' if m.metric == 'pcie.width' else 'Gen'}{m.value:.0f}" for m in reversed(found))
    if found[0].detail:
        return f"'s link is at {state} {found[0].detail}", "Look at the riser, cable or switch there."
    return f"'s link is at {state}", "Reseat the card."


def _link_errors(seen: Evidence) -> Statement:
    if found := seen.failing("link_errors") + seen.failing("wrong_copy"):
        return (
            f"'s PCIe path shows errors ({found[0].metric} is {seen.shown(found[0].metric)})",
            "Reseat the card.",
        )
    return None


def _between_cards(symptom: str, what: str, seen: Evidence) -> Statement:
    if not (found := seen.failing(symptom)):
        return None
    shown = found[0].detail or f"{found[0].metric} is {seen.shown(found[0].metric)}"
    return f"{what} ({shown})", METRICS[found[0].metric].advice


def _straggler(seen: Evidence) -> Statement:
    if not seen.failing("straggler"):
        return None
    text = f" holds the other cards back: its own share of a step takes {seen.shown('training.lag')} longer than theirs"
    return text, "Look at its clocks and cooling, and at the CPUs that feed it."


def _xid(seen: Evidence) -> Statement:
    found = seen.failing("xid")
    if not found:
        return None
    elsewhere = "Reboot and test again; send evidence/kernel-driver.log to the vendor if it recurs."
    return f" logged {found[0].detail}", _XID_REMEDY if seen.card.vendor == "nvidia" else elsewhere


def _slow_software(seen: Evidence) -> Statement:
    found = next(iter(seen.failing("per_clock", ("warned", "failed"))), None)
    if not found or found.value is None or seen.failing("slowdown"):
        return None
    # If a like card does better on the same software, the software is not what is slow.
    if found.others and found.value < _ALIKE_PER_CLOCK * found.others[1]:
        return None
    text = f" ran a slow software path ({found.method}: {found.value:.0f} {found.unit})"
    return text, "Look at the torch, CUDA and cuBLAS versions, and at the shape and layout."


@dataclass(frozen=True)
class Rule:
    cause: str
    shows: Callable[[Evidence], Statement]
    explains: set[str]
    # Set where the cause decides the kind of every failure that it explains.
    kind: Kind | None = None


_SLOW = ("speed", "team_speed", "straggler")
# The first rule that shows, and that explains a symptom, is its cause.
RULES = (
    Rule("memory_fault", _memory_fault, {"memory", "wrong", "wrong_copy", "xid", "crash", "speed"}),
    Rule("wrong_arithmetic", _wrong_arithmetic, {"wrong"}),
    Rule("narrow_link", _narrow_link, {"link", "link_speed"}),
    Rule("link_errors", _link_errors, {"link_errors", "wrong_copy", "link_speed"}),
    *(
        Rule(symptom, partial(_between_cards, symptom, what), {symptom, "pair_speed", "team_speed"})
        for symptom, what in (
            ("link_down", " lacks a link to the other cards"),
            ("slow_link", " has a slow link to the other cards"),
            ("card_link_errors", "'s links to the other cards show errors"),
        )
    ),
    Rule("heat", _heat, {"heat", "warm", "slowdown", *_SLOW}, "hardware"),
    Rule("power_brake", _power_brake, {"brake", "slowdown", *_SLOW}, "hardware"),
    Rule(
        "other_process",
        _other_process,
        {
            "other_process",
            *_SLOW,
            "pair_speed",
            "per_clock",
            "link_speed",
            "busy",
            "warm",
            "little_memory",
            "out_of_memory",
        },
        "evidence",
    ),
    Rule("power_cap", partial(_lowered, "power_limit", "-pl {default:.0f}"), {"power_limit", *_SLOW}),
    Rule("clock_setting", partial(_lowered, "application_clock", "-rac"), {"clock_setting", *_SLOW}),
    Rule("low_clock", _low_clock, {"speed"}, "hardware"),
    Rule("straggler", _straggler, {"straggler", "team_speed"}),
    Rule("xid", _xid, {"xid", "crash"}),
    Rule("slow_software", _slow_software, {"speed", "per_clock"}, "evidence"),
)


def diagnose(finding: Finding, seen: Evidence) -> Finding:
    for rule in RULES:
        if finding.symptom in rule.explains and (statement := rule.shows(seen)):
            explanation, remedy = statement
            update = {"cause": rule.cause, "explanation": seen.card.name + explanation, "remedy": remedy}
            return finding.model_copy(update=update | {"kind": rule.kind or finding.kind})
    if finding.symptom == "speed" and (clock := seen.shown("load.clock_mean")):
        state = " and ".join(filter(None, (seen.shown("load.power_mean"), seen.shown(*_TEMPERATURES))))
        context = f"The clock held {clock}" + (f" at {state}" if state else "")
        return finding.model_copy(update={"remedy": f"{context}. {finding.remedy}"})
    return finding


def held_back_by_the_host(finding: Finding, case: Case, observations: Sequence[Observation]) -> Finding:
    """ACS, which is observed only where cards depend on a switch, is the set-up's fault and not theirs."""
    if case.check == "test_peer_staged":
        return finding
    if not any(seen.fact == "acs" and seen.value == "on" and seen.subject in case.cards for seen in observations):
        return finding
    explanation = "ACS sends the traffic between cards on one switch up to the processor"
    update = {"subject": HOST, "kind": "evidence", "cause": "acs", "explanation": explanation}
    return finding.model_copy(
        update=update | {"text": f"{finding.subject}: {finding.text}", "remedy": FACTS["acs"].remedy}
    )
