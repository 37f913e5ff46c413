from datetime import timedelta

import pytest

from fault_table import BAD, DCGM, HEALTH
from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.core.waiver import Waiver
from pytest_gpuaccept.evaluation.verdict import evaluate, exit_code
from pytest_gpuaccept.profiles.loading import as_toml, load_profile
from pytest_gpuaccept.reports import overview
from records import accepted_run, set_value

SERIAL = accepted_run().cards[0].serial


def waived(run, days_left=0, **names):
    run.profile.waivers.append(Waiver(reason="R-17", expires=run.started.date() + timedelta(days_left), **names))
    return evaluate(run)


@pytest.mark.parametrize(
    ("names", "state"),
    [
        ({"metric": "gemm.bf16"}, "applied"),
        ({"metric": "gemm.*", "serial": SERIAL}, "applied"),
        ({"check": "test_gemm"}, "applied"),
        ({"check": "test_gemm[bf16]"}, "applied"),
        ({"check": "test_gemm[gpu0-bf16]"}, "applied"),
        ({"metric": "gemm.bf16", "days_left": -1}, "expired"),
        ({"metric": "gemm.bf16", "serial": "another"}, "matched no failure"),
        ({"metric": "gemm.fp16"}, "matched no failure"),
        ({"check": "test_gemm[fp16]"}, "matched no failure"),
        ({"check": "test_stress", "metric": "gemm.bf16"}, "matched no failure"),
    ],
    ids=str,
)
def test_a_waiver_covers_just_what_it_names_until_it_expires(names, state):
    run = waived(set_value(accepted_run(), "gemm.bf16", 590), **names)
    (outcome,) = (m.outcome for m in run.measurements if m.metric == "gemm.bf16")
    expected = ("ACCEPTED", 0, "waived") if state == "applied" else ("REJECTED", 1, "failed")
    assert (run.verdict, exit_code(run), outcome) == expected
    assert [row.state for row in overview.waivers(run)] == [state]
    assert evaluate(run) == run


@pytest.mark.parametrize(
    ("metric", "value", "verdict"),
    [("gemm_wrong.bf16", 1, "REJECTED"), ("inventory.gpu_count", 0, "REJECTED"), ("gemm.bf16", None, "INCOMPLETE")],
)
def test_wrong_results_missing_cards_and_missing_evidence_are_never_waived(metric, value, verdict):
    run = set_value(accepted_run(), metric, value, "host" if "count" in metric else "gpu0")
    assert waived(run, check="test_gpu_count" if "count" in metric else "test_gemm").verdict == verdict


@pytest.mark.parametrize("by", ["metric", "check"])
@pytest.mark.parametrize(
    ("metric", "check"),
    [
        ("stress.power_mean", "test_stress"),
        ("stress.power_of_limit", "test_stress"),
        ("memory.share_of_free", "test_memory"),
    ],
)
def test_a_burn_with_no_load_and_untested_memory_are_never_waived(metric, check, by):
    run = waived(set_value(accepted_run(), metric, 1), **{by: metric if by == "metric" else check})
    assert run.verdict == "INCOMPLETE"
    assert [row.state for row in overview.waivers(run)] == ["matched only what cannot be waived"]


def test_a_waiver_of_evidence_alone_is_warned_of(tmp_path):
    (tmp_path / "p.toml").write_text('[[waivers]]\nmetric = "stress.power_mean"\nreason = "x"\nexpires = 2030-01-01')
    (warning,) = load_profile(str(tmp_path / "p.toml")).warnings
    assert "the waiver of stress.power_mean has no effect" in warning


def test_a_hang_is_never_waived():
    run = accepted_run()
    next(case for case in run.cases if case.check == "test_stress").problems.append(
        Problem("hardware", "hung", msg("x"))
    )
    assert waived(run, check="test_stress").verdict == "REJECTED"


def test_a_waived_failure_does_not_hide_a_limit_that_nothing_measured():
    run = set_value(accepted_run(), "stress.throughput", 1)
    run.measurements = [m for m in run.measurements if m.metric != "stress.temp_mem"]
    assert waived(run, check="test_stress").verdict == "INCOMPLETE"


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ('metric = "gemm.bf61"\nreason = "x"\nexpires = 2030-01-01', "did you mean 'gemm.bf16'"),
        ('metric = "gemm_wrong.*"\nreason = "x"\nexpires = 2030-01-01', "cannot be waived"),
        ('reason = "x"\nexpires = 2030-01-01', "needs a check or a metric"),
        ('check = "test_gemm"\nexpires = 2030-01-01', "waivers.reason"),
        ('check = "test_gemm"\nreason = "x"', "waivers.expires"),
        ('check = "test_gemm"\nreason = "x"\nexpires = "01/02/2030"', "is not a date, such as 2027-03-31"),
        ('check = "test_gemm"\nreason = "x"\nexpires = 20300101', "is not a date"),
        ('check = "test_gemm"\nserial = 165\nreason = "x"\nexpires = 2030-01-01', "in quotes"),
        ('check = "test_gemm"\nreason = "x"\nexpiry = 2030-01-01', "did you mean 'expires'"),
    ],
)
def test_a_bad_waiver_is_refused(keys, says, tmp_path):
    (tmp_path / "p.toml").write_text(f"[[waivers]]\n{keys}")
    with pytest.raises(BadInput, match=says):
        load_profile(str(tmp_path / "p.toml"))


def test_only_a_profile_holds_a_waiver_and_it_survives_printing(tmp_path):
    with pytest.raises(BadInput, match="only a profile"):
        load_profile("cpu", ['waivers=[{check="test_gemm",reason="x",expires=2030-01-01}]'])
    (tmp_path / "p.toml").write_text('[[waivers]]\nmetric = "vbios"\nreason = "x"\nexpires = "2030-01-01"')
    first = load_profile(str(tmp_path / "p.toml"))
    (tmp_path / "p.toml").write_text(as_toml(first))
    assert load_profile(str(tmp_path / "p.toml")).waivers == first.waivers != []


def waiving(server, dock, keys):
    (dock / "p.toml").write_text(
        f'extends = "{server.profile}"\n[[waivers]]\n{keys}\nreason = "R-17"\nexpires = 2099-01-01'
    )
    return "p.toml"


def test_a_live_run_shows_the_waived_failure_beside_the_verdict(server, accept, dock):
    server.answer(BAD, "GetEnforcedPowerLimit()", 400_000)
    run = accept(server, *HEALTH, profile=waiving(server, dock, 'check = "test_settings"\nserial = "1650000000003"'))
    assert run.verdict == "PARTIAL"
    assert "level quick (waived: test_settings, 1650000000003)" in run.output
    assert "1 xfailed" in run.output
    assert "waived: test_settings" in (run.latest / "report.html").read_text().partition('id="verdict"')[2][:99]


def test_a_waived_dcgm_failure_does_not_excuse_the_subtests_that_it_then_skipped(server, accept, dock):
    server.spec["programs"]["dcgm"] = {"memory 13": ["Fail", "x"], "pcie 13": ["Skip", ""]}
    run = accept(server, *DCGM, profile=waiving(server, dock, 'metric = "dcgm.failed"'))
    assert run.verdict == "INCOMPLETE"
    assert "DCGM did not run pcie" in run.failures()["test_dcgm[gpu3]"]
