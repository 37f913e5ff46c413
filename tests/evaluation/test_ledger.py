"""A run owes evidence for all that its profile states."""

import os

import pytest

from equivalence import changed, judged_under
from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core import HOST, Problem, Subject, msg, registry
from pytest_gpuaccept.core.findings import PAUSED
from pytest_gpuaccept.core.record import Case, Measurement
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.evaluation.causes import ALTERED
from pytest_gpuaccept.evaluation.verdict import evaluate, with_problem
from pytest_gpuaccept.profiles.loading import as_toml, load_profile
from records import REAL_H100, accepted_run, profile_like, released_run, save, set_value


@pytest.fixture
def under(tmp_path):
    """The run, judged under a file of the user's that extends the run's own profile."""

    def under(run, keys, *overrides):
        path = profile_like(run, tmp_path, keys).partition("=")[2]
        return judged_under(run, load_profile(path, overrides))

    return under


def deselecting(run, group):
    gone = {case.id for case in run.cases if case.group == group}
    left_out = {"selected": False, "finished": False, "not_applicable": None, "problems": []}
    return run.replace(
        cases=[case.replace(**left_out) if case.id in gone else case for case in run.cases],
        measurements=[m for m in run.measurements if m.check not in gone],
        observations=[one for one in run.observations if one.check not in gone],
    )


@pytest.mark.parametrize("metric", ["rdma_peer.write_bw", "rdma_loopback.write_bw", "nccl_peer.all_reduce.2GiB"])
@pytest.mark.parametrize("in_a_file", [True, False], ids=["file", "hw-set"])
def test_a_floor_that_the_example_never_measured_is_incomplete(metric, in_a_file, tmp_path):
    profile = profile_like(accepted_run(), tmp_path, f'limits."{metric}" = 1' * in_a_file)
    options = [profile, *[f"--hw-set=limits.{metric}=1"] * (not in_a_file), f"--hw-report-dir={tmp_path}"]
    assert main(["judge", str(REAL_H100), "--hw-strict", *options]) == 1
    run = load_run(tmp_path / "latest")
    assert (run.verdict, [cause.code for cause in run.causes]) == ("INCOMPLETE", ["not_measured"])
    assert f"{metric} has a limit, but nothing measured it" in run.causes[0].text


@pytest.mark.parametrize(("kept", "verdict"), [("all_reduce", "INCOMPLETE"), ("nothing", "PARTIAL")])
def test_a_floor_between_hosts_is_deselected_only_with_all_of_its_group(kept, verdict, under):
    whole = released_run("healthy")
    run, chosen = deselecting(whole, "nccl"), {c.id: c for c in whole.cases if c.phase == f"test_collective[{kept}]"}
    run.cases = [chosen.get(case.id, case) for case in run.cases]
    run.measurements += [m for m in whole.measurements if m.check in chosen]
    assert under(run, 'limits."nccl_peer.all_reduce.2GiB" = 1').verdict == verdict


def test_a_limit_on_any_metric_is_either_judged_or_missed():
    run = accepted_run()
    free = [name for name, one in registry().metrics.items() if not (one.expect or one.built_in == "always-zero")]
    read = {m.metric for m in run.measurements if m.value is not None}
    for name in free if os.environ.get("GPUACCEPT_TEST_ALL") else free[::19]:
        profile = changed(run.profile, binding=[name], limits=run.profile.limits | {name: [{"min": -1e18}]})
        judged = judged_under(run, profile)
        if name.startswith("between_checks."):
            # One profile serves the acceptance and the checks after it.
            assert f"{name} (only `gpuaccept check` measures it)" in judged.not_applied
            continue
        assert judged.verdict == "INCOMPLETE" or {name, registry().metrics[name].witness} & read, name


@pytest.mark.parametrize(
    ("limit", "verdict"),
    [("1", "INCOMPLETE"), ("{ min = 1, optional = true }", "ACCEPTED"), ('{ min = 1, severity = "warn" }', "ACCEPTED")],
)
def test_a_floor_on_a_skipped_check_binds_unless_it_says_otherwise(limit, verdict, under):
    run = under(released_run("healthy"), f'limits."gemm.fp8" = {limit}')
    assert run.verdict == verdict
    (line,) = [cause.text for cause in run.causes] or [one for one in run.not_applied if "gemm.fp8" in one]
    assert "gemm.fp8" in line
    assert "no fp8 arithmetic" in line


def test_one_card_that_skipped_is_named(under):
    run = released_run("healthy")
    case = next(case for case in run.cases if case.id.endswith("test_gemm[gpu5-int8]"))
    case.not_applicable, run.measurements = msg("no int8"), [m for m in run.measurements if m.check != case.id]
    (cause,) = under(run, 'limits."gemm.int8" = 1e-9').causes
    assert (cause.code, cause.subjects) == ("not_measured", ["gpu5"])


@pytest.mark.parametrize("stated", ['limits."gemm.bf16" = 1', 'limits."gemm.bf16" = { min = 1, amend = true }'])
def test_a_deselected_limit_is_listed_as_not_covered(stated, under):
    run = under(deselecting(accepted_run(), "compute"), stated)
    assert (run.verdict, run.not_covered[-1]) == ("PARTIAL", "stated by the profile, but deselected: gemm.bf16")


def test_inherited_limits_that_did_not_apply_are_in_the_reports(tmp_path):
    folder = save(accepted_run(), tmp_path)
    assert load_run(folder).verdict == "ACCEPTED"
    for name in ("report.html", "report.md"):
        listed = (folder / name).read_text().replace("\\", "").partition("Limits that did not apply")[2][:2000]
        assert "gemm_spread.bf16" in listed
        assert "there is only one card" in listed


def test_a_shipped_profile_that_was_printed_and_saved_is_still_inherited(tmp_path):
    """Version 0.2.1 wrote no `binding`."""
    shipped = load_profile("h100-sxm")
    (tmp_path / "p.toml").write_text(as_toml(shipped).replace("binding = []\n", ""))
    assert "binding" not in (tmp_path / "p.toml").read_text()
    assert load_profile(str(tmp_path / "p.toml")).binding == []
    assert load_profile(str(tmp_path / "p.toml"), ["limits.gemm.fp8.min=1"]).binding == ["gemm.fp8"]


@pytest.mark.parametrize(
    "stated",
    [
        "expect.rdma_rate = 400",
        'expect.rdma_link_layer = "infiniband"',
        'expect.link_type = "nvlink"',
        'expect.toolkit = "24"',
        'expect.model = { gpu0 = "NVIDIA*", gpu7 = "NVIDIA*" }',
    ],
)
def test_an_expectation_that_nothing_checked_is_incomplete(stated, under):
    run = under(accepted_run(), stated)
    assert run.verdict == "INCOMPLETE"
    assert f"the profile states {stated.split()[0]}, but nothing checked it" in run.causes[0].text


FANS = 'metrics."custom.fan" = { unit = "" }\nlimits."custom.fan" = { min = 1 }'


def site_case(name, **fields):
    return Case(id=f"test_site.py::{name}", group="site", check=name.partition("[")[0], site=True, **fields)


@pytest.mark.parametrize(
    ("cases", "verdict"),
    [
        ([], "INCOMPLETE"),
        ([site_case("test_fan", finished=True, not_applicable=msg("no module ipmi"))], "INCOMPLETE"),
        ([site_case("", selected=False, not_applicable=msg("no module ipmi"))], "INCOMPLETE"),
        (
            [site_case("test_fan", finished=True), site_case("test_other", finished=True, not_applicable=msg("x"))],
            "INCOMPLETE",
        ),
        ([site_case("test_fan", selected=False)], "PARTIAL"),
    ],
    ids=["no checks", "skipped", "module skipped", "another skipped", "deselected"],
)
def test_no_skip_excuses_a_limit_of_the_site(cases, verdict, under):
    run = accepted_run()
    assert under(run.replace(cases=[*cases, *run.cases]), FANS).verdict == verdict


def test_a_site_check_that_skips_on_one_card_owes_that_card(under):
    run = under(released_run("healthy"), FANS)
    for card in (card.name for card in run.cards):
        skip = msg("no fan") if card == "gpu2" else None
        run.cases.insert(0, site_case(f"test_fan[{card}]", cards=[card], finished=True, not_applicable=skip))
        fan = Measurement(
            metric="custom.fan", subject=Subject(card), card=card, value=2, unit="", check=run.cases[0].id
        )
        run.measurements += [] if skip else [fan]
    (cause,) = evaluate(run).causes
    assert (cause.code, cause.subjects) == ("not_measured", ["gpu2"])


@pytest.mark.parametrize(
    ("metric", "value", "verdict"),
    [("stress.throughput", 1, "INCOMPLETE"), ("stress.wrong", 1, "REJECTED"), ("stress.temp_edge", 120, "REJECTED")],
)
def test_our_own_pause_spoils_speeds_but_excuses_no_wrong_result_or_heat(metric, value, verdict):
    run = set_value(accepted_run(), metric, value)
    next(case for case in run.cases if case.check == "test_stress").problems.append(
        Problem("evidence", PAUSED, msg("x"))
    )
    assert evaluate(run).verdict == verdict


def test_an_altered_record_neither_accepts_nor_rejects():
    for run in (accepted_run(), set_value(accepted_run(), "gemm.bf16", 1)):
        judged = evaluate(with_problem(run, Problem("evidence", ALTERED, msg("x"), subject=HOST)))
        assert (judged.verdict, judged.causes[0].code) == ("INCOMPLETE", ALTERED)
