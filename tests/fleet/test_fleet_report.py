import csv
import html
import json
import os
import random
import re
import shutil
import tarfile
from datetime import datetime
from xml.etree import ElementTree

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.messages import msg, with_asides
from pytest_gpuaccept.core.record_file import encode_run, load_run
from pytest_gpuaccept.evaluation.reevaluate import reevaluate
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.fleet.distributions import distributions
from pytest_gpuaccept.fleet.manifest import HostState, Manifest
from pytest_gpuaccept.fleet.summary import PeerGroup, Value, compared_metrics
from pytest_gpuaccept.groups.compute.spec import Gemm
from pytest_gpuaccept.profiles.loading import load_profile
from records import accepted_run, profile_like, set_value, validate_junit
from running import TESTS, english_left


def host_run(name):
    run, chance = accepted_run(), random.Random(name)
    run.host, run.cards[0].serial = name, f"S-{name}"
    for measured in run.measurements:
        if measured.metric in compared_metrics() and measured.value:
            measured.value *= chance.gauss(1, 0.005)
    return run


def keep(folder, *runs):
    for run in runs:
        path = folder / str(len(list(folder.glob("*"))))
        path.mkdir(parents=True)
        (path / "run.json").write_bytes(encode_run(evaluate(run)))
        (path / "report.html").touch()
    return folder


@pytest.fixture(scope="module")
def rack(tmp_path_factory):
    runs = [host_run(f"node{number:02}") for number in range(1, 13)]
    for run in runs[2:4]:
        set_value(run, "gemm.fp16", 400)
    set_value(
        runs[6], "gemm.bf16", 0.92 * next(m.value for m in accepted_run().measurements if m.metric == "gemm.bf16")
    )
    runs[8].cards[0].driver, runs[8].cards[0].vbios = "535.1", "<b>old</b>"
    runs[9].interrupted = True
    return keep(tmp_path_factory.mktemp("rack"), *runs)


@pytest.fixture
def report(tmp_path, capsys):
    def report(*arguments):
        status = main(["fleet", "report", *map(str, arguments), f"--hw-report-dir={tmp_path / 'out'}"])
        return status, "".join(capsys.readouterr()), tmp_path / "out/latest"

    return report


def test_one_verdict_with_the_hosts_to_send_back_the_outliers_and_the_odd_versions(rack, report):
    status, printed, folder = report(rack)
    assert status == 1
    assert (
        "REJECTED: 12 hosts (9 ACCEPTED; 1 INCOMPLETE; 2 REJECTED)\nSend back: node[03-04]\nTest again: node10\n"
        in printed
    )
    assert (folder / "send-back.txt").read_text() == "node[03-04]\n"
    assert re.findall(r"(\S+ \S+: \S+) is .* its peers' median", printed) == ["node07 gpu0: gemm.bf16"]
    assert "driver: 535.1 on node09" in printed

    page = (folder / "report.html").read_text()
    assert "S-node07</td><td>gemm.bf16 is" in page
    assert "&lt;b&gt;old&lt;/b&gt;</td><td>node09" in page
    links = re.findall(r'<th align="left"><a href="(.*?)">', page)
    assert len({(folder / link).resolve(strict=True) for link in links}) == 12


def test_junit_has_the_host_in_each_class_name_and_the_csv_in_each_row(rack, report):
    _, _, folder = report(rack)
    cases = ElementTree.parse(folder / "junit.xml").iter("testcase")
    assert [(case.get("classname"), case.get("name")) for case in cases if case.find("failure") is not None] == [
        ("node03.gpuaccept.test_compute", "test_gemm[gpu0-fp16]"),
        ("node04.gpuaccept.test_compute", "test_gemm[gpu0-fp16]"),
        ("node10.gpuaccept.test_run", "test_whole_run"),
    ]
    with (folder / "measurements.csv").open() as file:
        (row,) = (row for row in csv.DictReader(file) if (row["host"], row["metric"]) == ("node03", "gemm.fp16"))
    assert list(row.values()) == [
        "node03",
        "REJECTED",
        "gemm.fp16",
        "gpu0",
        "S-node03",
        "400.0",
        "TFLOPS",
        "575.0",
        "",
        "failed",
        "torch.mm",
    ]


def test_junit_meets_the_schema(rack, report):
    validate_junit((report(rack)[2] / "junit.xml").read_text())


def test_the_page_is_in_chinese_on_request(rack, report):
    page = (report(rack, "--hw-lang=zh")[2] / "report.html").read_text()
    assert not english_left(re.sub(r"<style.*?</style>|<[^>]*>", "\n", page, flags=re.DOTALL))


@pytest.mark.parametrize(
    ("level", "options", "status"), [("quick", [], 0), ("burn-in", [], 0), ("burn-in", ["--hw-strict"], 1)]
)
def test_the_status_and_junit_agree(level, options, status, report, tmp_path):
    run = host_run("a")
    run.profile = run.profile.model_copy(update={"level": level})
    exited, _, folder = report(keep(tmp_path / "runs", run, host_run("b")), *options)
    assert exited == len(ElementTree.parse(folder / "junit.xml").findall(".//failure")) == status


def test_a_bad_run_is_not_hidden_by_another_of_the_same_name(report, tmp_path):
    runs = keep(tmp_path / "runs", set_value(host_run("=x,<y>"), "gemm.bf16", 1), host_run("=x,<y>"))
    (runs / "latest").symlink_to("1")
    status, printed, folder = report(runs, runs / "latest", runs / "0/run.json")
    assert (status, "REJECTED: 2 hosts" in printed, "All of them count" in printed) == (1, True, True)
    assert [suite.get("hostname") for suite in ElementTree.parse(folder / "junit.xml").iter("testsuite")] == [
        "=x,<y>",
        "=x,<y>#2",
    ]
    with (folder / "measurements.csv").open() as file:
        assert {row["host"] for row in csv.DictReader(file)} == {"'=x,<y>", "'=x,<y>#2"}


def test_a_copy_that_was_revised_stands_for_its_original(report, tmp_path):
    first = set_value(host_run("a"), "gemm.bf16", 1)
    assert report(keep(tmp_path / "runs", first, host_run("a").replace(amended=datetime.now())))[0] == 0


def test_a_record_that_cannot_be_read_is_an_incomplete_host(report, tmp_path):
    runs = keep(tmp_path / "runs", *map(host_run, "abc"))
    (runs / "1/run.json").write_text((runs / "1/run.json").read_text()[:999])
    (runs / "2/run.json").write_text(json.dumps(json.loads((runs / "2/run.json").read_text()) | {"format": 2}))
    status, printed, _ = report(runs)
    assert (status, "1 ACCEPTED; 2 INCOMPLETE" in printed, "cut off" in printed, "format 2 is newer" in printed) == (
        1,
        True,
        True,
        True,
    )


def test_a_path_with_no_run_is_bad_input(report, tmp_path):
    assert [report(path)[0] for path in (tmp_path, tmp_path / "absent")] == [4, 4]


def test_a_host_with_todays_defaults_is_compared_with_those_that_ran_the_longer_ones(report, tmp_path):
    odd = set_value(host_run("odd"), "gemm.bf16", 610)
    for profile in (odd.profile, *odd.card_profiles.values()):
        assert profile.workload.gemm != Gemm()
        vars(profile.workload)["gemm"] = Gemm()
    assert "far from their peers" in report(keep(tmp_path / "runs", odd, *map(host_run, "abcd")))[1]


def test_unlike_cards_are_not_compared(report, tmp_path):
    odd = set_value(host_run("odd"), "gemm.bf16", 610)
    odd.cards[0].default_power_limit = 500
    assert "far from their peers" not in report(keep(tmp_path / "runs", odd, *map(host_run, "abcd")))[1]


@pytest.mark.parametrize(("odd", "flagged"), [(92, True), (98, False), (108, False)])
def test_where_all_agree_exactly_only_a_real_shortfall_stands_out(odd, flagged):
    peers = PeerGroup("gemm.bf16", "", "", "")
    values = {host: [Value(peers, "gpu0", value, True)] for host, value in enumerate([100] * 20 + [odd])}
    assert [one.host for spread in distributions(values) for one in spread.outliers] == [20] * flagged


def fleet_folder(rack, folder, **more):
    hosts = {}
    for number in range(6):
        name = f"node{number + 1:02}"
        shutil.copytree(rack / str(number), folder / "hosts" / name / "run")
        hosts[name] = HostState(run=f"hosts/{name}/run", finished=True, trouble="")
    Manifest(
        started=datetime.now(), profile=None, arguments=[], level="quick", hosts=hosts | {"dead": HostState()}, **more
    ).save(folder)
    return folder


def test_no_host_passes_while_the_tests_between_hosts_are_unfinished(rack, report, tmp_path):
    assert "(5 INCOMPLETE; 2 REJECTED)" in report(fleet_folder(rack, tmp_path))[1]


def test_calibrate_takes_a_fleets_good_hosts(rack, tmp_path, capsys):
    assert (
        main(["calibrate", str(fleet_folder(rack, tmp_path, tested_between=True)), "-o", str(tmp_path / "ours.toml")])
        == 0
    )
    assert re.findall(r"left out: (\w+)", capsys.readouterr().err) == ["node03", "node04", "dead"]
    assert load_profile(str(tmp_path / "ours.toml")).limits["gemm.bf16"][0].source.startswith("4 known-good values")


def test_a_saved_verdict_is_not_taken_on_trust(report, tmp_path):
    runs = keep(tmp_path / "runs", host_run("a"))
    (runs / "0/run.json").write_bytes(encode_run(set_value(load_run(runs / "0"), "gemm.bf16", 1)))
    assert "REJECTED: 1 hosts" in report(runs)[1]


def test_a_host_with_no_record_has_its_trouble_as_its_only_cause_in_any_language(report, tmp_path):
    trouble = with_asides(msg("the host could not be reached"), "ECONNREFUSED")
    hosts = {"dead": HostState(trouble=trouble)}
    Manifest(started=datetime.now(), profile=None, arguments=[], level="quick", hosts=hosts).save(tmp_path)
    assert json.loads((tmp_path / "fleet.json").read_text())["hosts"]["dead"]["trouble"] == trouble

    status, printed, folder = report(tmp_path, "--hw-lang=zh")
    assert (status, printed.splitlines()[:-1]) == (
        1, ["Causes:", f"  dead: {trouble}.", "", "INCOMPLETE: 1 hosts (1 INCOMPLETE)", "Test again: dead"],
    )  # fmt: skip
    (failure,) = ElementTree.parse(folder / "junit.xml").iter("failure")
    assert failure.get("message").endswith(trouble)
    page = (folder / "report.html").read_text()
    assert ("ECONNREFUSED" in page, "could not be reached" in page) == (True, False)


def test_a_fleet_folder_of_version_0_2_gives_the_same_result(report, tmp_path):
    with tarfile.open(TESTS / "data/released/fleet.tar.xz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    (saved,) = (path.parent for path in (tmp_path / "released").rglob("fleet.json"))
    status, _, folder = report(saved)

    def cases(path):
        found = ElementTree.parse(path / "junit.xml").iter("testcase")
        return [(case.get("classname"), case.get("name"), [child.tag for child in case]) for case in found]

    assert (status, cases(folder)) == (1, cases(saved))
    for name in ("send-back.txt", "measurements.csv"):
        assert (folder / name).read_text() == (saved / name).read_text()


def verdicts(folder):
    suites = ElementTree.parse(folder / "junit.xml").iter("testsuite")
    return {suite.get("hostname"): suite.find("properties/property").get("value") for suite in suites}


def test_an_empty_a_deep_and_an_unreadable_host_are_in_every_report(report, tmp_path):
    keep(tmp_path / "runs/a/b/c/d/e/f", set_value(host_run("deep"), "gemm.bf16", 1))
    keep(tmp_path / "runs", host_run("good"))
    for name in ("empty", "piped-20260101-080000"):
        (tmp_path / "runs" / name).mkdir()
    os.mkfifo(tmp_path / "runs/piped-20260101-080000/run.json")
    status, printed, folder = report(tmp_path / "runs")

    expected = {"deep": "REJECTED", "good": "ACCEPTED", "empty": "INCOMPLETE", "piped": "INCOMPLETE"}
    assert (status, verdicts(folder), "Test again: empty,piped" in printed) == (1, expected, True)
    with (folder / "measurements.csv").open() as file:
        assert {row["host"]: row["verdict"] for row in csv.DictReader(file)} == expected
    assert f"there is no run.json in {tmp_path}/runs/empty" in (folder / "report.html").read_text()


def judge_again(run_folder, more, runs):
    option = profile_like(accepted_run(), runs.parent, more)
    main(["judge", str(run_folder), option, f"--hw-report-dir={runs}"])
    return (runs / "latest").resolve()


def test_a_host_that_was_judged_again_is_shown_with_all_that_changed_since_it_ran(report, tmp_path, capsys):
    runs = keep(tmp_path / "runs", set_value(host_run("a"), "gemm.bf16", 300), host_run("b"))
    more = 'limits."gemm.bf16" = 250\nlimits."gemm.fp16" = false\nexpect.driver = "*"\n'
    more += '[[waivers]]\ncheck = "test_memory"\nreason = "<agreed>"\nexpires = 2099-01-01'
    # The second time changes nothing, and must not hide the first.
    judge_again(judge_again(runs / "0", more, runs), more, runs)
    capsys.readouterr()
    status, printed, folder = report(runs)

    assert (status, verdicts(folder)) == (0, {"a": "ACCEPTED", "b": "ACCEPTED"})
    page = html.unescape((folder / "report.html").read_text())
    floor = accepted_run().profile.limits["gemm.bf16"][0].min
    for text in (
        f"was REJECTED under '{accepted_run().profile.name}', and is ACCEPTED under 'other'",
        f"limits.gemm.bf16 was >= {floor:g} TFLOPS, and is >= 250 TFLOPS",
        "limits.gemm.fp16 was >= 575 TFLOPS, and is false",
        "expect.driver was unset, and is *",
        "waivers.test_memory was unset, and is 2099-01-01 (<agreed>)",
    ):
        assert (text in printed, text in page) == (True, True), text
    assert printed.count(", and is ") == 5
    (terms,) = ElementTree.parse(folder / "junit.xml").findall(".//property[@name='terms']")
    assert terms.get("value") == "a re-judgement"


def test_a_copy_from_before_its_first_limits_were_kept_says_so(report, tmp_path):
    run = host_run("a")
    run = reevaluate(run, "first", run.profile, run.card_profiles, [])
    run.rejudged.profiles = {}
    assert "the record does not hold its first limits" in report(keep(tmp_path / "runs", run))[1]


def test_other_limits_under_one_name_are_noted(report, tmp_path):
    lax = host_run("lax")
    lax.profile.limits["gemm.bf16"] = []
    assert "differ between a and lax" in report(keep(tmp_path / "runs", host_run("a"), lax))[1]


def test_a_copy_cannot_hide_what_it_lacks(report, tmp_path):
    run = host_run("a")
    again = reevaluate(run, "first", run.profile, run.card_profiles, [])
    amended = set_value(host_run("a"), "gemm.bf16", 1).replace(amended=datetime(2020, 1, 1))
    assert "Send back: a" in report(keep(tmp_path / "amended", run, amended, again))[1]

    runs = keep(tmp_path / "altered", run, again)
    (runs / "0/SHA256SUMS").write_text("")
    assert "(1 ACCEPTED; 1 INCOMPLETE)" in report(runs)[1]

    keep(tmp_path / "fleet/hosts/a", run)
    hosts = {"a": HostState(run="hosts/a/0", finished=True, trouble="")}
    Manifest(started=datetime.now(), profile=None, arguments=[], level="quick", hosts=hosts).save(tmp_path / "fleet")
    assert "the tests between hosts did not finish" in report(tmp_path / "fleet", runs / "1")[1]


def test_an_altered_record_hides_no_fault_and_is_no_ones_peer(report, tmp_path):
    forged = set_value(host_run("a"), "gemm.fp16", 600).replace(amended=datetime.now())
    runs = keep(tmp_path / "runs", forged, set_value(host_run("a"), "gemm.bf16", 1), *map(host_run, "bcd"))
    (runs / "0/SHA256SUMS").write_text("")
    printed = report(runs)[1]
    assert ("Send back: a" in printed, "far from their peers" in printed) == (True, False)


def test_an_altered_record_shows_no_group_as_passed(report, tmp_path):
    runs = keep(tmp_path / "runs", host_run("altered"), host_run("whole"))
    (runs / "0/SHA256SUMS").write_text("")
    page = (report(runs)[2] / "report.html").read_text()
    rows = re.findall(r'<tr align="center"><th align="left">.*?>(altered|whole)<(.*)', page)
    assert {host: "✓" in cells for host, cells in rows} == {"altered": False, "whole": True}
