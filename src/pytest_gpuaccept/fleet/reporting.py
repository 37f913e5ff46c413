"""A fleet's page, JUnit file, CSV and terminal summary."""

import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from html import escape
from os.path import relpath
from pathlib import Path

from pytest_gpuaccept.core import msg
from pytest_gpuaccept.core.record import WHOLE_RUN, Case
from pytest_gpuaccept.fleet.dispatcher import print_line
from pytest_gpuaccept.fleet.locate import SEND_BACK, FoundRun
from pytest_gpuaccept.fleet.merging import Fleet, merge
from pytest_gpuaccept.fleet.node_sets import fold
from pytest_gpuaccept.fleet.summary import CSV_COLUMNS
from pytest_gpuaccept.reports import junit
from pytest_gpuaccept.reports.charts.figures import histogram
from pytest_gpuaccept.reports.csv_files import csv_lines
from pytest_gpuaccept.reports.files import as_bad_input, replace_file, replacing
from pytest_gpuaccept.reports.pages import link, render
from pytest_gpuaccept.reports.states import running_order
from pytest_gpuaccept.reports.terminal import listed
from pytest_gpuaccept.reports.text import printable

_MOST_CHANGES = 10


def report_fleet(found: Sequence[FoundRun], folder: Path, language: str, junit_copy: Path | None, strict: bool) -> int:
    """Writes the files and prints the summary. Returns the exit code."""
    with as_bad_input("--hw-report-dir", folder), tempfile.TemporaryDirectory(prefix=".parts-", dir=folder) as spool:
        fleet = merge(found, Path(spool))
        replace_file(folder / SEND_BACK, printable(fold(fleet.hosts_with("REJECTED"))) + "\n")
        replace_file(folder / "report.html", _page(fleet, folder, language))
        with replacing(folder / "measurements.csv") as file:
            file.write(csv_lines(CSV_COLUMNS))
            for label, host in fleet.hosts.items():
                cell = csv_lines([label, ""]).removesuffix(",\n")
                file.write(Path(spool, f"{host.token}.csv").read_text(encoding="utf-8").replace(host.token, cell))
        # The user's copy first, so that the folder's is never green where that could not be written.
        for path in filter(None, (junit_copy, folder / "junit.xml")):
            with replacing(path) as file:
                file.writelines(_junit(fleet, Path(spool), strict))
    for line in (*_summary_lines(fleet), f"Report: {folder / 'report.html'}"):
        print_line(line)
    return int(any(host.fails_the_build for host in fleet.hosts.values()) or (strict and fleet.verdict != "ACCEPTED"))


def _summary_lines(fleet: Fleet) -> Iterator[str]:
    causes = [f"{fold(hosts)}: {text}" for cause in fleet.causes() for text, hosts in cause.texts.items()]
    yield from listed("Causes", causes)
    yield from listed("Judged again", list(_rejudgement_lines(fleet)))
    outliers = [f"{one.host} {one.subject}: {one.text}" for one in fleet.outliers()]
    yield from listed("Within their limits, but far from their peers", outliers)
    differing = fleet.differing_versions().items()
    versions = [f"{name}: {version} on {hosts}" for name, seen in differing for version, hosts in seen.items()]
    yield from listed("Versions that differ", versions)
    yield from listed("Notes", list(fleet.notes()))
    yield from listed("Not covered", [f"{hosts}: {gap}" for gap, hosts in fleet.not_covered().items()])
    yield f"{fleet.verdict}: {len(fleet.hosts)} hosts ({fleet.tally})"
    for title, hosts in (("Send back", fleet.hosts_with("REJECTED")), ("Test again", fleet.hosts_with("INCOMPLETE"))):
        if hosts:
            yield f"{title}: {fold(hosts)}"


def _rejudgement_lines(fleet: Fleet) -> Iterator[str]:
    for (text, changes), hosts in fleet.rejudgements().items():
        yield f"{hosts}: {text}"
        yield from (f"  {change}" for change in changes[:_MOST_CHANGES])
        if len(changes) > _MOST_CHANGES:
            yield f"  and {len(changes) - _MOST_CHANGES} more, which the page lists"


def _junit(fleet: Fleet, spool: Path, strict: bool) -> Iterator[str]:
    yield junit.HEAD
    for label, host in fleet.hosts.items():
        # Jenkins would take a dot for the end of a package.
        name = escape(printable(label).replace(".", "_"))
        yield (spool / f"{host.token}.xml").read_text(encoding="utf-8").replace(host.token, name)
    partial = [host.name for host in fleet.hosts.values() if host.verdict == "PARTIAL" and not host.fails_the_build]
    if strict and partial:
        message = msg("PARTIAL is not enough under --hw-strict: {hosts}", hosts=fold(partial))
        case = Case(id=WHOLE_RUN, outcome="failed", message=message)
        yield junit.suite("gpuaccept", [case], {"verdict": fleet.verdict}, {})
    yield junit.TAIL


def _page(fleet: Fleet, folder: Path, language: str) -> str:
    present = {group for host in fleet.hosts.values() for group in host.groups}
    groups = [group for group in running_order() if group in present]
    links = {label: link(relpath(host.page, folder.resolve())) for label, host in fleet.hosts.items() if host.page}
    content = {"fleet": fleet, "groups": groups, "links": links, "fold": fold, "histogram": histogram}
    return render("fleet.html.j2", language, time=datetime.now().astimezone().isoformat(" ", "seconds"), **content)
