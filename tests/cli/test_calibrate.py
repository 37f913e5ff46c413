import json

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.profiles.loading import load_profile
from running import TESTS

REAL_RUN = TESTS / "data/format-1-run.json"


@pytest.fixture
def saved(tmp_path):
    """A real H100's run on another day, with some of its figures or fields changed."""

    def save(day, figures=(), change=lambda record: None):
        record = json.loads(REAL_RUN.read_text()) | {"started": f"2026-01-{day:02}T08:00:00Z"}
        # It was made under a limit that was set too high on purpose.
        shipped = load_profile("h100-sxm").model_dump(by_alias=True)
        record |= {"profile": shipped, "card_profiles": {}, "overrides": [], "verdict": "PARTIAL"}
        for measured in record["measurements"]:
            measured["value"] = dict(figures).get(measured["metric"], measured["value"])
        change(record)
        (tmp_path / f"day{day}").mkdir()
        (tmp_path / f"day{day}/run.json").write_text(json.dumps(record))
        return str(tmp_path / f"day{day}")

    return save


def verdict_under(profile, path):
    return evaluate(load_run(path).replace(profile=profile, card_profiles={})).verdict


def test_the_profile_passes_a_like_run_and_rejects_a_slower_one(saved, tmp_path, capsys):
    runs = [saved(day, {"gemm.bf16": rate}) for day, rate in enumerate([720, 716, 724, 718, 610], 1)]
    assert main(["calibrate", *runs, "-o", str(tmp_path / "ours.toml")]) == 0
    assert f"in {runs[4]} is 610 TFLOPS, where the rest have about 719" in capsys.readouterr().err
    assert "# Left out: gemm.bf16 of gpu0" in (tmp_path / "ours.toml").read_text()
    profile = load_profile(str(tmp_path / "ours.toml"))
    assert (profile.limits["gemm.bf16"][0].min, profile.expect.gpu_count) == (647, 1)
    assert verdict_under(profile, tmp_path / saved(6, {"gemm.bf16": 700})) == "PARTIAL"
    assert verdict_under(profile, tmp_path / runs[4]) == "REJECTED"


@pytest.mark.parametrize(
    ("figures", "change", "says"),
    [
        ({}, lambda record: record.update(verdict="INCOMPLETE"), "this run is INCOMPLETE"),
        ({"gemm.bf16": 300}, lambda record: None, "this run is REJECTED"),
        ({}, lambda record: record["cards"][0].update(model="NVIDIA H200"), "the runs mix models"),
        ({}, lambda record: record.update(level="burn-in"), "the runs mix levels"),
        ({}, lambda record: record.update(format=2), "newer"),
        ({}, lambda record: record.clear(), "day2"),
    ],
)
def test_refusals(saved, tmp_path, capsys, figures, change, says):
    assert main(["calibrate", saved(1), saved(2, figures, change), "-o", str(tmp_path / "ours.toml")]) == 4
    assert says in capsys.readouterr().err
    assert not (tmp_path / "ours.toml").exists()


def test_the_rest_of_the_profile_is_the_newest_runs(saved, tmp_path):
    runs = [saved(1), saved(9, change=lambda record: record["profile"].update(require=["compute"])), saved(2)]
    assert main(["calibrate", *runs, "-o", str(tmp_path / "ours.toml")]) == 0
    assert load_profile(str(tmp_path / "ours.toml")).require == ["compute"]


def test_an_existing_file_is_kept(saved, tmp_path):
    (tmp_path / "ours.toml").write_text("mine")
    assert main(["calibrate", saved(1), "-o", str(tmp_path / "ours.toml")]) == 4
    assert (tmp_path / "ours.toml").read_text() == "mine"
