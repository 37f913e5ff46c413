"""Each command that opens a saved run finds the same in it."""

import json
import os
import shutil
import tarfile
from xml.etree import ElementTree

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.record_file import encode_run, load_run
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.reports.checksums import changed_files, listing
from pytest_gpuaccept.reports.saved_run import doubts, open_run
from records import accepted_run, profile_like, save, set_value
from running import TESTS, wait_until

NO_SUMS = "came with no SHA256SUMS"


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return save(accepted_run(), tmp_path_factory.mktemp("pristine"))


@pytest.fixture
def folder(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "run")


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(list(map(str, words))), "".join(capsys.readouterr()))


def edit(path, change):
    path.write_text(change(path.read_text()))


def set_rate(folder, rate):
    (folder / "run.json").write_bytes(encode_run(evaluate(set_value(load_run(folder), "gemm.bf16", rate))))


def replace_sums(folder, make):
    (folder / "SHA256SUMS").unlink()
    make(folder / "SHA256SUMS")


SPOILT = {
    "a better value": (lambda at: set_rate(at, 800), "run.json was changed"),
    "a worse value": (lambda at: set_rate(at, 1), "run.json was changed"),
    "the evidence": (lambda at: edit(at / "evidence/dcgmi.txt", str.upper), "evidence/dcgmi.txt was changed"),
    "a lost file": (lambda at: (at / "telemetry.csv").unlink(), "telemetry.csv is missing"),
    "empty sums": (lambda at: (at / "SHA256SUMS").write_text(""), "run.json is not listed"),
    "cut sums": (lambda at: edit(at / "SHA256SUMS", lambda text: text[:30]), "SHA256SUMS cannot be read"),
    "huge sums": (lambda at: os.truncate(at / "SHA256SUMS", 2**32), "SHA256SUMS cannot be read"),
    "a pipe for sums": (lambda at: replace_sums(at, os.mkfifo), "run.json is not listed"),
    "a dead link": (lambda at: replace_sums(at, lambda path: path.symlink_to("gone")), "SHA256SUMS cannot be read"),
    "two sums": (lambda at: edit(at / "SHA256SUMS", f"{'0' * 64}  run.json\n".__add__), "run.json was changed"),
    "a file outside": (lambda at: edit(at / "SHA256SUMS", f"{'0' * 64}  ../run/run.json\n".__add__), "is missing"),
}


@pytest.mark.parametrize("how", SPOILT)
def test_a_folder_that_fails_its_sums_is_no_evidence_either_way(how, folder):
    spoil, says = SPOILT[how]
    spoil(folder)
    run = open_run(folder).run
    assert (run.verdict, run.causes[0].code, says in run.causes[0].text) == ("INCOMPLETE", "altered", True)


@pytest.mark.parametrize(
    "harmless",
    [
        lambda at: (at / "my notes.txt").write_text("rack 12"),
        lambda at: edit(at / "SHA256SUMS", lambda text: "\ufeff" + text.replace("\n", "\r\n")),
        lambda at: edit(at / "SHA256SUMS", lambda text: text.replace("  ", " *./")),
        lambda at: [(at / "evidence/a\\b\nc").touch(), (at / "SHA256SUMS").write_text(listing(at))],
        lambda at: (at / "run.json").symlink_to((at / "run.json").rename(at.with_name("stored"))),
    ],
    ids=["another file", "an editor's line ends", "sha256sum -b", "an odd name", "a linked record"],
)
def test_what_leaves_the_files_as_they_were_does_no_harm(harmless, folder):
    harmless(folder)
    run = open_run(folder).run
    assert (run.verdict, doubts(run)) == ("ACCEPTED", [])


def test_the_sums_apply_however_the_record_is_named(folder, tmp_path):
    assert open_run(shutil.copy(folder / "run.json", folder / "copy.json")).run.verdict == "ACCEPTED"
    edit(folder / "copy.json", "{} ".format)
    assert open_run(folder / "copy.json").run.verdict == "INCOMPLETE"
    set_rate(folder, 800)
    (tmp_path / "link.json").symlink_to(folder / "run.json")
    assert [open_run(path).run.verdict for path in (folder / "run.json", tmp_path / "link.json")] == ["INCOMPLETE"] * 2


def test_sums_of_other_downloads_say_nothing_of_a_record(folder, tmp_path):
    (tmp_path / "SHA256SUMS").write_text(f"{'0' * 64}  ubuntu.iso\n")
    run = open_run(shutil.copy(folder / "run.json", tmp_path / "node1.json")).run
    assert (run.verdict, NO_SUMS in doubts(run)[0]) == ("ACCEPTED", True)


def test_no_command_takes_an_altered_record_nor_a_copy_that_was_judged_again(folder, pristine, command, tmp_path):
    set_rate(folder, 800)
    waiver = '[[waivers]]\nmetric = "*"\nreason = "all"\nexpires = 2099-01-01'
    for options in ([], [profile_like(accepted_run(), tmp_path, waiver)]):
        for words, status in (
            (["fleet", "report", folder, "--hw-report-dir=fleet"], 1),
            (["calibrate", pristine, folder], 4),
            (["compare", pristine, folder], 0),
            (["judge", folder, *options], 1),
        ):
            exited, printed = command(*words)
            assert (exited, "INCOMPLETE" in printed, "run.json was changed" in printed) == (status, True, True)
        folder = (tmp_path / "gpuaccept-reports/latest").resolve()
        assert not changed_files(folder)
        assert ElementTree.parse(folder / "junit.xml").findall(".//failure")


def test_a_record_with_no_sums_opens_with_a_note_that_its_copies_keep(folder, command, tmp_path):
    (folder / "SHA256SUMS").unlink()
    for words in (["calibrate", folder], ["compare", folder, folder], ["judge", folder]):
        status, printed = command(*words)
        assert (status, NO_SUMS in printed) == (0, True)
    status, printed = command("fleet", "report", "gpuaccept-reports")
    assert (status, NO_SUMS in printed) == (0, True)
    assert NO_SUMS in (tmp_path / "gpuaccept-reports/latest/report.html").read_text()


def test_no_command_repeats_an_edited_verdict(folder, command):
    set_rate(folder, 1)
    record = json.loads((folder / "run.json").read_text()) | {"verdict": "ACCEPTED", "causes": []}
    for case in record["cases"]:
        case |= {"outcome": "passed", "kind": None, "findings": []}
    (folder / "run.json").write_text(json.dumps(record))
    (folder / "SHA256SUMS").write_text(listing(folder))
    for words, says in (
        (["fleet", "report", folder], "REJECTED: 1 hosts"),
        (["judge", folder], "was REJECTED under"),
        (["compare", folder, folder], "Before: REJECTED"),
    ):
        printed = command(*words)[1]
        assert (says in printed, "own verdict, ACCEPTED, is not what its evidence gives" in printed) == (True, True)
    assert command("calibrate", folder)[0] == 4


def test_the_released_folders_match_their_sums(tmp_path):
    with tarfile.open(TESTS / "data/released/fleet.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    runs = [open_run(path).run for path in tmp_path.rglob("run.json")]
    assert len(runs) > 6
    assert not [cause for run in runs for cause in run.causes if cause.code == "altered"]


def test_judge_rebuilds_every_report_of_a_killed_run(start, bare_server, site, dock, command, tmp_path):
    checks = site(
        "import pathlib, time\ndef test_first():\n    time.sleep(1.1)\n"
        "def test_second():\n    pathlib.Path('began').touch()\n    time.sleep(600)\n"
    )
    run = start(bare_server, checks, "-k", "test_first or test_second", profile="cpu")
    wait_until((dock / "began").exists)
    run.process.kill()
    killed = run.wait().latest
    assert (run.record["ended"], (killed / "SHA256SUMS").exists()) == (None, False)

    status, printed = command("judge", killed, "--html=copy.html", "--junitxml=copy.xml")
    assert (status, "\nINCOMPLETE: " in printed, "the run did not finish" in printed) == (1, True, True)
    rebuilt = tmp_path / "gpuaccept-reports/latest"
    for page in (rebuilt / "report.md", rebuilt / "report.html", tmp_path / "copy.html"):
        assert all(text in page.read_text() for text in ("INCOMPLETE", "the run did not finish", NO_SUMS))
    for path in (rebuilt / "junit.xml", tmp_path / "copy.xml"):
        cases = ElementTree.parse(path).iter("testcase")
        assert [case.get("name") for case in cases if case.find("failure") is not None] == ["test_whole_run"]
    assert (rebuilt / "SHA256SUMS").read_text() == listing(rebuilt)
    assert command("judge", rebuilt)[0] == 1


@pytest.mark.parametrize(("rate", "verdict"), [(700, "INCOMPLETE"), (1, "REJECTED")])
def test_a_run_killed_after_its_last_check_is_not_green_and_its_fault_stands(rate, verdict, folder, command, tmp_path):
    run = set_value(load_run(folder), "gemm.bf16", rate).replace(ended=None)
    (folder / "run.json").write_bytes(encode_run(evaluate(run)))
    for name in ("SHA256SUMS", "report.md", "report.html", "junit.xml", "measurements.csv"):
        (folder / name).unlink()
    edit(folder / "telemetry.csv", lambda text: text[:-30])
    (folder / ".run.json.77").write_text('{"format"')

    status, printed = command("judge", folder)
    assert (status, f"\n{verdict}: " in printed) == (1, True)
    rebuilt = tmp_path / "gpuaccept-reports/latest"
    assert f"gemm.bf16,gpu0,{rate}" in (rebuilt / "measurements.csv").read_text()
    assert "<svg" in (rebuilt / "report.html").read_text()
    assert (rebuilt / "telemetry.csv").read_bytes() == (folder / "telemetry.csv").read_bytes()
