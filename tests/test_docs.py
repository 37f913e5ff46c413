"""The docs' tables, schemas and examples agree with the code. Run this file as a script to regenerate them."""

import json
import re
from functools import cache

import pytest
from jsonschema import Draft202012Validator

from fault_table import FAULTS
from pytest_gpuaccept.core import grouped
from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.messages import Action
from pytest_gpuaccept.core.record_file import encode_run
from pytest_gpuaccept.core.registry import registry
from pytest_gpuaccept.evaluation.reevaluate import reevaluate
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.groups.nccl.spec import SIZE_NAMES
from pytest_gpuaccept.profiles.files import read_table
from pytest_gpuaccept.profiles.loading import as_toml, load_profile
from pytest_gpuaccept.reports.checksums import has_sums
from pytest_gpuaccept.reports.saved_run import open_run
from pytest_gpuaccept.vendors.nvidia.xids import SXIDS, XIDS, XIDS_BY_TEXT
from records import released, released_run
from running import ROOT, TESTS
from schemas import as_json, canonical, profile_schema, record_schema

DOCS = ROOT / "docs"
REFERENCE = DOCS / "reference"
EXAMPLE = DOCS / "example"
MANUAL = sorted(page for page in DOCS.rglob("*.md") if not page.is_relative_to(EXAMPLE))
PAGES = [*sorted(ROOT.glob("README*.md")), *MANUAL]
REGENERATE = "run: python tests/test_docs.py"
MARK = "<!-- The rest is written by tests/test_docs.py. -->\n"
BUILT_IN = {None: "", "zero": "0", "warn-zero": "0, warns", "always-zero": "always 0", "reference": "the reference"}


def metrics_tables():
    groups, metrics = {}, registry().metrics
    for metric in metrics.values():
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
    for group in sorted(groups, key=lambda group: (*registry().groups, "").index(group)):
        lines += [
            "",
            f"## {group or 'Around every load'}",
            "",
            "| Metric | Unit | Meaning | Built-in limit |",
            "|---|---|---|---|",
        ]
        for (name, *cells, any_of), variants in groups[group].items():
            if name not in metrics:
                name += f".{next(iter(variants))}" if len(variants) == 1 else f".{{{', '.join(variants)}}}"
                name += ".<size>" * (any_of == "<size>")
            lines.append(f"| `{name}` | {' | '.join(cells)} |")
    return lines


def faults_table():
    lines = ["", "| Planted fault | Check that fails | On | Verdict | Cause |", "|---|---|---|---|---|"]
    for fault in FAULTS:
        checks = ", ".join(dict.fromkeys(f"`{case.partition('[')[0]}`" for case in fault.fails.split()))
        one = "that pair" if ">" in fault.subjects else "every card" if " " in fault.subjects else "that card"
        parts = {"host": "the host", "gpus": "all cards", "numa": "that node", "mlx": "that port"}
        subject = next((words for start, words in parts.items() if fault.subjects.startswith(start)), one)
        lines.append(f"| {fault.name} | {checks} | {subject} | {fault.verdict} | `{fault.cause}` |")
    return lines


def xids_table():
    by_text = ((number, code) for number, (_, code) in XIDS_BY_TEXT.items())
    listed = [*(("Xid", *one) for one in sorted([*XIDS.items(), *by_text])), *(("SXid", *one) for one in SXIDS.items())]
    lines = ["", "| Event | Meaning | Class | Action | Source |", "|---|---|---|---|---|"]
    for (name, code), numbers in grouped(((name, code), str(number)) for name, number, code in listed).items():
        cells = (code.meaning, code.severity.partition("_")[2], f"`{code.remedy.action.value}`", code.source)
        lines.append(f"| {name} {', '.join(numbers)} | {' | '.join(cells)} |")
    return lines


TABLES = {"kernel-log.md": xids_table, "metrics.md": metrics_tables, "faults.md": faults_table}
SCHEMAS = {"profile.schema.json": profile_schema, "run.schema.json": record_schema}


def current_text(page):
    return (REFERENCE / page).read_text().partition(MARK)[0] + MARK + "\n".join(TABLES[page]()) + "\n"


@pytest.mark.parametrize("page", TABLES)
def test_a_generated_table_is_current(page):
    assert (REFERENCE / page).read_text() == current_text(page), REGENERATE


@cache
def validator(name):
    return Draft202012Validator(json.loads((REFERENCE / name).read_text()))


def schema_errors(name, document):
    return [f"{error.json_path}: {error.message[:200]}" for error in validator(name).iter_errors(document)]


def profile_errors(file):
    # JSON has no dates, so a TOML validator reads them as text.
    return schema_errors("profile.schema.json", json.loads(json.dumps(read_table(file), default=str)))


def record_errors(text):
    """Of one measurement for each metric and outcome, since jsonschema is slow."""
    record = json.loads(text)
    record["measurements"] = list({(m["metric"], m["outcome"]): m for m in record["measurements"]}.values())
    record["cases"] = list({(case["check"], case["outcome"]): case for case in record["cases"]}.values())
    record["card_profiles"] = dict(list(record["card_profiles"].items())[:1])
    return schema_errors("run.schema.json", record)


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_is_current(name):
    Draft202012Validator.check_schema(validator(name).schema)
    assert canonical(validator(name).schema) == canonical(SCHEMAS[name]()), REGENERATE


def test_schemas_are_compared_without_order_and_titles_but_with_every_key():
    one = {"title": "A", "required": ["a", "b"], "properties": {"description": {"title": "B", "enum": [1, 2]}}}
    other = {"properties": {"description": {"enum": [2, 1]}}, "required": ["b", "a"]}
    assert canonical(one) == canonical(other) != canonical(other | {"properties": {}})


def test_the_shipped_and_the_stand_ins_profiles_fit_the_schema(tmp_path):
    (resolved := tmp_path / "resolved.toml").write_text(as_toml(load_profile("h100-sxm-x8")))
    files = [*ROOT.glob("hwprofiles/**/*.toml"), *TESTS.glob("standins/*.toml"), resolved]
    assert {file.name: errors for file in files if (errors := profile_errors(file))} == {}


@pytest.mark.parametrize(
    "line",
    [
        'limits."gemm.bf16" = "600 TFLOPS"',
        "limits.gemm.bf16.min = 600",
        'limits."gemm.bf16.min" = 600',
        "limits.gemm.fp64 = false",
        'limits.nccl."all_reduce.2GiB" = [{ min = 400, when.gpus = 8 }, 300]',
        'metrics.custom.fft.unit = "s"\nlimits.custom.fft.max = "5 ms"',
        'peak.gemm.bf16 = "1 PFLOPS"',
        'limits."gemm_spread.*" = { max = "5%" }',
        'limits.nccl_deviation_of_mean."*".2GiB.max = 3',
        'clauses = [{ id = "4.2", text = "BF16", metrics = ["gemm.bf16"] }]',
        "expect = { driver = 580, memory = false, serial = { gpu0 = ['1', '2'] } }",
        'workload.stress = { duration = "1 min", rest = { quick = 2 } }',
        'workload.nccl.sizes = [1, "2 GiB"]',
        'site = { rdma_ports = "mlx5_*", values.anything = [1] }',
    ],
)
def test_the_schema_takes_each_form_that_the_loader_takes(line, tmp_path):
    (file := tmp_path / "ours.toml").write_text(f'extends = ["generic", "h100-sxm"]\n{line}')
    load_profile(str(file))
    assert profile_errors(file) == []


@pytest.mark.parametrize(
    "line",
    [
        'extend = "t4"',
        'level = "burnin"',
        'require = ["compte"]',
        "expect.gpu_cuont = 8",
        "workload.stress.duraton = 60",
        "workload.stress.duration.burnin = 60",
        'workload.stress.duration = "long"',
        "workload.deadline = 0",
        'limits."gemm.bf61" = 600',
        "limits.gem.bf16 = 600",
        'limits."gemm.bf16" = { mni = 600 }',
        'limits."gemm.bf16" = { min = 600, severty = "warn" }',
        'limits."gemm.bf16" = true',
        'peak."gemm.bf61" = 989',
        'metrics."custom.fft".unti = "s"',
        'clauses = [{ id = "4.2", metrics = ["gemm.bf16"] }]',
        'site.tools.hpgc.path = "/opt"',
        'waivers = [{ metric = "gemm.fp64", reason = "agreed" }]',
    ],
)
def test_the_schema_refuses_a_mistake_as_the_loader_does(line, tmp_path):
    (file := tmp_path / "ours.toml").write_text(f'extends = "h100-sxm"\n{line}')
    with pytest.raises(BadInput):
        load_profile(str(file))
    assert profile_errors(file)


@pytest.mark.parametrize("file", [EXAMPLE / "run.json", TESTS / "data/format-1-run.json"], ids=lambda file: file.name)
def test_a_saved_record_fits_the_schema(file):
    assert record_errors(file.read_bytes()) == []


@pytest.mark.parametrize(
    "name", sorted({file.name.removesuffix(".json.xz") for file in TESTS.glob("data/released/*.json.xz")} - {"healthy"})
)
def test_a_released_record_fits_the_schema(name):
    assert record_errors(released(name)) == []


def test_the_example_matches_its_sums_and_is_still_accepted():
    assert (has_sums(EXAMPLE), open_run(EXAMPLE).run.verdict) == (True, "ACCEPTED")


def test_a_new_record_fits_the_schema_and_a_damaged_one_does_not():
    saved = released_run("xid-under-load")
    text = encode_run(reevaluate(saved, "original", saved.profile, saved.card_profiles, []))
    assert record_errors(text) == []
    for sound, damaged in ((b'"REJECTED"', b'"FAILED"'), (b'"template"', b'"pattern"'), (b'"severity"', b'"level"')):
        assert record_errors(text.replace(sound, damaged, 1))


def test_the_documented_finding_and_message_are_those_of_a_record():
    page = (REFERENCE / "run-json.md").read_text()
    finding, messages = map(json.loads, re.findall(r"```json\n(.*?)```", page, re.DOTALL))
    saved = released_run("xid-48")
    saved.measurements = [m for m in saved.measurements if m.outcome != "failed"]
    next(m for m in saved.measurements if (m.metric, m.subject) == ("pcie.width", "gpu3")).value = 8.0
    record = json.loads(encode_run(evaluate(saved)))
    assert finding in [one for case in record["cases"] for one in case["findings"]]
    assert messages.items() <= record["messages"].items()
    assert all(f"| `{action.value}` |" in page for action in Action)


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
    assert profile_errors(tmp_path / "ours.toml") == []
    assert (ours["expect"]["gpu_count"] == 8) == ("gpu_count = 8" in text or "-x8" in text)


@pytest.mark.parametrize(("page", "text"), examples("python"))
def test_each_documented_site_check_runs_under_its_pages_profile(page, text, bare_server, accept, site, dock):
    profile = re.search(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)[1]
    (dock / "ours.toml").write_text(re.sub(r"extends = .*", 'extends = "cpu"', profile))
    names = " or ".join(re.findall(r"def (test_\w+)", text))
    run = accept(bare_server, site(text), "-k", names, profile="ours.toml")
    assert run.verdict == "PARTIAL"
    assert {m["outcome"] for m in run.record["measurements"] if m["metric"].startswith("custom.")} == {"passed"}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in MANUAL if f"]({page.relative_to(ROOT)})" not in readme] == []


def test_the_documented_wheelhouse_holds_every_dependency_but_torch():
    needed = {re.match(r"[\w-]+", line)[0] for line in read_table(ROOT / "pyproject.toml")["project"]["dependencies"]}
    command = re.search(r"pip download.*?```", (DOCS / "start/installing.md").read_text(), re.DOTALL)[0]
    assert needed - set(command.split()) == {"torch"}


if __name__ == "__main__":
    for name in TABLES:
        (REFERENCE / name).write_text(current_text(name))
    for name, generate in SCHEMAS.items():
        (REFERENCE / name).write_text(as_json(generate()) + "\n")
