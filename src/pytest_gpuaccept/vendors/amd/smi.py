"""Read the output of hy-smi, rocm-smi or amd-smi. They borrow each other's layouts, so one reader takes all."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pytest_gpuaccept.core import grouped
from pytest_gpuaccept.core.device import READINGS
from pytest_gpuaccept.core.input_limits import json_at
from pytest_gpuaccept.core.line_prefixes import plain_output
from pytest_gpuaccept.core.plausibility import implausible
from pytest_gpuaccept.vendors.amd.smi_labels import LONGEST_TEXT, Values, values_of

# A card (None for the system as a whole), a label, and its text.
Entry = tuple[int | None, str, str]
# The label of an entry whose text says why the output is not whole.
_DAMAGE = "damage"
_LINK_TO = "link to "
_OF_A_BLOCK = re.compile(r"ecc_blocks?\.(\w{1,40})\.(correct|uncorrect|deferr)(?:able|ed)_count", re.IGNORECASE)

_INDEX = re.compile(r"[0-9]{1,20}")
_MOST_COLUMNS = 200
_CARD = "(?:GPU|DCU|HCU)"
_STRING = r'(?<!\\)"((?:[^"\\\n]|\\.)*)"'
_JSON_TOKEN = re.compile(rf'{_STRING}\s*:\s*(?:{_STRING}|(-?[\d.]+)(?=\s*[,}}"])|(\{{))|(\}})')
_LINK_TYPE = re.compile(r"Link type between DRM devices (\d{1,20}) and (\d{1,20})")
_HEADING = re.compile(rf"\s*(?:{_CARD}|Device)\s.*\b(?:Temp|AvgPwr|POWER|GPU_T|GPU_TEMP)\b", re.IGNORECASE)
# What holds a space, yet is one cell.
_INSIDE_A_CELL = re.compile(
    r"(?<=,)\s+|(?<!\s)\s+(?=[(:])|(?<=[:/])\s+|(?<=\d) (?=(?:W|\W?C|%|MHz|[MG]i?B|[GM]b/s)(?:\s|$))", re.IGNORECASE
)
_BUSY_PERCENT = 10
_SHOWS_A_FAULT = {
    "ecc_uncorrected": "uncorrected errors",
    "ecc_deferred": "deferred errors",
    "xgmi_uncorrected": "uncorrected errors on its xGMI links",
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
    report, text = SmiReport(), plain_output(text)
    # By card and reading, each block's count. A card that is named is listed, even if nothing is known of it.
    blocks: dict[tuple[int, str], dict[str, int]] = {}
    for index, label, value in (entry for layout in _LAYOUTS for entry in layout(text)):
        if index is None and label == _DAMAGE:
            report.damage.append(value)
        elif index is None:
            report.system |= values_of(label, value)
        elif label.startswith(_LINK_TO) and _INDEX.fullmatch(label.removeprefix(_LINK_TO)):
            links = report.cards.setdefault(index, {}).setdefault("links", {})
            links[int(label.removeprefix(_LINK_TO))] = value.upper()
        elif (block := _OF_A_BLOCK.fullmatch(label)) and _INDEX.fullmatch(value.strip()):
            part = "xgmi" if block[1].lower() == "xgmi_wafl" else "ecc"
            blocks.setdefault((index, f"{part}_{block[2].lower()}ed"), {})[block[1]] = int(value)
        else:
            report.cards.setdefault(index, {}).update(values_of(label, value))
    for (index, name), counts in blocks.items():
        # A total that is printed too has these in it.
        own = report.cards.setdefault(index, {})
        own[name] = max(own.get(name, 0), sum(counts.values()))
    for card in report.cards.values():
        if "links" in card:
            card.setdefault("xgmi_links", list(card["links"].values()).count("XGMI"))
    report.cards = dict(sorted(report.cards.items()))
    return report


def summarise(text: str) -> tuple[dict[str, Any], bool]:
    """For `gpuaccept parse`."""
    report, cards = read_smi(text), []
    problems = list(report.damage) if report.cards or report.damage else ["no GPU found in this output"]
    if report.cards and not any(report.cards.values()):
        problems.append("no evidence: no reading found of any GPU")
    for index, values in report.cards.items():
        discarded = implausible(values, at_work=values.get("busy", 0) >= _BUSY_PERCENT)
        card = {"index": index} | dict.fromkeys(READINGS) | values | dict.fromkeys(discarded)
        cards.append(card | ({"implausible": discarded} if discarded else {}))
        problems += [f"card {index} shows {what}" for name, what in _SHOWS_A_FAULT.items() if values.get(name)]
    return {"driver": report.system.get("driver"), "cards": cards, "problems": problems}, not problems


def _labelled_lines(text: str) -> Iterator[Entry]:
    for card, rest in re.findall(rf"^[ \t]*{_CARD}\[(\d{{1,20}})\][ \t]*:(.*)", text, re.MULTILINE):
        # hy-smi's PCIe line has no colon after its label.
        if parts := re.match(r"\s*(pcie clock level) (.*)", rest) or re.match(r"([^:]+):(.*)", rest):
            yield int(card), parts[1], parts[2]
    for version in re.findall(r"^[ \t]*Driver version\s*:(.*)", text, re.MULTILINE | re.IGNORECASE):
        yield None, "driver.version", version


def _card_objects(text: str) -> Iterator[Entry]:
    """Pair by pair, since hy-smi leaves commas out and repeats keys."""
    if not re.search(r'"(card\d+|system)"\s*:\s*\{', text):
        return
    inside, closed = "", True
    # The topology covers the whole host, even where only some cards were asked for.
    listed = set(re.findall(r'"card(\d{1,20})"', text))
    for key, string, number, opens, closes in _JSON_TOKEN.findall(text):
        if opens or closes:
            inside, closed = key, bool(closes) and not inside
        elif card := re.fullmatch(r"card(\d{1,20})", inside):
            yield int(card[1]), key, string or number
        elif pair := _LINK_TYPE.search(key):
            yield from ((int(pair[a]), _LINK_TO + pair[b], string) for a, b in ((1, 2), (2, 1)) if pair[a] in listed)
        elif key.lower() == "driver version":
            yield None, "driver.version", string
    if not closed:
        yield None, _DAMAGE, "the JSON is cut off"


def _comma_separated(text: str) -> Iterator[Entry]:
    heading: list[str] = []
    for line in text.splitlines():
        if not re.match(r'\s*"?(device|card\d+)"?,', line):
            continue
        first, *cells = next(csv.reader([line.strip()[:100_000].replace("\0", "")]))
        if first == "device":
            heading = cells
        elif len(cells) == len(heading) and _INDEX.fullmatch(first[4:]):
            yield from ((int(first[4:]), *cell) for cell in zip(heading, cells, strict=True))
        else:
            yield None, _DAMAGE, f"the row of {first} does not fit its heading"


def _tables(text: str) -> Iterator[Entry]:
    heading: list[str] = []
    for line in text.splitlines():
        cells = _INSIDE_A_CELL.sub("", line.strip()).split()
        if _HEADING.match(line):
            heading = cells[:_MOST_COLUMNS]
        elif "Temp" in heading and (sensor := re.search(r"\((Edge|Junction|Memory)\)", line)):
            heading[heading.index("Temp")] += sensor[0]
        elif heading and cells and _INDEX.fullmatch(cells[0]):
            # A cell read under its neighbour's heading would be worse than none.
            if len(cells) == len(heading):
                yield from ((int(cells[0]), *cell) for cell in zip(heading[1:], cells[1:], strict=True))
            else:
                yield None, _DAMAGE, f"the row of card {cells[0]} does not fit its heading"


def _link_matrix(text: str) -> Iterator[Entry]:
    for block in re.findall(rf"Link Type between.{{0,200}}\n((?:\s*{_CARD}\[?\d.*\n?)+)", text, re.IGNORECASE):
        heading, *rows = (line.split() for line in block.splitlines() if line.strip())
        for row in (row for row in rows if len(row) == len(heading) + 1):
            card, *peers = (re.sub(r"\D", "", name)[:20] or "0" for name in (row[0], *heading))
            kinds = zip(peers, row[1:], strict=True)
            yield from ((int(card), _LINK_TO + peer, kind) for peer, kind in kinds if peer != card)


def _ras_tables(text: str) -> Iterator[Entry]:
    _, *parts = re.split(rf"{_CARD}\[(\d{{1,20}})\]\s*:\s*RAS INFO", text)
    for card, table in zip(parts[::2], parts[1::2], strict=True):
        for block, *counts in re.findall(r"^[ \t]*(\w+)\s+ENABLED\s+(\d{1,20})\s+(\d{1,20})\s*$", table, re.MULTILINE):
            for kind, count in zip(("correctable", "uncorrectable"), counts, strict=True):
                yield int(card), f"ecc_blocks.{block}.{kind}_count", count


def _xgmi_tables(text: str) -> Iterator[Entry]:
    address = r"([0-9a-fA-F:]{10}\.\d)"
    rates = rf"^[ \t]*GPU(\d{{1,20}})\s+{address}\s+(\S+ Gb/s)\s+(\S+ Gb/s)\s+XGMI\s+Read(.*)"
    up = {}
    for card, bus_id, lane, link, traffic in re.findall(rates, text, re.MULTILINE):
        up[card] = len(re.findall(r"\d \w?B", traffic))
        for label, value in (("bdf", bus_id), ("xgmi bit rate", lane), ("xgmi max bandwidth", link)):
            yield int(card), label, value
    # Up, down or disabled: port by port, and from ROCm 7.1 also peer by peer. The first table counts, unless the
    # second shows more that are down. A card whose firmware gives no states has all as disabled.
    rows = rf"^[ \t]*GPU(\d{{1,20}})\s+{address}((?:[ \t]+(?:[UDX]|SELF|N/A)\b)+)[ \t]*$"
    for (card, bus_id), tables in grouped((row[:2], row[2]) for row in re.findall(rows, text, re.MULTILINE)).items():
        yield int(card), "bdf", bus_id
        if known := [states for states in tables if "U" in states or "D" in states]:
            up[card] = (states := max(known, key=lambda states: states.count("D"))).count("U")
            yield int(card), "xgmi links up", str(up[card])
            yield int(card), "xgmi links down", str(states.count("D"))
    yield from ((int(card), "xgmi links", str(count)) for card, count in up.items())


def _overview(text: str) -> Iterator[Entry]:
    """What amd-smi prints with no arguments: two lines to a card, of which the second has its index."""
    if "GPU-Name" not in text:
        return
    for version in re.findall(r"amdgpu version: {1,9}(\d\S*)", text, re.IGNORECASE):
        yield None, "driver.version", version
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    for first, second in zip(rows, [*rows[1:], []], strict=True):
        if not (len(first) == 2 and re.match(r"[0-9a-fA-F]{4}:\w\w:\w\w\.\d\b", first[0])):
            continue
        (bus_id, _, name), place = first[0].partition(" "), second[0].split() if len(second) == 2 else [""]
        upper, lower = (_INSIDE_A_CELL.sub("", row[-1]).split() if row else [] for row in (first, second))
        if not (place and _INDEX.fullmatch(place[0]) and (len(upper), len(lower)) == (4, 3)):
            yield None, _DAMAGE, f"the rows of {bus_id} do not fit their heading"
            continue
        (power, limit), (used, total) = (_used_and_total(cell) for cell in (upper[3], lower[2]))
        cells = {"bdf": bus_id, "asic.market_name": name, "compute partition": place[-1].partition("/")[0]}
        cells |= {"mem_util": upper[0], "gpu_temp": upper[1], "ecc.uncorrectable": upper[2], "gfx_util": lower[0]}
        cells |= {"power": power, "pwrcap": limit, "vram_used": used, "vram_total": total}
        yield from ((int(place[0]), *cell) for cell in cells.items())


def _used_and_total(cell: str) -> tuple[str, str]:
    """Of 137/750W, whose unit stands once."""
    both = re.fullmatch(r"(N/A|[\d.]{1,20})/(N/A|[\d.]{1,20})([A-Za-z]{0,3})", cell)
    return (both[1] + both[3], both[2] + both[3]) if both else ("", "")


def _indented(text: str) -> Iterator[Entry]:
    card, above = None, list[tuple[int, str]]()
    for indent, key, value in re.findall(r"^([ \t]*)(\w[\w ]{0,200}):(.*)", text, re.MULTILINE):
        depth = len(indent.expandtabs())
        if key in ("GPU", "CPU", "CORE") and _INDEX.fullmatch(value.strip()):
            card, above = int(value) if key == "GPU" else None, []
        elif card is not None:
            above = [*(level for level in above if level[0] < depth), (depth, key)]
            yield card, ".".join(name for _, name in above), value


def _gpu_list(text: str) -> Iterator[Entry]:
    """amd-smi's JSON: a list in older versions, and under "gpu_data" in newer."""
    if not (re.search(r'"(gpu|gpu_data)"\s*:', text) and (start := re.search(r'(\[\s*)?\{\s*"', text))):
        return
    try:
        data = json_at(text, start.start())
    except ValueError:
        yield None, _DAMAGE, "the JSON is cut off, or not valid"
        return
    cards = data.get("gpu_data", [data]) if isinstance(data, dict) else data
    for card in cards if isinstance(cards, list) else []:
        if isinstance(card, dict) and isinstance(card.get("gpu"), int):
            yield from ((card["gpu"], label, value) for label, value in _leaves(card, ""))


def _leaves(table: dict[str, Any], above: str) -> Iterator[tuple[str, str]]:
    above = above[:LONGEST_TEXT]
    for key, value in table.items():
        if not isinstance(value, dict):
            yield above + key, str(value)
        elif "value" in value:
            yield above + key, f"{value['value']} {value.get('unit', '')}"
        else:
            yield from _leaves(value, f"{above}{key}.")


def _banners(text: str) -> Iterator[Entry]:
    """Only rocm-smi is known to close every output."""
    if "ROCm System Management Interface" in text and "End of ROCm SMI Log" not in text:
        yield None, _DAMAGE, "the output stops before its closing line"


_LAYOUTS: tuple[Callable[[str], Iterator[Entry]], ...] = (
    _labelled_lines, _card_objects, _comma_separated, _tables, _link_matrix, _ras_tables, _xgmi_tables, _overview,
    _indented, _gpu_list, _banners,
)  # fmt: skip
