"""HPCG as the source of results."""

import pytest

from equivalence import changed, judged_under
from fault_table import SOME
from pytest_gpuaccept.groups.scaling.spec import rank_groups
from records import released_run
from standins import programs


@pytest.fixture
def hpcg(tmp_path):
    def install(**quirks):
        folder = programs.install(tmp_path / "hpcg", ["mpirun", "xhpcg"], **quirks)
        return [f"--hw-set=site.tools.{name}.path={folder}" for name in ("mpirun", "hpcg")]

    return install


def test_hpcg_runs_on_1_2_and_all_cards(server, accept, hpcg):
    run = accept(server, SOME, "-m", "scaling", *hpcg())
    assert run.verdict == "PARTIAL"
    assert [run.measured(f"scaling.hpcg.{n}")[0]["value"] for n in (1, 2, 3)] == [500 * n**0.9 for n in (1, 2, 3)]
    assert run.measured("scaling.efficiency")[0]["value"] == pytest.approx(100 * 3**-0.1)
    assert not run.measured("scaling.cg.1")
    assert (run.latest / "evidence/hpcg.txt").read_text().count("is VALID") == 3


@pytest.mark.parametrize(
    ("quirks", "verdict", "says"),
    [
        ({"invalid_on": 2}, "REJECTED", "on 2 cards: Final Summary::HPCG result is=INVALID."),
        ({"exponent": 0}, "REJECTED", "scaling.gain is 0%"),
        ({"processes": 1}, "INCOMPLETE", "is this the mpirun of its own MPI?"),
    ],
)
def test_hpcg_that_falls_short(server, accept, hpcg, quirks, verdict, says):
    run = accept(server, "--hw-gpus=0,1", "-m", "scaling", *hpcg(**quirks))
    assert run.verdict == verdict
    assert says in run.failures()["test_scaling"]


def test_the_built_in_solver_is_no_evidence_for_a_profile_that_names_hpcg():
    saved = released_run("cpu")
    judged = judged_under(saved, changed(saved.profile, site={"tools": {"hpcg": {"path": "/opt/hpcg"}}}))
    assert [(cause.code, cause.cases) for cause in judged.causes] == [
        ("other_settings", ["gpuaccept/test_scaling.py::test_scaling"])
    ]


def test_the_steps_double_and_end_with_all_the_cards_of_the_commonest_make():
    assert rank_groups("abbabbb") == [[1], [1, 2], [1, 2, 4, 5], [1, 2, 4, 5, 6]]
