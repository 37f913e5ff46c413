"""Hosts whose cards each repeat themselves, and so pass alone, can still differ from one another."""

from pathlib import Path

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.record_file import encode_run, load_run
from running import needs_torch

pytestmark = needs_torch


@pytest.fixture
def fleet(server, accept, tmp_path, capsys):
    def run_with(plant):
        server.card(3)["plant"] = plant
        for left_by_the_last_run in Path(server.spec["state"]).iterdir():
            left_by_the_last_run.unlink()
        run = accept(server, "--hw-gpus=3", "-k", "test_replay and softmax")
        assert run.verdict == "PARTIAL"
        return run.latest.resolve()

    def report(*hosts, change=lambda run: None):
        runs = {plant: run_with(plant) for plant in dict.fromkeys(hosts)}
        for number, plant in enumerate(hosts, 1):
            run = load_run(runs[plant]).replace(host=f"n{number}")
            if plant:
                change(run)
            (tmp_path / f"rack/n{number}").mkdir(parents=True)
            (tmp_path / f"rack/n{number}/run.json").write_bytes(encode_run(run))
        capsys.readouterr()
        status = main(["fleet", "report", str(tmp_path / "rack"), f"--hw-report-dir={tmp_path / 'out'}"])
        assert ("<failure" in (tmp_path / "out/latest/junit.xml").read_text()) == bool(status)
        return status, capsys.readouterr().out

    return report


ODD = "steady_error one_bit"


def test_the_majority_names_the_odd_card(fleet):
    status, printed = fleet(None, ODD, None)
    assert status == 1
    assert "n2: gpu3 (0000:9d:00.0): its integrity_fingerprint.softmax differs from that of 2 like cards" in printed
    assert "Send back: n2\n" in printed


@pytest.mark.parametrize(("hosts", "again"), [((None, ODD), "n[1-2]"), ((None, None, None, ODD, ODD), "n[4-5]")])
def test_no_host_is_sent_back_for_a_tie_or_for_a_result_that_others_share(fleet, hosts, again):
    status, printed = fleet(*hosts)
    assert (status, f"Test again: {again}\n" in printed, "Send back" in printed) == (1, True, False)


@pytest.mark.parametrize(
    "change",
    [lambda run: run.software.update(torch="2.1"), lambda run: setattr(run.cards[3], "driver", "535.1")],
    ids=["torch", "driver"],
)
def test_other_software_is_not_compared(fleet, change):
    assert fleet(None, ODD, None, change=change)[0] == 0
