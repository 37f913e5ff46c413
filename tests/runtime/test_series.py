import csv
import tracemalloc
from datetime import datetime
from types import SimpleNamespace

import pytest

from pytest_gpuaccept.core.device import Card, Sample
from pytest_gpuaccept.groups.stress.test_stress import _power_curve
from pytest_gpuaccept.reports.folder import Copies, RunFolder
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.series import Series, summarise
from running import TESTS


@pytest.fixture
def series(tmp_path):
    series = Series(tmp_path)
    yield series
    series.close()


def test_gives_back_a_span_with_its_gaps(series):
    for second in range(10_000):
        series.append(Sample(second, power=second or None, throttle=frozenset({"hw_thermal", "idle"})))
    assert [sample.power for sample in series.between(4095.5, 8200)] == list(range(4096, 8201))
    assert list(series.between(0, 0)) == [Sample(0, throttle=frozenset({"hw_thermal"}))]


def test_a_flicker_is_no_throttling_and_an_absent_sensor_no_zero():
    reasons = [set(), {"hw_slowdown"}, set(), {"sw_thermal"}, {"sw_thermal"}]
    summary = summarise(Sample(0, throttle=frozenset(reason)) for reason in reasons)
    assert (summary.throttle["hw_slowdown"], summary.throttle["sw_thermal"]) == (0, 25)
    assert summary.mean("power") is None
    assert summarise([Sample(0), Sample(1)]).throttle == {}


@pytest.mark.parametrize(("model", "hottest"), [("h100", 66), ("h200", 68)])
def test_a_recorded_burn(series, model, hottest):
    with (TESTS / f"data/{model}-telemetry.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        series.append(Sample(float(row["t_s"]), float(row["power_instant_w"]), float(row["temp_c"])))
    idle, burn, after = (
        (times[0], times[-1])
        for times in (
            [float(row["t_s"]) for row in rows if row["phase"] == name] for name in ("idle", "burn", "cooldown")
        )
    )
    result = SimpleNamespace(
        steady=(burn[0] + 6, burn[1]), rest_before=(idle[0], burn[0] - 0.01), pulsed=None, rest_after=after
    )
    load = Load(SimpleNamespace(sensors=SimpleNamespace(series=series)), result=result, span=(idle[0], after[1]))
    curve = _power_curve(load)

    assert load.steady.mean("power") == pytest.approx(697, abs=5)
    assert load.whole.highest("temp_edge") == hottest
    assert 75 < curve["stress.idle_power"] < 130
    assert 0 < curve["stress.ramp_time"] < 0.2
    assert 20 < curve["stress.overshoot"] < 35
    assert curve["stress.fall_time"] < 0.5
    assert curve["stress.cooling"] > 10


def peak_memory(folder, count):
    """Of storing, writing out and summarising this many samples."""
    series, card = Series(folder.evidence), Card("gpu0", 0, "nvidia")
    tracemalloc.start()
    try:
        for tick in range(count):
            sample = Sample(tick / 4, power=600 + tick % 200)
            series.append(sample)
            if tick % 20 == 0:
                folder.keep_sample("test_stress", card, sample)
        summary = summarise(series.between(0, count))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        series.close()
    assert (summary.readings["power"].count, summary.mean("power")) == (count, pytest.approx(699.5))
    return peak


def test_memory_stays_flat_over_a_days_samples(tmp_path):
    folder = RunFolder(tmp_path, "node", datetime.now(), Copies())
    folder.free_reserve()
    few, many, a_day_at_burn_in = 10_000, 30_000, 24 * 3600 * 4
    least, most = peak_memory(folder, few), peak_memory(folder, many)
    per_sample = max(0, most - least) / (many - few)
    assert most + per_sample * a_day_at_burn_in < 2 * 2**20
