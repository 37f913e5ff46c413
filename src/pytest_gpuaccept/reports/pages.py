"""report.md, and the summary that heads report.html."""

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pytest_gpuaccept.model.record import Measurement, Run
from pytest_gpuaccept.reports import load_table, tables
from pytest_gpuaccept.reports.text import markdown_text, printable
from pytest_gpuaccept.reports.words import translator


def markdown(run: Run, language: str) -> str:
    return _render("report.md.j2", run, language)


def html_summary(run: Run, language: str) -> str:
    by_check: dict[str, list[Measurement]] = {}
    for measured in run.measurements:
        by_check.setdefault(measured.check.partition("::")[2], []).append(measured)
    details = {check: [tables.row(run, [one]) for one in group] for check, group in by_check.items()}
    return printable(_render("summary.html.j2", run, language, details=details))


def _render(template: str, run: Run, language: str, **more: object) -> str:
    environment = Environment(
        loader=PackageLoader("pytest_gpuaccept.reports"),
        autoescape=select_autoescape(["html.j2"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = markdown_text
    lists = {
        "Causes": [cause.text for cause in run.causes],
        "Warnings": tables.warnings(run),
        "Not covered": run.not_covered,
        "Overrides": run.overrides,
        "Notes": run.notes,
    }
    return environment.get_template(template).render(
        run=run, tables=tables, load_table=load_table, lists=lists, _=translator(language), **more
    )
