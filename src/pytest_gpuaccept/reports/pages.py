"""report.md and report.html."""

import os
import re
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pytest_gpuaccept.core import N_, format_number, grouped, join, msg, with_asides
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.reports import inventory, load_table, overview, states, tables
from pytest_gpuaccept.reports.charts.figures import figures
from pytest_gpuaccept.reports.charts.timeline import timelines
from pytest_gpuaccept.reports.checksums import SUMS, digest, files_of
from pytest_gpuaccept.reports.text import markdown_text, printable
from pytest_gpuaccept.reports.traces import read_traces
from pytest_gpuaccept.reports.translation import lookup, translator

_BESIDE_THE_PAGE = ("run.json", "report.md", "junit.xml", "measurements.csv", "telemetry.csv", SUMS)
_PYTEST_HTML = re.compile(r"(?P<styles><style.*?</style>).*?<body>(?P<body>.*)</body>", re.DOTALL)


class Section:
    """One group's results. The group is empty for what belongs to no check."""

    def __init__(self, run: Run, group: str, state: str) -> None:
        self.group, self.state = group, state
        cases = {case.id: case for case in run.cases if case.group == group}
        self.failures = [case for case in cases.values() if case.outcome in ("failed", "waived")]
        self.skips = tables.skips(cases.values())
        self.measurements = [measured for measured in run.measurements if measured.check in cases]
        by_notability = grouped((tables.is_notable(run, measured), measured) for measured in self.measurements)
        self.notable = tables.fact_rows(seen for seen in run.observations if seen.check in cases)
        self.notable += tables.rows(run, by_notability.get(True, []))
        self.notable.sort(key=lambda row: row.outcome not in ("failed", "waived"))
        self.rest = by_notability.get(False, [])


def markdown(run: Run, language: str) -> str:
    return render("report.md.j2", language, **_views(run, language))


class HtmlReport:
    """Drawn once, whatever the count of copies."""

    def __init__(self, run: Run, language: str, folder: Path, pytest_page: str = "") -> None:
        """`pytest_page` is pytest-html's own. It needs scripts, so it is folded away below the report."""
        translate, embedded = translator(language), _PYTEST_HTML.search(pytest_page)
        evidence = [name for name in files_of(folder) if name.startswith("evidence/")]
        self._language, self._folder = language, folder
        self._content = _views(run, language) | {
            "figures": partial(figures, run, translate=translate),
            "timelines": list(timelines(run, read_traces(folder / "telemetry.csv"), lookup(language))),
            "files": [*_BESIDE_THE_PAGE, *evidence],
            "digest": digest(folder / "run.json") if (folder / "run.json").is_file() else "",
            "pytest_styles": embedded["styles"] if embedded else "",
            # Only its style sheet, which Jenkins drops, would hide the notice that tests are still running.
            "pytest_body": embedded["body"].replace('class="summary__reload"', "hidden") if embedded else "",
        }

    def page(self, path: Path) -> str:
        to_folder = Path(os.path.relpath(self._folder.resolve(), path.parent.resolve()))
        return render("report.html.j2", self._language, link=partial(link, to_folder), **self._content)


def link(*parts: str | Path) -> str:
    """Relative, and never taken for a scheme."""
    return quote(os.fsencode(Path(*parts)))


def render(template: str, language: str, **content: object) -> str:
    """In a template, `_` looks a fixed text up, and `t` translates a Message."""
    fixed, translate = lookup(language), translator(language)
    wording = {"_": fixed, "t": translate, "colon": fixed(N_(": ")), "aside": lambda x: translate(with_asides("", x))}
    return printable(_environment().get_template(template).render(language=language, **wording, **content))


def _views(run: Run, language: str) -> dict[str, object]:
    profile_notes = {note for profile in (run.profile, *run.card_profiles.values()) for note in profile.notes}
    length = run.ended and timedelta(seconds=round(run.ended.timestamp() - run.started.timestamp()))
    groups = states.group_states(run)
    shown = {group: state for group, state in groups.items() if state != "deselected"}
    for whole in (case for case in run.cases if not case.group and case.outcome in ("failed", "waived")):
        shown[""] = states.case_state(whole.outcome, whole.kind)
    return {
        "run": run,
        "time": run.started.isoformat(" ", "seconds") + (f" ({length})" if length else ""),
        "groups": groups,
        "sections": [Section(run, group, state) for group, state in shown.items()],
        "lists": {
            N_("Not covered"): run.not_covered,
            N_("Warnings"): overview.warnings(run),
            N_("Overrides"): [f"--hw-set={override}" for override in run.overrides],
            N_("Notes"): [lookup(language)(note) if note in profile_notes else note for note in overview.notes(run)],
        },
    }


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pytest_gpuaccept.reports"),
        autoescape=select_autoescape(["html.j2"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    dashed_span = partial(re.sub, r"(?<=\d) to (?=-?\d)", "–")
    environment.filters |= {"text": markdown_text, "number": format_number, "span": dashed_span}
    environment.globals |= {
        "inventory": inventory, "load_table": load_table, "overview": overview, "states": states, "tables": tables,
        "join": join, "msg": msg,
    }  # fmt: skip
    return environment
