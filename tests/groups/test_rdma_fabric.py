"""A run under one definition of the fabric, evaluated under another."""

import json
from itertools import permutations

from equivalence import changed, judged_under, summary
from pytest_gpuaccept.core.record_file import decode_run, encode_run, load_run
from pytest_gpuaccept.evaluation.verdict import evaluate
from records import released
from running import Acceptance
from standins.server import Server

# mlx5_0 is sound, mlx5_1 is at half rate and flaps after its last check, and mlx5_2 is down.
FABRICS = {
    "every active port": "",
    "by rate": 'expect.rdma_rate = "400 Gb/s"',
    "one port": 'expect = { rdma_ports = 1, rdma_rate = "400 Gb/s" }',
    "four ports": "expect.rdma_ports = 4",
    "by name": 'site.rdma_ports = "mlx5_0"',
    "an absent name": 'site.rdma_ports = ["mlx5_0", "mlx5_9"]',
}
CHECKS = "(test_port and not counters) or (test_loopback and write_lat)"


def live_run(folder, preloaded, fabric, checks=CHECKS):
    server = Server(folder / "server", cards=1)
    server.set_port(1, rate="200 Gb/sec (2X NDR)")
    server.spec["programs"]["mlx5_1"] = {"counts": {"link_downed": 5}}
    (folder / "ours.toml").write_text(f'extends = "generic"\nrequire = ["rdma"]\n{fabric}\n')
    options = (f"--hw-sysroot={server.root}", "--hw-profile=ours.toml", "--hw-level=quick", "-k", checks)
    return load_run(Acceptance(folder, *options, standin=server.save(), env=server.env | preloaded).wait().latest)


def result(run):
    """A port outside the fabric has skipped cases where it was tested, and none where it was not."""
    judged = {case.id: (case.outcome, case.kind) for case in run.cases if case.was_judged}
    (count,) = ((m.value, m.detail) for m in run.measurements if m.metric == "rdma.ports")
    return run.verdict, summary(run)["causes"], judged, count


def fabric_in(run):
    return {port.name for port in run.ports if port.in_fabric}


def test_it_equals_the_live_run_or_names_the_setting_that_needs_a_new_one(tmp_path, preloaded):
    runs = {name: live_run(tmp_path / name, preloaded, fabric) for name, fabric in FABRICS.items()}
    assert [run.verdict for run in runs.values()] == [
        "REJECTED", "REJECTED", "PARTIAL", "REJECTED", "PARTIAL", "INCOMPLETE",
    ]  # fmt: skip
    for ran, wanted in permutations(runs, 2):
        evaluated = judged_under(runs[ran], runs[wanted].profile)
        if untested := sorted(fabric_in(runs[wanted]) - fabric_in(runs[ran])):
            (cause,) = (cause for cause in evaluated.causes if cause.code == "other_settings")
            assert evaluated.verdict in ("INCOMPLETE", runs[wanted].verdict), (ran, wanted)
            assert (cause.params["ports"], "expect.rdma_ports" in cause.text) == (untested, True), (ran, wanted)
        else:
            assert result(evaluated) == result(runs[wanted]), (ran, wanted)
        # No evidence is lost on the way.
        back = judged_under(decode_run(encode_run(evaluated)), runs[ran].profile)
        assert result(back) == result(runs[ran]), (ran, wanted)


def test_a_site_key_that_needs_a_new_run_is_named_though_the_ports_were_not_counted(tmp_path, preloaded):
    run = live_run(tmp_path, preloaded, FABRICS["by name"], "write_lat")
    for site, says in (
        ({"rdma_ports": "mlx5_[01]"}, "mlx5_1:1 was not tested, but is in the fabric according to site.rdma_ports"),
        ({"rdma_ports": "mlx5_0", "rdma_peer": "node08"}, "not tested against node08, which site.rdma_peer names"),
    ):
        evaluated = judged_under(run, changed(run.profile, site=site))
        assert (run.verdict, evaluated.verdict) == ("PARTIAL", "INCOMPLETE")
        assert [says in cause.text for cause in evaluated.causes] == [True]


def test_a_problem_that_version_0_2_recorded_under_its_own_profile_does_not_outlive_it():
    record = json.loads(released("healthy"))
    (count,) = (case for case in record["cases"] if case["check"] == "test_port_count")
    count["problems"] = [{"kind": "evidence", "cause": "missing_port", "message": "there is no port mlx5_9"}]
    assert evaluate(decode_run(json.dumps(record))).verdict == "ACCEPTED"
