"""Records that released versions saved open whole, are judged as they were, and render."""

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
    # The one thing that an upgrade takes out: a verdict on peer access or RDMA ports, which evaluation now derives.
    derived = name in ("no-peer-access", "0.2.0-real-h100") and any(case["problems"] for case in saved["cases"])
    dropped = {".cases.problems"} if derived else set()
    assert set(lost(saved, json.loads(encode_run(run)))) == dropped
    assert results(json.loads(encode_run(evaluate(run)))) == results(saved)


@pytest.fixture
def judged(tmp_path):
    """The real H100's record, under a profile that extends today's shipped one."""

    def judge(text="", extends="h100-sxm", record="0.2.0-real-h100"):
        (tmp_path / "old.json").write_bytes(released(record))
        (tmp_path / "ours.toml").write_text(f'extends = "{extends}"\nlevel = "quick"\n{text}\n[expect]\ngpu_count = 1')
        main(
            [
                "judge",
                str(tmp_path / "old.json"),
                f"--hw-profile={tmp_path / 'ours.toml'}",
                f"--hw-report-dir={tmp_path}",
            ]
        )
        return json.loads((tmp_path / "latest/run.json").read_text())

    return judge


def test_the_real_h200_is_accepted_under_todays_profile(judged):
    assert results(judged(extends="h200", record="0.5.0-real-h200")) == results(json.loads(released("0.5.0-real-h200")))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("workload.gemm.warmup.burn-in = 9", []),
        ("workload.gemm.warmup.quick = 1", []),
        ("workload.gemm.warmup.quick = 0.5", ["warmup was 1, not 0.5"]),
        ("workload.training.steps.quick = 20", ["steps was 10, not 20"]),
    ],
)
def test_a_longer_default_of_the_past_stands_for_todays_and_for_no_other_value(judged, text, says):
    record = judged(text, extends="h200", record="0.5.0-real-h200")
    assert record["verdict"] == ("INCOMPLETE" if says else "ACCEPTED")
    assert all(one in cause["text"] for one, cause in zip(says, record["causes"], strict=True))


def test_todays_profile_asks_no_later_check_or_default_of_an_earlier_run(judged):
    record = judged()
    assert results(record) == results(json.loads(released("0.2.0-real-h100")))
    assert record["verdict"] == "ACCEPTED"
    assert [note for note in record["notes"] if "integrity" in note or "settings" in note] == [
        "Version 0.2.0 made this run, and had no checks of: integrity, platform."
    ]


def test_a_shipped_list_of_required_groups_does_not_either(judged):
    assert not any("integrity" in line for line in judged(extends="h100-sxm-x8")["not_covered"])


@pytest.mark.parametrize(
    ("text", "verdict", "says"),
    [
        ('require = ["compute"]', "ACCEPTED", ""),
        ('require = ["compute", "integrity"]', "PARTIAL", "had no checks of: integrity"),
        ('limits."integrity.slowest_sm" = 110', "INCOMPLETE", "integrity.slowest_sm has a limit"),
        ('workload.stress.dtype = "bf16"', "ACCEPTED", ""),
        ('workload.stress.timed_dtype = "fp32"', "INCOMPLETE", "dtype was bf16, not fp32"),
        ("workload.stress.pulse_period = 0.5", "INCOMPLETE", "pulse_period was 1, not 0.5"),
    ],
)
def test_what_the_users_own_file_asks_of_an_earlier_run_still_counts(judged, text, verdict, says):
    record = judged(text)
    assert record["verdict"] == verdict
    assert says in " ".join([*record["not_covered"], *(cause["text"] for cause in record["causes"])])


@pytest.mark.parametrize("version", ["0.3.0", "0.4.0"])
def test_a_record_is_judged_as_before_under_todays_copy_of_its_profile(tmp_path, version):
    (tmp_path / "old.json").write_bytes(saved := released(f"{version}-two-cards"))
    (tmp_path / "ours.toml").write_text(
        f'extends = "{TESTS / "standins/server.toml"}"\nrequire = {json.loads(saved)["profile"]["require"]}\n'
        "workload.stress.window = 0.1"
    )
    main(["judge", str(tmp_path / "old.json"), f"--hw-profile={tmp_path / 'ours.toml'}", f"--hw-report-dir={tmp_path}"])
    assert results(json.loads((tmp_path / "latest/run.json").read_text())) == results(json.loads(saved))


def test_a_limit_written_for_triton_holds_for_the_kernels_that_replaced_it(server, accept, tmp_path):
    limit = '[{ min = 1e9, when.method = "built-in, triton" }, { min = 0 }]'
    (tmp_path / "ours.toml").write_text(f'extends = "{server.profile}"\nlimits."scaling.cg_bandwidth" = {limit}')
    (measured,) = accept(server, "--hw-gpus=3", "-m", "scaling", profile=tmp_path / "ours.toml").measured(
        "scaling.cg_bandwidth"
    )
    assert (measured["method"], measured["outcome"]) == ("built-in, nvrtc", "failed")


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
