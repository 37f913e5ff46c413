"""Read what dcgmi prints, from DCGM 2 to 4: a diagnostic as JSON or as a table, link states, and the list of cards."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pytest_gpuaccept.core import Message, grouped, msg
from pytest_gpuaccept.core.input_limits import json_at
from pytest_gpuaccept.core.text import without_colours

_STATUSES = ("Pass", "Skip", "Warn", "Fail")
_LONGEST_MESSAGE = 4000
_STATUS = r"(Pass|Skip|Warn|Fail|Not Run)"
# The hardware tests that every supported card has, by the level from which they run.
_HARDWARE_TESTS = {"memory": 2, "pcie": 2, "targeted_stress": 3, "targeted_power": 3}
# Of what DCGM calls deployment, these are the card's own state and not the host's software.
_OF_THE_CARD = re.compile(r"retire|remap|inforom|\bECC\b|SRAM|\bXid\b|fallen|recovery", re.IGNORECASE)


@dataclass(frozen=True)
class Subtest:
    category: str
    name: str
    # DCGM's id; None stands for every card.
    gpu: int | None
    status: str
    message: str = ""

    @property
    def key(self) -> str:
        """The same in every version."""
        return self.name.lower().replace(" ", "_").removeprefix("gpu_")

    @property
    def is_setup(self) -> bool:
        return self.category == "Deployment" and not _OF_THE_CARD.search(f"{self.name} {self.message}")


@dataclass
class DcgmReport:
    version: str | None = None
    results: list[Subtest] = field(default_factory=list)
    # By card: the count of NVLinks that are up, and down.
    links: dict[int, dict[str, int]] = field(default_factory=dict)
    # Why the output is incomplete.
    errors: list[Message] = field(default_factory=list)

    def of_card(self, gpu: int) -> list[Subtest]:
        """One for each subtest: the worst, where there are several."""
        own = (one for one in self.results if one.gpu in (None, gpu))
        return list({one.key: one for one in sorted(own, key=lambda one: _STATUSES.index(one.status))}.values())


def untested(results: list[Subtest], level: int = 1) -> list[str]:
    """The hardware tests that were skipped, or that this level should have run."""
    skipped = {one.key for one in results if one.status == "Skip"}
    absent = {key for key, first in _HARDWARE_TESTS.items() if first <= level} - {one.key for one in results}
    return [key for key in _HARDWARE_TESTS if key in skipped | absent]


def read_dcgmi(text: str) -> DcgmReport:
    report, text = DcgmReport(), without_colours(text)
    if re.search(r'"DCGM (GPU )?Diagnostic"', text):
        _read_json(report, text)
    elif re.search(r"\|\s*Diagnostic\s*\|\s*Result", text):
        _read_table(report, text)
    elif "NvLink Link Status" in text:
        _read_links(report, text)
    # DCGM passes a card on which it could not run the subtest, and says so only in a warning.
    untried = {f"{one.name}: {one.message}": None for one in report.results if one.status == "Pass" and one.message}
    report.errors += (msg("no evidence: {why}", why=why) for why in untried)
    report.errors += map(Message, re.findall(r"^[ \t]*(Error: .*\S)", text, re.MULTILINE))
    if not (report.results or report.links or report.errors):
        report.errors.append(msg("no result table found"))
    return report


def parse_dcgmi(text: str) -> tuple[dict[str, Any], bool]:
    report, problems = read_dcgmi(text), []
    for one in (one for one in report.results if one.status == "Fail"):
        where = "" if one.gpu is None else f" on GPU {one.gpu}"
        problems.append(f"{one.name} failed{where}" + (f": {one.message}" if one.message else ""))
    problems += [f"GPU {gpu} has {links['down']} NVLinks down" for gpu, links in report.links.items() if links["down"]]
    problems += [f"no evidence: {name} was skipped" for name in untested(report.results)] + report.errors
    if not (problems or report.links or any(one.status != "Skip" for one in report.results)):
        problems.append("no evidence: every subtest was skipped")
    if not problems and report.links and not any(links["up"] for links in report.links.values()):
        problems.append("no evidence: no NVLink is up")
    read = {"version": report.version, "results": list(map(asdict, report.results)), "links": report.links}
    return read | {"problems": problems}, not problems


def read_discovery(text: str) -> dict[str, int]:
    """DCGM's ids by UUID."""
    _, *parts = re.split(r"^\|\s*(\d{1,4})\s*\|", text, flags=re.MULTILINE)
    uuids = (re.search(r"GPU-[0-9a-f-]{36}", part) for part in parts[1::2])
    return {uuid[0]: int(number) for number, uuid in zip(parts[::2], uuids, strict=True) if uuid}


def _read_json(report: DcgmReport, text: str) -> None:
    try:
        data = json_at(text, re.search(r'\{\s*"', text).start())  # type: ignore[union-attr]
        root = data.get("DCGM Diagnostic") or data["DCGM GPU Diagnostic"]
        report.version = data.get("metadata", {}).get("version") or data.get("version") or root.get("version")
        report.errors += [Message(root["runtime_error"])] if "runtime_error" in root else []
        for category in root.get("test_categories") or ():
            for test in category["tests"]:
                report.results += _json_results(category["category"], test)
    except (ValueError, LookupError, TypeError, AttributeError):
        report.errors.append(msg("the JSON is cut off, or not of a known form"))


def _json_results(category: str, test: dict[str, Any]) -> list[Subtest]:
    found, name, category = list[Subtest](), test["name"].strip()[:200], category.strip()[:200]
    for result in test.get("results") or ():
        if result.get("entity_group", "GPU") == "GPU":
            ids = next((result[key] for key in ("entity_id", "gpu_id", "gpu_ids") if key in result), "")
            found += _for_cards(Subtest(category, name, None, _status(result["status"]), _message(result)), str(ids))
    if summary := test.get("test_summary"):
        return _with_summary(found, Subtest(category, name, None, _status(summary["status"]), _message(summary)))
    return found


def _with_summary(of_cards: list[Subtest], summary: Subtest) -> list[Subtest]:
    """It stands for every card only where no card's own result accounts for it."""
    accounted = summary.status in ("Pass", "Skip", *(one.status for one in of_cards))
    return of_cards if of_cards and accounted else [*of_cards, summary]


def _status(text: str) -> str:
    if (status := "Skip" if text.lower() == "not run" else text.capitalize()) not in _STATUSES:
        raise ValueError(text)
    return status


def _message(result: dict[str, Any]) -> str:
    warnings = result.get("warnings") or []
    listed = warnings if isinstance(warnings, list) else [warnings]
    texts = (one["warning"] if isinstance(one, dict) else one for one in listed)
    return _joined(texts)


def _joined(texts: Iterable[str]) -> str:
    """Shortened, since each card's result holds a copy. evidence/dcgmi.txt has the whole."""
    return " ".join(" ".join(texts).split())[:_LONGEST_MESSAGE]


def _for_cards(result: Subtest, ids: str) -> list[Subtest]:
    """A failure that lists no card is that of the cards that its message names."""
    listed = re.findall(r"\d{1,4}", ids)
    if not listed and result.status in ("Warn", "Fail"):
        listed = re.findall(r"\bGPU (\d{1,4})\b", result.message)
    return [replace(result, gpu=gpu) for gpu in dict.fromkeys(map(int, listed)) or [None]]


def _read_table(report: DcgmReport, text: str) -> None:
    category, closed = "", False
    tests: list[tuple[str, str, list[list[str]]]] = []
    for line in map(str.strip, text.splitlines()):
        if heading := re.match(r"[+|]-+\s+(\w+)\s+-", line):
            category, closed = heading[1], False
        elif re.fullmatch(r"\+-+\+-+\+", line):
            closed = bool(tests)
        elif category and (row := re.fullmatch(r"\|([^|]*)\| ?(.*)\|", line)):
            label = row[1].strip()
            if category == "Metadata":
                report.version = row[2].strip() if label == "DCGM Version" else report.version
            elif label and not re.match(r"(Warning|Error|Info)\b(?! [A-Z][a-z])", label):
                tests.append((category, label, [["", row[2]]]))
            elif tests:
                tests[-1][2].append([label, row[2]])
        elif tests and not closed and line:
            report.errors.append(msg("a row cannot be read: {row}", row=line[:200]))
    for category, name, rows in tests:
        if not (results := _table_results(category, name, rows)):
            report.errors.append(msg("the result of {subtest} cannot be read", subtest=name))
        report.results += results
    report.errors += [] if closed else [msg("the table stops before its closing line")]


def _table_results(category: str, name: str, rows: list[list[str]]) -> list[Subtest]:
    statuses, remarks = [], list[list[str]]()
    for label, cell in rows:
        if own := re.fullmatch(rf"GPU ?(\d+): {_STATUS}", cell.strip()):
            statuses.append((own[2], own[1]))
        elif not label and (shared := re.fullmatch(rf"{_STATUS}(?: - (?:All|GPUs?: ([\d, ]+)))?", cell.strip())):
            statuses.append((shared[1], shared[2] or ""))
        elif label:
            remarks.append([label, cell])
        elif remarks and not re.fullmatch(r"GPU\d+: \w+", cell.strip()):
            remarks[-1].append(cell)
        elif cell.strip() and not re.fullmatch(r"\w+: (Pass|Skip)", cell.strip()):
            return []
    messages = [(label, _unwrapped(lines)) for label, *lines in remarks if not label.startswith("Info")]
    named = grouped(
        (gpu, text) for label, text in messages for gpu in set(re.findall(r"GPU ?(\d*)\b", f"{label} {text}"))
    )
    of_card = {gpu: _joined(texts) for gpu, texts in named.items()}
    results, of_all = [], _joined(text for _, text in messages)
    all_pass = all(status == "Pass" for status, _ in statuses)
    for status, ids in statuses:
        # Beside a result that is no pass, the warnings are that result's.
        message = of_card.get(ids.strip(), of_all) if status != "Pass" or all_pass else ""
        results.append(_for_cards(Subtest(category, name, None, _status(status), message), ids))
    flat = [one for each in results for one in each]
    # From version 4 the first row sums up those of the cards.
    if len(statuses) > 1 and not statuses[0][1]:
        return _with_summary(flat[len(results[0]) :], replace(results[0][0], gpu=None))
    return flat


def _unwrapped(lines: list[str]) -> str:
    """DCGM wraps in the middle of a word."""
    width = max(len(line.rstrip()) for line in lines)
    return " ".join("".join(line[:width] for line in lines).split())


def _read_links(report: DcgmReport, text: str) -> None:
    for gpu, states in re.findall(r"gpuId (\d{1,4}):\s*(.*)", text):
        if re.fullmatch(r"[UDX_ \t]+", states):
            report.links[int(gpu)] = {"up": states.count("U"), "down": states.count("D")}
        else:
            report.errors.append(msg("a row cannot be read: {row}", row=states[:200]))
    report.errors += [] if "Key:" in text else [msg("the output stops before its closing line")]
