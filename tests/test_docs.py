"""The docs' tables and examples are the code's. Run this file as a script to write the tables afresh."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import requires

import pytest

from fault_table import FAULTS
from pytest_gpuaccept.model.catalogue import METRICS
from pytest_gpuaccept.groups.nccl.collectives import SIZE_NAMES
from pytest_gpuaccept.core.names import GROUPS
from pytest_gpuaccept.profiles.loading import load_profile
from running import ROOT

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("README*.md"), *DOCS.glob("*.md")])
MARK = "<!-- The rest is written by tests/test_docs.py. -->\n"
BUILT_IN = {None: "", "zero": "0", "warn-zero": "0, warns", "always-zero": "always 0", "reference": "the reference"}


def metrics_tables():
    groups = {}
    for metric in METRICS.values():
        stem, _, last = metric.name.rpartition(".")
        if any_of := "<size>" if last in SIZE_NAMES.values() else "<cards>" if last.isdigit() else "":
            stem, last = (stem.rpartition(".")[0], metric.variant) if metric.variant else (stem, any_of)
        key = (
            stem if any_of or last == metric.variant else metric.name,
            metric.unit,
            metric.meaning,
            BUILT_IN[metric.built_in],
        )
        groups.setdefault(metric.group, {}).setdefault((*key, any_of), {})[last] = None
    lines = []
    for group in sorted(groups, key=lambda group: (*GROUPS, "").index(group)):
        lines += [
            "",
            f"## {group or 'Around every load'}",
            "",
            "| Metric | Unit | Meaning | Built-in limit |",
            "|---|---|---|---|",
        ]
        for (name, *cells, any_of), variants in groups[group].items():
            if name not in METRICS:
                name += f".{next(iter(variants))}" if len(variants) == 1 else f".{{{', '.join(variants)}}}"
                name += ".<size>" * (any_of == "<size>")
            lines.append(f"| `{name}` | {' | '.join(cells)} |")
    return lines


def faults_table():
    lines = ["", "| Planted fault | Check that fails | On | Verdict | Cause |", "|---|---|---|---|---|"]
    for fault in FAULTS:
        checks = ", ".join(dict.fromkeys(f"`{case.partition('[')[0]}`" for case in fault.fails.split()))
        one = "that pair" if ">" in fault.subjects else "every card" if " " in fault.subjects else "that card"
        parts = {"host": "the host", "gpus": "the cards together", "numa": "that node", "mlx": "that port"}
        subject = next((words for start, words in parts.items() if fault.subjects.startswith(start)), one)
        lines.append(f"| {fault.name} | {checks} | {subject} | {fault.verdict} | `{fault.cause}` |")
    return lines


TABLES = {"metrics.md": metrics_tables, "faults.md": faults_table}


def current_text(page):
    return (DOCS / page).read_text().partition(MARK)[0] + MARK + "\n".join(TABLES[page]()) + "\n"


@pytest.mark.parametrize("page", TABLES)
def test_a_generated_table_is_current(page):
    assert (DOCS / page).read_text() == current_text(page), "run: python tests/test_docs.py"


def examples(language):
    return [
        pytest.param(page, text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))
    ]


@pytest.mark.parametrize(("page", "text"), examples("toml"))
def test_each_documented_profile_loads(page, text, tmp_path):
    (tmp_path / "ours.toml").write_text(text)
    (tmp_path / "bare.toml").write_text("\n".join(["format = 1", *re.findall(r"^extends.*", text, re.MULTILINE)]))
    ours, bare = (
        load_profile(str(tmp_path / name)).model_dump(exclude={"name"}) for name in ("ours.toml", "bare.toml")
    )
    assert ours != bare
    assert (ours["expect"]["gpu_count"] == 8) == ("gpu_count = 8" in text or "-x8" in text)


@pytest.mark.parametrize(("page", "text"), examples("python"))
def test_each_documented_site_check_runs_under_its_pages_profile(page, text, bare_server, accept, site, dock):
    profile = re.search(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)[1]
    (dock / "ours.toml").write_text(re.sub(r"extends = .*", 'extends = "cpu"', profile))
    names = " or ".join(re.findall(r"def (test_\w+)", text))
    run = accept(bare_server, site(text), "-k", names, profile="ours.toml")
    assert run.verdict == "PARTIAL"
    assert {m["outcome"] for m in run.record["measurements"] if m["metric"].startswith("custom.")} == {"passed"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_documented_wheelhouse_holds_every_dependency_but_torch():
    needed = {re.match(r"[\w-]+", line)[0] for line in requires("pytest-gpuaccept") if "extra ==" not in line}
    command = re.search(r"pip download.*?```", (DOCS / "installing.md").read_text(), re.DOTALL)[0]
    assert needed - set(command.split()) == {"torch"}


def test_the_jenkinsfile_fails_a_build_that_is_only_partial_and_finds_the_run_folder(tmp_path):
    pipeline = (ROOT / "Jenkinsfile").read_text().replace("${env.BUILD_NUMBER}", "7")
    command = re.search(r"sh 'python3(.*)'", pipeline)[1]
    env = os.environ | {"PROFILE": "cpu", "BUILD_NUMBER": "7", "PYTEST_ADDOPTS": "-k test_processors"}
    built = subprocess.run(
        ["sh", "-c", shlex.quote(sys.executable) + command], cwd=tmp_path, env=env, capture_output=True
    )
    assert (built.returncode, b"PARTIAL: " in built.stdout) == (1, True)
    assert len(list(tmp_path.glob(re.search(r'testResults: "(.*?)"', pipeline)[1]))) == 1
    assert list(tmp_path.glob(re.search(r'artifacts: "(.*?)"', pipeline)[1] + "/report.html"))


if __name__ == "__main__":
    for name in TABLES:
        (DOCS / name).write_text(current_text(name))
