"""Adding a group or a vendor touches its folder and one list: the examples of CONTRIBUTING.md, in a copy."""

import re
import shutil
import subprocess
import sys

import pytest

from running import ROOT, Acceptance, needs_torch, python_path, user_environment

PACKAGE = "src/pytest_gpuaccept"


@pytest.fixture
def copy(tmp_path):
    for folder in (PACKAGE, "hwprofiles"):
        shutil.copytree(ROOT / folder, tmp_path / "copy" / folder)
    return tmp_path / "copy"


def add_example(copy, heading, folder, listed_before):
    """Returns the files that the section writes outside its folder."""
    section = (ROOT / "CONTRIBUTING.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    blocks = dict(re.findall(r"```(?:python|toml)\n# (\S+)\n(.*?)```", section, re.DOTALL))
    (copy / PACKAGE / folder).mkdir()
    (copy / PACKAGE / folder / "__init__.py").touch()
    for name, source in blocks.items():
        with (copy / name).open("a") as file:
            file.write(source)
    installed, name = copy / PACKAGE / "installed.py", folder.partition("/")[2]
    installed.write_text(installed.read_text().replace(f'"{listed_before}"', f'"{name}", "{listed_before}"'))
    return [name for name in blocks if not name.startswith(f"{PACKAGE}/{folder}/")]


@needs_torch
def test_a_new_group_runs_and_is_limited_diagnosed_and_reported(copy):
    assert add_example(copy, "Add a group", "groups/reduction", listed_before="stress") == ["try.toml"]
    env = {"PYTHONPATH": python_path(copy / "src")}
    run = Acceptance(
        copy, "--hw-profile=try.toml", "-m", "reduction", "--hw-gpus=0", "--strict-markers", env=env
    ).wait()

    assert run.verdict == "INCOMPLETE"
    assert [case["id"] for case in run.record["cases"] if case["outcome"] == "failed"] == [
        "gpuaccept/test_reduction.py::test_sum[cpu0]"
    ]
    outcomes = {m["metric"]: m["outcome"] for m in run.record["measurements"] if m["metric"].startswith("reduction")}
    assert outcomes == {"reduction.size": "recorded", "reduction_wrong": "passed", "reduction.rate": "failed"}
    assert [(cause["cause"], cause["action"]) for cause in run.record["causes"]] == [("small_array", "fix_setup")]
    for report in (run.output, (run.latest / "report.html").read_text(), (run.latest / "report.md").read_text()):
        assert "cpu0 summed only 1 MiB, too little to keep it busy" in report
        assert "reduction.rate" in report

    def judge(*overrides):
        command = [sys.executable, "-m", "pytest_gpuaccept.cli", "judge", original, "--hw-profile=try.toml"]
        command += [f"--hw-set={override}" for override in overrides]
        return subprocess.run(command, cwd=copy, env=user_environment() | env, capture_output=True, text=True)

    original = run.latest.resolve()
    assert "\nPARTIAL: " in judge("limits.reduction.rate.min=0.001").stdout
    assert "did you mean 'size'" in judge("workload.reduction.sise=2").stderr


def test_a_new_vendor_passes_the_conformance_suite(copy):
    shutil.copytree(ROOT / "tests", copy / "tests", ignore=shutil.ignore_patterns("data", "__pycache__"))
    assert add_example(copy, "Add a vendor", "vendors/acme", listed_before="cpu") == [
        "tests/vendors/vendor_standins.py"
    ]
    env = {"PYTHONPATH": python_path(copy / "src")}
    run = Acceptance(copy, "tests/vendors/test_conformance.py", "-v", "-k", "acme or imports", env=env).wait()

    suite = re.findall(r"^def (test_\w+)", (ROOT / "tests/vendors/test_conformance.py").read_text(), re.MULTILINE)
    assert (run.exit_code, set(re.findall(r"::(test_\w+)\S* PASSED", run.output))) == (0, set(suite))
