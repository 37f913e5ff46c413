import pytest

from fault_table import FAULTS
from pytest_gpuaccept.reports.words import translator
from running import english_left

IN_A_TOOLS_OWN_WORDS = ("dcgm", "dcgm_setup", "out_of_memory", "port_errors", "unsupported", "torch_mismatch")


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_fails_the_right_check_on_the_right_card_with_the_right_cause(fault, server, accept):
    fault.plant(server)
    run = accept(server, *fault.options)

    assert run.verdict == fault.verdict
    assert set(run.failures()) == fault.failing_cases
    causes = run.record["causes"]
    assert {cause["cause"] for cause in causes} == {fault.cause}
    assert {subject for cause in causes for subject in cause["subjects"]} == set(fault.subjects.split())
    assert fault.says in "\n".join([*run.failures().values(), causes[0]["text"]])
    if fault.cause not in IN_A_TOOLS_OWN_WORDS:
        assert not english_left(translator("zh")(causes[0]["text"]))
