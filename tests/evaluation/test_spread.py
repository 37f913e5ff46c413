from dataclasses import replace
from datetime import timedelta

import pytest

from fault_table import GEMM_AND_SPREAD
from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.record import Case, Measurement
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.core.registry import registry
from pytest_gpuaccept.core.subjects import ALL_GPUS
from pytest_gpuaccept.core.waiver import Waiver
from pytest_gpuaccept.evaluation.verdict import evaluate
from records import accepted_run


def spread_of(metric, among):
    return registry().metrics[metric].spread(among)


def by_card(values):
    return {f"gpu{index}": value for index, value in enumerate(values)}


@pytest.mark.parametrize(
    ("metric", "values", "spread"),
    [
        ("gemm_spread.bf16", [110, 80, 110], (30, "gpu1", "gpu1 has 80, the other cards 110")),
        ("stress.temp_spread", [60, 61, 40], (21, "gpu2", "gpu2 has 40, the other cards 60 to 61")),
        ("stress.temp_spread", [60, 80], (20, "gpu1", "gpu1 has 80, the other cards 60")),
        ("stress.power_spread", [600, 700], (100, "gpu0", "gpu0 has 600, the other cards 700")),
        ("firmware.versions", ["96", "97", "96"], (2, "gpu1", "gpu1 has 97, the others 96")),
        ("firmware.versions", ["96", "96"], (1, "gpu0", "")),
    ],
)
def test_the_card_that_stands_out(metric, values, spread):
    assert spread_of(metric, by_card(values)) == spread


def outcome_of_the_spread(run):
    return next(m.outcome for m in run.measurements if m.check == "spread")


def with_a_spread(metric, values, serials, **update):
    run, among = accepted_run(), by_card(values)
    run.cards = [replace(run.cards[0], name=name, serial=f"S{name[3:]}", uuid=None) for name in among]
    run.card_profiles = dict.fromkeys(among, run.profile)
    run.cases.append(Case(id="spread", finished=True, cards=list(among)))
    spread = {**spread_of(metric, among)._asdict(), "among": among, **update}
    run.measurements.append(Measurement(metric=metric, subject=ALL_GPUS, unit="", check="spread", **spread))
    expires = run.started.date() + timedelta(1)
    run.profile.waivers.extend(Waiver(metric=metric, serial=one, reason="R-17", expires=expires) for one in serials)
    return evaluate(run)


@pytest.mark.parametrize(
    ("metric", "values", "serials", "waived", "blamed"),
    [
        ("gemm_spread.bf16", [700, 500, 700, 700], ["S1"], ["gpu1"], []),
        ("gemm_spread.bf16", [700, 500, 550, 700], ["S1"], ["gpu1"], ["gpu2"]),
        ("gemm_spread.bf16", [700, 500, 550, 700], ["S2"], [], ["gpu1"]),
        ("gemm_spread.bf16", [700, 500, 550, 700], ["S2", "S1"], ["gpu1", "gpu2"], []),
        ("gemm_spread.bf16", [700, 500, 550, 700], [None], ["gpu1"], []),
        ("gemm_spread.bf16", [700, 500], ["S1"], ["gpu1"], []),
        ("stress.power_spread", [700, 500, 600, 700, 700], ["S1"], ["gpu1"], ["gpu2"]),
        ("firmware.versions", ["96", "97", "95", "96"], ["S1"], ["gpu1"], ["gpu2"]),
    ],
    ids=str,
)
def test_one_cards_waiver_excuses_no_other_card(metric, values, serials, waived, blamed):
    run = with_a_spread(metric, values, serials)
    (case,) = (case for case in run.cases if case.id == "spread")
    assert [one.finding.subject for one in case.waived] == waived
    assert [finding.subject for finding in case.findings] == blamed
    assert (run.verdict == "REJECTED", outcome_of_the_spread(run)) == (bool(blamed), "failed" if blamed else "waived")
    assert evaluate(run) == run


def test_a_record_without_each_cards_share_is_waived_whole():
    run = with_a_spread("gemm_spread.bf16", [700, 500, 550, 700], ["S1"], among=None)
    assert outcome_of_the_spread(run) == "waived"


def test_a_waiver_added_afterwards_uncovers_the_second_slow_card(server, accept, dock):
    server.card(3)["speed"], server.card(4)["speed"] = 0.82, 0.84
    first = accept(server, *GEMM_AND_SPREAD)
    assert list(first.failures()) == ["test_gemm_spread[bf16]"]

    waiver = 'metric = "gemm_spread.*"\nserial = "1650000000003"\nreason = "R-17"\nexpires = 2099-01-01'
    (dock / "p.toml").write_text(f'extends = "{server.profile}"\n[[waivers]]\n{waiver}')
    assert (
        main(["judge", str(first.latest), f"--hw-profile={dock / 'p.toml'}", f"--hw-report-dir={dock / 'rejudged'}"])
        == 1
    )
    rejudged = load_run(dock / "rejudged/latest")
    assert (rejudged.verdict, [cause.subjects for cause in rejudged.causes]) == ("REJECTED", [["gpu4"]])
