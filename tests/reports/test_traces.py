import random
import re

import pytest

from pytest_gpuaccept.reports.csv_files import TELEMETRY_COLUMNS
from pytest_gpuaccept.reports.pages import HtmlReport
from pytest_gpuaccept.reports.traces import STRETCHES, read_traces
from records import accepted_run

HEAD = ",".join(TELEMETRY_COLUMNS) + "\n"
DAY = 24 * 3600


def line(time, card=0, power=698.0, clock=1400, phase="test_stress", throttle=""):
    return f"{time},{phase},0000:00:06.0,{power},61,,58,{clock},2619,100,40,gpu{card},{throttle}\n"


def test_thinning_keeps_every_spike_and_a_days_report_stays_small(tmp_path, monkeypatch):
    # So that a stretch is read in several pieces, as at a real day's rate of samples.
    monkeypatch.setattr("pytest_gpuaccept.reports.traces._LONGEST_PIECE", 4000)
    chance, times = random.Random(7), range(0, DAY, 4)
    spikes = {(time, chance.randrange(8)): 800 + number for number, time in enumerate(times[5::97])}
    with (tmp_path / "telemetry.csv").open("w") as file:
        file.write(HEAD)
        for time, card in ((time, card) for time in times for card in range(8)):
            if spike := spikes.get((time, card)):
                file.write(line(time, card, spike, spike - 700, throttle="hw_thermal"))
            else:
                file.write(
                    line(
                        time,
                        card,
                        round(chance.gauss(690, 5), 3),
                        chance.randrange(1300, 1500),
                        throttle="sw_power_cap",
                    )
                )

    traces = read_traces(tmp_path / "telemetry.csv")
    for (time, card), spike in spikes.items():
        trace = traces.cards[f"gpu{card}"]
        assert len(trace.readings["power_w"]) <= STRETCHES
        assert any(high == spike and abs(at - time) < DAY / STRETCHES for at, _, high in trace.readings["power_w"])
        assert any(low == spike - 700 for _, low, _ in trace.readings["sclk_mhz"])
        assert any(start <= time <= end and "hw_thermal" in seen for (start, end), seen in trace.throttles)
    run = accepted_run()
    run.cards = [type(run.cards[0])(f"gpu{index}", index, "nvidia") for index in range(8)]
    page = HtmlReport(run, "en", tmp_path).page(tmp_path / "report.html")
    assert page.count('class="timeline"') == 8
    assert len(page.encode()) < 2e6


def test_an_absent_sensor_is_not_drawn_and_silence_leaves_a_gap(tmp_path):
    (tmp_path / "telemetry.csv").write_text(HEAD + "".join(map(line, [*range(20), *range(60, 80)])))
    drawn = re.findall(r'data-reading="(\w+)"', HtmlReport(accepted_run(), "en", tmp_path).page(tmp_path / "r.html"))
    assert (drawn.count("power_w"), drawn.count("temp_junction_c")) == (2, 0)


@pytest.mark.parametrize("damage", ["17,test_str", "\0" * 40, "x" + line(3), line(3, power="nan"), line(3, power="?")])
def test_a_damaged_row_costs_no_other(damage, tmp_path):
    (tmp_path / "telemetry.csv").write_text(HEAD + line(1, power=70) + line(2, phase='"test_a[x,y]"') + damage)
    traces = read_traces(tmp_path / "telemetry.csv")
    assert traces.cards["gpu0"].readings["power_w"] == [(1, 70, 70), (2, 698, 698)]
    assert traces.phases[:2] == [(1, "test_stress"), (2, "test_a[x,y]")]
