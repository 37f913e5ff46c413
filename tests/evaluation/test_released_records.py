"""Records that version 0.2.1 saved open whole, are judged as it judged them, and render."""

import json
import tarfile
from xml.etree import ElementTree

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.record_file import decode_run, encode_run
from pytest_gpuaccept.evaluation.verdict import evaluate
from records import released
from running import TESTS

RELEASED = TESTS / "data/released"
NAMES = sorted(file.name.removesuffix(".json.xz") for file in RELEASED.glob("*.json.xz"))


def results(record):
    return (
        record["verdict"],
        record["not_covered"],
        {case["id"]: (case["outcome"], case["kind"]) for case in record["cases"]},
        {
            (m["check"], m["metric"], m["subject"], m["method"]): (m["value"], m["outcome"])
            for m in record["measurements"]
        },
        [(cause["cause"], cause["kind"], cause["subjects"], cause["cases"]) for cause in record["causes"]],
    )


def lost(old, new, path=""):
    """The paths of the values in `old` that `new` lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [one for key, value in old.items() for one in lost(value, new.get(key, ...), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [one for pair in zip(old, new, strict=True) for one in lost(*pair, path)]
    return [] if old == new else [path]


@pytest.mark.parametrize("name", NAMES)
def test_a_record_opens_whole_and_is_judged_as_before(name):
    saved, run = json.loads(released(name)), decode_run(released(name))
    # The one thing that the upgrade takes out: a verdict on peer access, which evaluation now derives.
    dropped = {".cases.problems"} if name == "no-peer-access" and any(c["problems"] for c in saved["cases"]) else set()
    assert set(lost(saved, json.loads(encode_run(run)))) == dropped
    assert results(json.loads(encode_run(evaluate(run)))) == results(saved)


@pytest.mark.parametrize("name", ["xid-48", "rdma-port-down", "z100-hot-and-slow"])
def test_a_record_is_reported_in_chinese_from_its_file_alone(name, tmp_path):
    (tmp_path / "old.json").write_bytes(released(name))
    assert main(["judge", str(tmp_path / "old.json"), "--hw-lang=zh", f"--hw-report-dir={tmp_path}"]) == 1
    assert "拒收 (REJECTED)" in (tmp_path / "latest/report.html").read_text()


def test_a_fleet_is_reported_as_before(tmp_path):
    with tarfile.open(RELEASED / "fleet.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (manifest,) = tmp_path.rglob("fleet.json")
    assert main(["fleet", "report", str(manifest.parent), f"--hw-report-dir={tmp_path / 'new'}"]) == 1

    def cases(folder):
        found = ElementTree.parse(folder / "junit.xml").iter("testcase")
        return {(case.get("classname"), case.get("name")): case.find("failure") is not None for case in found}

    assert cases(tmp_path / "new/latest") == cases(manifest.parent)
