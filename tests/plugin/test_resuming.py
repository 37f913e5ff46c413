"""A retest runs what it must, keeps what stands, and washes no fault away."""

import json
import signal
import socket

import pytest

from equivalence import assert_one_judge
from fault_table import BAD, SLOW, xid
from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.reports.checksums import changed_files
from running import needs_torch, wait_until
from standins.server import PROFILE, Server, uuid

pytestmark = needs_torch
BF16 = ("-k", "test_gemm and bf16")
OWN, SPREAD = "test_gemm[gpu{}-bf16]".format, "test_gemm_spread[bf16]"
STATE = ("inventory", "health", "host", "nvlink", "rdma", "platform")


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path / "server", cards=4)


@pytest.fixture
def run(server, accept, dock):
    (dock / "ours.toml").write_text(f'extends = "{PROFILE}"\nexpect.gpu_count = 4')

    def run(*options, profile="ours.toml"):
        server.rest()
        ended = accept(server, *options, profile=profile)
        ended.latest = ended.latest.resolve()
        return ended

    return run


@pytest.fixture
def resume(run):
    return lambda *options, **how: run("--hw-resume=gpuaccept-reports/latest", *options, **how)


def loaded(ended):
    """The checks that this run itself made, besides those of the state."""
    own = (c for c in ended.record["cases"] if c["finished"] and c["check"] and not c["measured_in"])
    names = (c["id"].rpartition("::")[2] for c in own if c["group"] not in STATE)
    return {name for name in names if not name.startswith(("test_peer_access", "test_peer_path"))}


def codes(ended):
    return [(cause["code"], cause["subjects"]) for cause in ended.record["causes"]]


def upgrade_the_driver(server):
    for card in server.spec["cards"]:
        card["calls"]["nvmlSystemGetDriverVersion()"] = {"value": "590.1"}


def exchange(server, one, other):
    for index, its in ((one, other), (other, one)):
        server.card(index)["uuid"] = uuid(its)
        server.answer(index, "GetUUID()", uuid(its))
        server.answer(index, "GetSerial()", f"165000000000{its}")


def test_a_pass_on_unchanged_hardware_is_flagged_in_every_later_record(run, resume, server):
    server.card(BAD).update(SLOW)
    first = run(*BF16)
    assert first.verdict == "REJECTED"
    del server.card(BAD)["speed"]
    second = resume(*BF16, profile=None)

    assert (second.verdict, loaded(second)) == ("PARTIAL", {OWN(3), SPREAD})
    assert {"test_idle", "test_card", "test_links"} <= {c["check"] for c in second.record["cases"] if c["finished"]}
    assert first.measured("gemm.bf16", "gpu0") == second.measured("gemm.bf16", "gpu0")
    assert_one_judge(second)
    third = resume(*BF16)
    assert (loaded(third), len(third.record["history"])) == (set(), 2)
    for text in (third.output, *((third.latest / name).read_text() for name in ("report.html", "junit.xml"))):
        assert "passed after failing, on unchanged hardware: test_gemm[bf16]" in text
    assert {path.name for path in (third.latest / "evidence/earlier").iterdir()} == {
        first.latest.name,
        second.latest.name,
    }
    assert not changed_files(first.latest) + changed_files(third.latest)


@pytest.mark.parametrize(
    ("plant", "selected"),
    [("wrong_element", BF16), ("flip_in_memory", ("-k", "own_address"))],
    ids=["product", "memory"],
)
def test_a_wrong_result_stays_with_its_serial_wherever_it_goes_and_leaves_with_it(run, resume, server, plant, selected):
    server.card(BAD)["plant"] = plant
    assert run(*selected).verdict == "REJECTED"
    del server.card(BAD)["plant"]
    same = resume(*selected)
    assert (same.verdict, codes(same)) == ("REJECTED", [("earlier_fault", ["gpu3"])])

    exchange(server, 1, BAD)
    moved = resume(*selected)
    assert (moved.verdict, codes(moved)) == ("REJECTED", [("earlier_fault", ["gpu1"])])
    assert "1650000000003 was moved here from gpu3" in moved.output
    assert not any("gpu0" in name or "gpu2" in name for name in loaded(moved))

    server.swap(1)
    swapped = resume(*selected)
    assert (swapped.verdict, swapped.record["passed_unrepaired"]) == ("PARTIAL", [])


def test_a_memory_fault_in_the_log_outlasts_a_reboot_but_a_pending_repair_does_not(run, resume, server):
    server.log(xid(48))
    server.answer(1, "GetRemappedRows()", [1, 0, 1, 0])
    assert len(run("-m", "health").record["causes"]) == 2
    server.write("dev/kmsg", "6,0,1000,-;NVRM: loading NVIDIA UNIX Open Kernel Module\n")
    server.answer(1, "GetRemappedRows()", [1, 0, 0, 0])
    again = resume("-m", "health")
    assert (codes(again), again.record["passed_unrepaired"]) == (
        [("earlier_fault", ["gpu3"])],
        ["test_memory_errors on gpu1"],
    )


def test_wrong_data_between_cards_blames_none_and_stands_until_one_is_replaced(run, resume, server):
    server.card(BAD)["plant"] = "wrong_sum"
    assert run("-k", "all_reduce").verdict == "REJECTED"
    del server.card(BAD)["plant"]
    same = resume("-k", "all_reduce")
    assert (same.verdict, codes(same)) == ("INCOMPLETE", [("earlier_fault", ["host"])])
    server.swap(0)
    assert resume("-k", "all_reduce").verdict == "PARTIAL"


def test_a_failure_that_is_deselected_stands(run, resume, server):
    server.card(BAD).update(SLOW)
    run(*BF16)
    again = resume("-k", "test_card")
    assert (again.verdict, loaded(again)) == ("REJECTED", set())
    assert OWN(3) in again.failures()


def test_a_new_card_that_is_slow_to_every_peer_is_held_against_the_pairs_that_stand(run, resume, server):
    assert run("-k", "test_peer_copy").verdict == "PARTIAL"
    server.swap(BAD)
    server.card(BAD)["peer_speeds"] = dict.fromkeys("012", 0.5)
    again = resume("-k", "test_peer_copy")
    assert (codes(again), len(loaded(again))) == ([("bad_row", ["gpu3"])], 6)


@pytest.mark.parametrize(
    ("change", "cards", "says"),
    [
        (lambda server: server.answer(BAD, "GetInforomImageVersion()", "G520.2"), [3], "infoROM was G520.0200.00.05"),
        (lambda server: [server.answer(n, "GetVbiosVersion()", "96.2") for n in range(4)], range(4), "and is 96.2"),
        (lambda server: server.write("sys/class/dmi/id/bios_version", "2.1"), range(4), "BIOS was unknown, and is 2.1"),
        (upgrade_the_driver, range(4), "and is 590.1"),
    ],
    ids=["infoROM", "VBIOS", "BIOS", "driver"],
)  # fmt: skip
def test_changed_firmware_or_a_changed_driver_means_measuring_again(run, resume, server, change, cards, says):
    run(*BF16)
    change(server)
    again = resume(*BF16)
    assert (again.verdict, loaded(again)) == ("PARTIAL", {*map(OWN, cards), SPREAD})
    assert says in again.output


def test_a_card_with_no_serial_is_measured_again_and_keeps_its_fault_in_doubt(run, resume, server):
    for call in ("GetSerial()", "GetUUID()"):
        server.card(BAD)["calls"][f"nvmlDevice{call}"] = {"error": "NVMLError_NotSupported"}
    server.card(BAD)["plant"] = "wrong_element"
    assert run(*BF16).verdict == "REJECTED"
    del server.card(BAD)["plant"]
    again = resume(*BF16)
    assert OWN(3) in loaded(again)
    assert [(c["kind"], c["subjects"]) for c in again.record["causes"] if c["code"] == "earlier_fault"] == [
        ("evidence", ["gpu3"])
    ]


def test_what_is_foreign_is_refused_before_latest_moves(run, resume, server, dock):
    first = run(*BF16).latest

    def refusal(*options, **how):
        ended = resume(*options, **how)
        assert (ended.exit_code, ended.latest) == (4, first)
        return ended.output

    assert "level was quick, and is standard" in refusal("--hw-level=standard")
    assert "workload.gemm.duration was 0.3, and is 1" in refusal("--hw-set=workload.gemm.duration=1")
    assert "site.env.NCCL_ALGO was unset" in refusal("--hw-set=site.env.NCCL_ALGO=Ring")
    assert "--hw-set needs --hw-profile" in refusal("--hw-set=expect.links=1", profile=None)
    server.write("sys/class/dmi/id/chassis_serial", "CH-0043")
    assert "its chassis was CH-0042" in refusal()
    record = json.loads((first / "run.json").read_text()) | {"host": "node99"}
    (first / "run.json").write_text(json.dumps(record))
    assert "does not match its SHA256SUMS" in refusal()
    (first / "SHA256SUMS").unlink()
    assert f"of the host node99, and this is {socket.gethostname()}" in refusal()
    assert "No such file" in run("--hw-resume=nowhere").output


def test_a_run_with_the_longer_defaults_of_the_past_is_resumed_with_them(run, resume):
    memory = ("-k", "own_address")
    run(*memory, "--hw-set=workload.training.steps.quick=10")
    for _ in range(2):
        again = resume(*memory, "--hw-set=workload.training.steps.quick=7")
        assert (again.verdict, loaded(again)) == ("PARTIAL", set())
        assert again.record["profile"]["workload"]["training"]["steps"]["quick"] == 10


def test_a_tool_may_be_named_and_changed_limits_show_beside_the_verdict(run, resume, dock):
    run(*BF16)
    again = resume(*BF16, "--hw-set=site.tools.dcgmi.path=/opt", "--hw-set=workload.deadline=200")
    assert (again.verdict, loaded(again), again.record["history"][0]["changed_terms"]) == ("PARTIAL", set(), [])
    stricter = resume(*BF16, "--hw-set=limits.gemm.bf16.min=0.9")
    assert (stricter.verdict, len(loaded(stricter))) == ("REJECTED", 5)
    assert "(a retest under changed limits)" in stricter.output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_goes_on_where_it_stopped(run, resume, start, server, number):
    selected = ("-k", "(test_gemm and bf16) or test_stress")
    first = start(server, *selected, profile="ours.toml", own_processes=True)
    telemetry = first.latest / "telemetry.csv"
    wait_until(lambda: telemetry.exists() and "test_stress" in telemetry.read_text())
    first.process.send_signal(number)
    first.wait()
    again = resume(*selected)
    assert (again.verdict, again.record["passed_unrepaired"]) == ("PARTIAL", [])
    assert loaded(again) == {*(f"test_stress[gpu{n}]" for n in range(4)), "test_stress_balance"}


def test_a_sites_failure_stands_when_its_checks_are_not_given_again(run, resume, site):
    checks = site("def test_cable():\n    assert False, 'loose'")
    assert run(checks, "-k", "cable").verdict == "REJECTED"
    assert "loose" in resume("-k", "cable").failures()["test_cable"]


def test_a_fleets_report_takes_a_resumed_run_for_those_before_it(run, resume, server, dock, capfd):
    server.card(BAD).update(SLOW)
    run(*BF16)
    del server.card(BAD)["speed"]
    resume(*BF16)
    capfd.readouterr()
    assert main(["fleet", "report", str(dock / "gpuaccept-reports"), f"--hw-report-dir={dock / 'merged'}"]) == 0
    output = capfd.readouterr().out
    assert "PARTIAL: 1 hosts" in output
    assert "passed after failing, on unchanged hardware" in output
