"""report.md and report.html."""

import os
import re
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pytest_gpuaccept.core.messages import N_, join, msg, with_asides
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.core.units import format_number
from pytest_gpuaccept.reports import inventory, load_table, overview, states, tables
from pytest_gpuaccept.reports.charts.figures import figures
from pytest_gpuaccept.reports.charts.timeline import timelines
from pytest_gpuaccept.reports.checksums import SUMS, digest, files_of
from pytest_gpuaccept.reports.sections import sections
from pytest_gpuaccept.reports.text import markdown_text, printable
from pytest_gpuaccept.reports.traces import read_traces
from pytest_gpuaccept.reports.translation import lookup, translator

_BESIDE_THE_PAGE = ("run.json", "report.md", "junit.xml", "measurements.csv", "telemetry.csv", SUMS)
_PYTEST_HTML = re.compile(r"(?P<styles><style.*?</style>).*?<body>(?P<body>.*)</body>", re.DOTALL)


def markdown(run: Run, language: str) -> str:
    return render("report.md.j2", language, **_views(run, language))


class HtmlReport:
    """Drawn once, whatever the count of copies."""

    def __init__(self, run: Run, language: str, folder: Path, of_pytest_html: str = "") -> None:
        """`of_pytest_html` is that plugin's own page. It needs scripts, so it is folded away below the report."""
        translate, theirs = translator(language), _PYTEST_HTML.search(of_pytest_html)
        evidence = [name for name in files_of(folder) if name.startswith("evidence/")]
        self._language, self._folder = language, folder
        self._content = _views(run, language) | {
            "figures": partial(figures, run, translate=translate),
            "timelines": list(timelines(run, read_traces(folder / "telemetry.csv"), lookup(language))),
            "files": [*_BESIDE_THE_PAGE, *evidence],
            "digest": digest(folder / "run.json") if (folder / "run.json").is_file() else "",
            "pytest_styles": theirs["styles"] if theirs else "",
            # Only its style sheet, which Jenkins drops, would hide the notice that tests are still running.
            "pytest_body": theirs["body"].replace('class="summary__reload"', "hidden") if theirs else "",
        }

    def page(self, path: Path) -> str:
        to_folder = Path(os.path.relpath(self._folder.resolve(), path.parent.resolve()))
        links = partial(link, to_folder)
        return render("report.html.j2", self._language, link=links, **self._content)


def link(*parts: str | Path) -> str:
    """Relative, and never taken for a scheme."""
    return quote(os.fsencode(Path(*parts)))


def render(template: str, language: str, **content: object) -> str:
    """In a template, `_` looks a fixed text up, and `t` translates a Message."""
    fixed, translate = lookup(language), translator(language)
    wording = {"_": fixed, "t": translate, "colon": fixed(N_(": ")), "aside": lambda x: translate(with_asides("", x))}
    return printable(_environment().get_template(template).render(language=language, **wording, **content))


def _views(run: Run, language: str) -> dict[str, object]:
    of_profiles = {note for profile in (run.profile, *run.card_profiles.values()) for note in profile.notes}
    length = run.ended and timedelta(seconds=round(run.ended.timestamp() - run.started.timestamp()))
    return {
        "run": run,
        "time": run.started.isoformat(" ", "seconds") + (f" ({length})" if length else ""),
        "groups": states.group_states(run),
        "sections": sections(run),
        "lists": {
            N_("Not covered"): run.not_covered,
            N_("Warnings"): overview.warnings(run),
            N_("Overrides"): [f"--hw-set={override}" for override in run.overrides],
            N_("Notes"): [lookup(language)(note) if note in of_profiles else note for note in overview.notes(run)],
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
    environment.filters |= {
        "text": markdown_text,
        "number": format_number,
        "span": partial(re.sub, r"(?<=\d) to (?=-?\d)", "–"),
    }
    environment.globals |= {
        "inventory": inventory, "load_table": load_table, "overview": overview, "states": states, "tables": tables,
        "join": join, "msg": msg,
    }  # fmt: skip
    return environment
