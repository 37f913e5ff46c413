"""Read the output of hy-smi, rocm-smi or amd-smi. They borrow each other's layouts, so one reader takes all."""

from dataclasses import dataclass, field
from typing import Any

from pytest_gpuaccept.core.device import READINGS
from pytest_gpuaccept.core.plausibility import implausible
from pytest_gpuaccept.core.text import without_colours
from pytest_gpuaccept.vendors.amd.smi_labels import Values, values_of
from pytest_gpuaccept.vendors.amd.smi_layouts import DAMAGE, LAYOUTS, LINK_TO

_BUSY_PERCENT = 10
_SHOWS_A_FAULT = {
    "ecc_uncorrected": "uncorrected errors",
    "xgmi_links_down": "xGMI links down",
    "prochot_active": "a power brake",
    "socket_thermal_active": "thermal slowdown",
    "vr_thermal_active": "thermal slowdown of its regulators",
    "hbm_thermal_active": "thermal slowdown of its memory",
}


@dataclass
class SmiReport:
    # By the tool's own index. What the tool did not report is absent.
    cards: dict[int, Values] = field(default_factory=dict)
    system: Values = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)


def read_smi(text: str) -> SmiReport:
    report, text = SmiReport(), without_colours(text)
    for index, label, value in (entry for layout in LAYOUTS for entry in layout(text)):
        if index is None and label == DAMAGE:
            report.damage.append(value)
        elif index is None:
            report.system |= values_of(label, value)
        elif label.startswith(LINK_TO) and label.removeprefix(LINK_TO).isdecimal():
            links = report.cards.setdefault(index, {}).setdefault("links", {})
            links[int(label.removeprefix(LINK_TO))] = value.upper()
        elif values := values_of(label, value):
            report.cards.setdefault(index, {}).update(values)
    for card in report.cards.values():
        if "links" in card:
            card.setdefault("xgmi_links", list(card["links"].values()).count("XGMI"))
    report.cards = dict(sorted(report.cards.items()))
    return report


def summarise(text: str) -> tuple[dict[str, Any], bool]:
    """For `gpuaccept parse`."""
    report, cards = read_smi(text), []
    problems = list(report.damage) if report.cards or report.damage else ["no GPU found in this output"]
    for index, values in report.cards.items():
        discarded = implausible(values, at_work=values.get("busy", 0) >= _BUSY_PERCENT)
        card = {"index": index} | dict.fromkeys(READINGS) | values | dict.fromkeys(discarded)
        cards.append(card | ({"implausible": discarded} if discarded else {}))
        problems += [f"card {index} shows {what}" for name, what in _SHOWS_A_FAULT.items() if values.get(name)]
    return {"driver": report.system.get("driver"), "cards": cards, "problems": problems}, not problems
