"""The burn and each part of the soak record the same temperatures, which must not be taken for each other."""

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.record_file import encode_run
from pytest_gpuaccept.evaluation.trend import sightings_in
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.reports.sheets.results import burns
from records import released_run, set_value

IN_THE_BURN = 67


def with_a_soak(celsius=52, host="node"):
    run = released_run("0.5.0-real-h200").replace(host=host)
    burn = next(case for case in run.cases if case.check == "test_stress")
    hottest = next(m for m in run.measurements if m.metric == "stress.temp_edge")
    assert hottest.value == IN_THE_BURN
    for part in ("part1", "part2"):
        case = burn.replace(id=f"gpuaccept/test_stress.py::test_soak[{part}]", check="test_soak", variant=part)
        run.cases.append(case)
        run.measurements.append(hottest.replace(check=case.id, value=celsius))
    return run


@pytest.mark.parametrize(("celsius", "state"), [(IN_THE_BURN, ""), (99, "failed")])
def test_the_burns_row_has_its_own_temperature(celsius, state):
    run = with_a_soak()
    set_value(run, "stress.temp_edge", celsius)
    sheet = burns(evaluate(run))
    assert (sheet.rows[0][sheet.columns.index("Edge, °C")], list(sheet.states)) == (str(celsius), [state])


def test_a_trend_follows_the_temperature_that_was_reached_at_the_burns_power():
    (seen,) = sightings_in(with_a_soak())
    assert seen.points["stress.temp_edge"].value == IN_THE_BURN


def test_a_fleet_compares_burns_with_burns_and_soaks_with_soaks(tmp_path, capsys):
    for host, celsius in {"a": 52, "b": 52, "c": 52, "d": 52, "warm": 66}.items():
        (tmp_path / f"{host}.json").write_bytes(encode_run(with_a_soak(celsius, host)))
    main(["fleet", "report", *map(str, tmp_path.glob("*.json")), f"--hw-report-dir={tmp_path}"])
    flagged = {line.strip() for line in capsys.readouterr().out.splitlines() if "peers' median" in line}
    assert flagged == {"warm gpu0: stress.temp_edge is 66 °C, 26.9% above its peers' median of 52 °C"}
