"""A real H100's acceptance, and later runs of it in which one thing has changed."""

import json
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core import HOST, Problem
from pytest_gpuaccept.core.record import Measurement
from pytest_gpuaccept.core.record_file import encode_run
from pytest_gpuaccept.evaluation.trend import follow, sightings_in
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.groups.compute.spec import Gemm
from records import accepted_run, save, set_value
from running import english_left

BF16, EDGE, POWER = "gemm.bf16", "stress.temp_edge", "stress.power_mean"


def value(metric):
    return next(m.value for m in accepted_run().measurements if m.metric == metric)


def week(number, values=(), inlet=None, **changes):
    run = accepted_run()
    later = timedelta(weeks=number)
    run = run.replace(started=run.started + later, ended=run.ended + later, **changes)
    for metric, one in dict(values).items():
        set_value(run, metric, one)
    if inlet:
        run.measurements.append(
            Measurement(metric="bmc.inlet", subject=HOST, value=inlet, unit="°C", check=run.cases[0].id)
        )
    return run


@pytest.fixture
def trend(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def trend(*runs):
        """The exit code under --hw-strict, and what has moved."""
        files = [tmp_path / f"{number}.json" for number in range(len(runs))]
        for file, run in zip(files, runs, strict=True):
            file.write_bytes(encode_run(evaluate(run)))
        status = main(["trend", *map(str, files[::-1]), "--json", "--hw-strict"])
        trend.data = json.loads(capsys.readouterr().out)
        series = (one for card in trend.data["cards"] for one in card["series"])
        return status, {s["metric"]: s["movement"] for s in series if s["movement"] not in ("steady", "not compared")}

    return trend


@pytest.mark.parametrize(
    ("metric", "factor", "expected"),
    [(BF16, 0.98, (0, {})), (BF16, 0.95, (1, {BF16: "declined"})), (BF16, 1.05, (0, {BF16: "improved"})),
     ("bandwidth.h2d", 0.8, (0, {}))],
)  # fmt: skip
def test_a_speed_is_held_against_the_first_run(trend, metric, factor, expected):
    assert trend(week(0), week(1, {metric: factor * value(metric)})) == expected


@pytest.mark.parametrize(("gemm", "expected"), [(Gemm(), (1, {BF16: "declined"})), (Gemm(duration=9), (0, {}))])
def test_todays_defaults_compare_with_the_longer_ones_of_an_earlier_acceptance(trend, gemm, expected):
    later = week(1, {BF16: 0.95 * value(BF16)})
    assert later.profile.workload.gemm.warmup.quick == 1
    for profile in (later.profile, *later.card_profiles.values()):
        vars(profile.workload)["gemm"] = gemm
    assert trend(week(0), later) == expected


def test_a_card_is_followed_to_another_host_and_its_replacement_starts_afresh(trend):
    moved, replaced = week(2, {BF16: 0.95 * value(BF16)}, host="n2"), week(1, {BF16: 0.9 * value(BF16)})
    replaced.cards = [replace(replaced.cards[0], serial="other", uuid="GPU-other")]
    assert trend(week(0), replaced, moved) == (1, {BF16: "declined"})
    assert [[run["host"] for run in card["runs"]] for card in trend.data["cards"]] == [
        [replaced.host, "n2"],
        [replaced.host],
    ]
    assert any("and is n2" in note for note in trend.data["notes"])


def test_two_cards_with_one_serial_are_two(trend):
    twin = week(1, {BF16: 0.9 * value(BF16)})
    twin.cards = [replace(twin.cards[0], uuid="GPU-twin")]
    assert trend(week(0), twin, week(2)) == (0, {})


@pytest.mark.parametrize(
    ("power", "inlets", "status"), [(1, (None, None), 1), (1.08, (None, None), 0), (1, (20, 31), 0), (1, (20, 20), 1)]
)
def test_a_temperature_counts_at_equal_power_and_less_the_rooms_change(trend, power, inlets, status):
    first = week(0, {EDGE: 55}, inlets[0])
    assert trend(first, week(1, {EDGE: 67, POWER: power * value(POWER)}, inlets[1]))[0] == status


def test_any_new_uncorrected_error_is_a_decline_and_a_corrected_one_is_shown(trend):
    assert trend(week(0), week(1, {"ecc.corrected_lifetime": 9})) == (0, {"ecc.corrected_lifetime": "grew"})
    assert trend(week(0), week(1, {"remap.uncorrected": 1})) == (1, {"remap.uncorrected": "declined"})


def test_a_card_that_now_computes_wrongly_has_declined(trend):
    assert trend(week(0), week(1, {"gemm_wrong.bf16": 1})) == (1, {})
    assert trend.data["cards"][0]["runs"][-1]["faults"] == ["wrong_arithmetic"]


def test_a_spoilt_figure_another_method_and_a_longer_level_are_not_held_against_the_card(trend):
    spoilt, reshaped = (week(1, {BF16: 0.9 * value(BF16)}) for _ in range(2))
    case = next(case for case in spoilt.cases if case.id.endswith("test_gemm[gpu0-bf16]"))
    case.problems = [Problem("evidence", "paused", case.message)]
    next(m for m in reshaped.measurements if m.metric == BF16).method = "another"
    longer = week(1, {BF16: 0.9 * value(BF16)}, level="burn-in")
    for later in (spoilt, reshaped, longer):
        assert trend(week(0), later) == (0, {})
    slower = week(0.5, {BF16: 0.95 * value(BF16)})
    assert trend(week(0), slower, longer)[1] == {BF16: "declined"}
    assert trend(week(0, level="burn-in"), week(1, {BF16: 0.9 * value(BF16)}))[1] == {BF16: "declined"}


@pytest.mark.parametrize(
    ("runs", "scatter", "drift", "least", "most"),
    [(3, 0.005, 0, 0, 0), (20, 0.003, 0, 0, 2), (20, 0.03, 0, 0, 10), (20, 0.003, 0.03, 900, 1000)],
)
def test_a_cards_own_scatter_is_allowed_and_a_slow_drift_is_not(runs, scatter, drift, least, most):
    """Of 1,000 cards, how many are flagged."""
    (first,), chance = sightings_in(evaluate(accepted_run())), random.Random(1)

    def seen(number):
        time, point = first.time + timedelta(weeks=number), first.points[BF16]
        rate = point.value * (1 - drift * number / (runs - 1) + chance.gauss(0, scatter))
        return first._replace(time=time, points={BF16: point._replace(time=time, value=rate)})

    assert least <= sum(follow(list(map(seen, range(runs))))[0].has_declined for _ in range(1000)) <= most


def test_a_folder_of_runs_gives_a_table_and_charts_and_an_altered_run_is_no_evidence(tmp_path, capsys):
    runs = [week(0), week(1), week(2, {BF16: 0.95 * value(BF16)}, host="<b>n2")]
    folders = [save(run, tmp_path / "runs") for run in runs]
    arguments = ["trend", str(tmp_path / "runs"), "-o", str(page := tmp_path / "trend.html")]
    assert main([*arguments, "--hw-lang=zh"]) == 0
    assert [line.split()[-4:] for line in capsys.readouterr().out.splitlines() if "-5.0%" in line] == [
        ["-5.0%", "3.0%", "3", "declined"]
    ]
    html = page.read_text().partition("</style>")[2]
    assert ('aria-label="gemm.bf16, TFLOPS"' in html, "<b>n2" in html, english_left(html)) == (True, False, [])

    (folders[2] / "telemetry.csv").write_text("")
    assert (main(arguments), main([*arguments, "--hw-strict"])) == (0, 1)
    assert "does not match its SHA256SUMS" in capsys.readouterr().out
    assert main(["trend", str(tmp_path / "runs"), "-o", str(folders[0] / "report.html")]) == 4


def test_one_run_and_its_rejudgement_are_no_trend(tmp_path, capsys):
    folder = save(week(0), tmp_path)
    assert main(["judge", str(folder), f"--hw-report-dir={tmp_path}"]) == 0
    assert main(["trend", str(tmp_path), "--json"]) == 4
    assert "has a figure from two of these runs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "status"),
    [({}, 0), ({BF16: 620}, 1), ({BF16: 800}, 0), ({"ecc.corrected_lifetime": 9}, 0), ({"gemm_wrong.bf16": 1}, 1)],
)
def test_compare_gives_data_and_exits_1_on_a_decline(tmp_path, capsys, values, status):
    folders = [str(save(run, tmp_path)) for run in (week(0), week(1, values))]
    assert main(["compare", *folders, "--json", "--hw-strict"]) == status
    data = json.loads(capsys.readouterr().out)
    assert (data["declined"], {one["metric"]: one["after"]["value"] for one in data["changes"]}) == (status, values)
    assert main(["compare", *folders]) == 0
