"""Read what dcgmi prints, from DCGM 2 to 4: a diagnostic as JSON or as a table, link states, and the list of cards."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pytest_gpuaccept.core import Message, grouped, msg
from pytest_gpuaccept.core.input_limits import json_at
from pytest_gpuaccept.core.line_prefixes import plain_output
from pytest_gpuaccept.groups.dcgm.errors import DcgmError
from pytest_gpuaccept.groups.dcgm.results import DEPLOYMENT, DcgmReport, Subtest, untested

_STATUSES = ("Pass", "Skip", "Warn", "Fail")
_STATUS = r"(Pass|Skip|Warn|Fail|Not Run)"
_HEADING = re.compile(r"\|\s*Diagnostic\s*\|\s*Result")
_REMARK = r"(Warning|Error|Info)\b(?! [A-Z][a-z])"
_A_ROW = re.compile(
    rf"^[ \t]{{0,20}}\|(?: {_REMARK}[^|\n]{{0,60}}\||[^|\n]{{1,80}}\| (?:GPU ?\d+: )?{_STATUS}\b)", re.MULTILINE
)
# For the rows of a fragment that begins below their subtest's name.
_UNNAMED = "a subtest"
_MOST_ERRORS, _LONGEST_ERROR = 16, 4000


def read_dcgmi(text: str) -> DcgmReport:
    report, text = DcgmReport(), plain_output(text)
    if re.search(r'"DCGM (GPU )?Diagnostic"', text):
        _read_json(report, text)
    elif _HEADING.search(text) or _A_ROW.search(text):
        _read_table(report, text)
    elif "NvLink Link Status" in text or re.search(r"\bgpuId \d+:", text):
        _read_links(report, text)
    report.errors += map(Message, re.findall(r"^[ \t]*(Error: .*\S)", text, re.MULTILINE))
    if not (report.results or report.links or report.errors):
        report.errors.append(msg("no result table found"))
    return report


def parse_dcgmi(text: str) -> tuple[dict[str, Any], bool]:
    report = read_dcgmi(text)
    found = grouped((one.finding, one) for one in report.results)
    problems = [_described(one, "failed") for one in found.get("failed", ())]
    for one in sorted(found.get("no evidence", ()), key=lambda one: one.follows_another):
        problems.append("no evidence: " + _described(one, "failed" if one.category == DEPLOYMENT else "gave no result"))
    problems += [f"GPU {gpu} has {links['down']} NVLinks down" for gpu, links in report.links.items() if links["down"]]
    problems += [f"no evidence: {name} was skipped" for name in untested(report.results)] + report.errors
    if not (problems or report.links or found.keys() - {"skipped"}):
        problems.append("no evidence: every subtest was skipped")
    if not problems and report.links and not any(links["up"] for links in report.links.values()):
        problems.append("no evidence: no NVLink is up")
    keys = ("category", "name", "gpu", "status", "message", "finding")
    results = [{key: getattr(one, key) for key in keys} for one in report.results]
    return {"version": report.version, "results": results, "links": report.links, "problems": problems}, not problems


def _described(one: Subtest, what: str) -> str:
    where = "" if one.gpu is None else f" on GPU {one.gpu}"
    return f"{one.name} {what}{where}" + (f": {one.message}" if one.message else "")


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
                report.results += _with_followers(_json_results(category["category"], test))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        report.errors.append(msg("the JSON is cut off, or not of a known form"))


def _json_results(category: str, test: dict[str, Any]) -> list[Subtest]:
    found, name, category = list[Subtest](), test["name"].strip()[:200], category.strip()[:200]
    for result in test.get("results") or ():
        if result.get("entity_group", "GPU") == "GPU":
            ids = next((result[key] for key in ("entity_id", "gpu_id", "gpu_ids") if key in result), "")
            found += _for_cards(Subtest(category, name, None, _status(result["status"]), _errors(result)), str(ids))
    if summary := test.get("test_summary"):
        return _with_summary(found, Subtest(category, name, None, _status(summary["status"]), _errors(summary)))
    return found


def _with_summary(of_cards: list[Subtest], summary: Subtest) -> list[Subtest]:
    """It stands for every card only where no card's own result accounts for it."""
    if summary.status in ("Pass", "Skip"):
        accounted = not summary.errors or any(one.errors for one in of_cards)
    else:
        accounted = summary.status in (one.status for one in of_cards)
    if accounted and summary.errors and not any(one.errors for one in of_cards):
        return [replace(one, errors=summary.errors) if one.status == summary.status else one for one in of_cards] or [
            summary
        ]
    return of_cards if of_cards and accounted else [*of_cards, summary]


def _with_followers(results: list[Subtest]) -> list[Subtest]:
    """Of one subtest. One card's error can mark them all Fail."""
    told = [one for one in results if one.status == "Fail" and one.errors]
    if told and (told[0].category == DEPLOYMENT or all(one.finding != "failed" for one in told)):
        return [replace(one, follows_another=one.status == "Fail" and not one.errors) for one in results]
    return results


def _status(text: str) -> str:
    if (status := "Skip" if text.lower() == "not run" else text.capitalize()) not in _STATUSES:
        raise ValueError(text)
    return status


def _errors(result: dict[str, Any]) -> tuple[DcgmError, ...]:
    warnings = result.get("warnings") or []
    listed = (
        one if isinstance(one, dict) else {"warning": one}
        for one in (warnings if isinstance(warnings, list) else [warnings])
    )
    keys = ("error_id", "error_category", "error_severity")
    return _kept(DcgmError(one["warning"], *(one.get(key) and int(one[key]) for key in keys)) for one in listed)


def _kept(errors: Iterable[DcgmError]) -> tuple[DcgmError, ...]:
    tidy = (replace(error, text=" ".join(error.text.split())[:_LONGEST_ERROR]) for error in errors)
    return tuple(dict.fromkeys(error for error in tidy if error.text or error.id))[:_MOST_ERRORS]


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
        elif not (closed or _HEADING.match(line)) and (row := re.fullmatch(r"\|([^|]*)\| ?(.*)\|", line)):
            label = row[1].strip()
            if category == "Metadata" or label.endswith((" Version", " Detected")):
                report.version = row[2].strip() if label == "DCGM Version" else report.version
            elif label and not re.match(_REMARK, label):
                tests.append((category, label, [["", row[2]]]))
            elif tests:
                tests[-1][2].append([label, row[2]])
            elif label or re.search(_STATUS, row[2]):
                tests.append((category, _UNNAMED, [[label, row[2]]]))
        elif tests and not closed and line:
            report.errors.append(msg("a row cannot be read: {row}", row=line[:200]))
    for category, name, rows in tests:
        if not (results := _table_results(category, name, rows)):
            report.errors.append(msg("the result of {subtest} cannot be read", subtest=name))
        report.results += _with_followers(results)
    report.errors += [] if _HEADING.search(text) else [msg("the table is not whole: its heading is missing")]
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
    if name == _UNNAMED and messages and not statuses:
        statuses = [("Fail", "")]
    # By the card that its label names, or else its text; under None where neither does.
    errors = grouped(
        (gpu, DcgmError(text)) for label, text in messages for gpu in _named(label) or _named(text) or [None]
    )
    all_pass = all(status == "Pass" for status, _ in statuses)
    results = []
    for status, ids in statuses:
        for one in _for_cards(Subtest(category, name, None, _status(status)), ids):
            own_errors = [*errors.get(one.gpu, ()), *errors.get(None, ())]
            if one.gpu is None:
                own_errors = [DcgmError(text) for _, text in messages]
            elif status == "Pass" and not all_pass:
                # Beside a result that is no pass, only a warning under this card's own label is not that result's.
                own_errors = [DcgmError(text) for label, text in messages if one.gpu in _named(label)]
            results.append(replace(one, errors=_kept(own_errors)))
    # From version 4 the first row sums up those of the cards.
    if len(statuses) > 1 and not statuses[0][1]:
        return _with_summary(results[1:], results[0])
    return [own for one in results for own in ([one] if one.gpu is not None else _by_named_card(one))]


def _by_named_card(result: Subtest) -> list[Subtest]:
    """For a row that lists no card. Each error is that of the cards that it names."""
    named = grouped((gpu, error) for error in result.errors for gpu in _named(error.text) or [None])
    own = [replace(result, gpu=gpu, errors=tuple(errors)) for gpu, errors in named.items()]
    if result.status in ("Warn", "Fail") or None in named:
        return own or [result]
    return [replace(result, errors=()), *own]


def _named(text: str) -> list[int | None]:
    return list(dict.fromkeys(map(int, re.findall(r"\bGPU:? ?(\d{1,4})\b", text))))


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
    report.errors += [] if "NvLink Link Status" in text else [msg("the table is not whole: its heading is missing")]
    report.errors += [] if "Key:" in text else [msg("the output stops before its closing line")]
