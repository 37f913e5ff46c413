from datetime import datetime

import pytest

from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.messages import Message
from pytest_gpuaccept.core.record import Case, Run
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.profiles.matching import profiles_for
from pytest_gpuaccept.reports.folder import Copies, RunFolder
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.readings import Reading
from pytest_gpuaccept.runtime.session import Session
from pytest_gpuaccept.runtime.vendor import Machine


@pytest.fixture
def session(tmp_path):
    """Within a case on one of two CPU workers. No process is started."""
    cards = [Card(f"cpu{index}", index, "cpu") for index in range(2)]
    profiles, now = profiles_for(cards, load_profile("cpu", []), []), datetime.now().astimezone()
    run = Run(host="node", started=now, level="quick", profile=profiles.host, cards=cards)
    folder = RunFolder(tmp_path, "node", now, Copies())
    folder.free_reserve()
    session = Session(run, Machine(cards), profiles, tmp_path, folder)
    session.recorder.case = Case(id="site/test_it.py::test_it[cpu0]", group="site", site=True, cards=["cpu0"])
    run.cases.append(session.recorder.case)
    yield session
    session.close()


def test_a_run_killed_within_a_case_has_its_verdict_on_disk(session, tmp_path):
    Judge(session.recorder)("gemm_wrong.fp32", 3, on="cpu0")
    session.recorder.save()
    assert load_run(tmp_path / "latest").verdict == "REJECTED"


def test_whatever_a_site_passes_as_text_leaves_a_record_that_opens(session, tmp_path):
    judge = Judge(session.recorder)
    judge("gemm_wrong.fp32", False, on=session.gpu("cpu0"), method=2, detail=["a", 1])
    judge.note("plain text")
    with pytest.raises(ValueError, match="did you mean 'serial'"):
        judge.fact("serials", 1, on="cpu0")
    session.recorder.save()
    (measured,) = load_run(tmp_path / "latest").measurements
    assert (measured.value, measured.card, measured.method, measured.detail) == (0, "cpu0", "2", "['a', 1]")


def test_asking_whether_a_value_would_fail_records_nothing(session):
    judge = Judge(session.recorder)
    assert [judge.would_fail(Reading("gemm_wrong.fp32", "cpu0", count)) for count in (0, 1)] == [False, True]
    assert not session.recorder.run.measurements


def test_a_broken_card_is_recorded_at_the_end_unless_a_case_has_its_problem(session):
    recorder, problem = session.recorder, Problem("hardware", "hung", Message("it hung"))
    for device in session.node.devices.values():
        device.fail(problem)
    # The case is never evaluated, so it has no findings to go by.
    recorder.add_problem(problem)
    recorder.case = recorder.whole
    session.node.stop()
    session.finish()
    assert [(one.subject, one.cause) for one in recorder.whole.problems] == [("cpu1", "hung")]
