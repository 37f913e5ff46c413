"""Never pass a bad machine."""

import pytest

from equivalence import assert_one_judge
from fault_table import FAULTS
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.reports.translation import translator
from running import english_left

QUOTES_A_TOOL = ("dcgm", "dcgm_setup")
QUOTED = {
    "torch does not fit the driver": ["driver on your system is too old"],
    "A worker runs out of memory once": ["out of memory"],
    "An RDMA transfer fails after good rows": ["with error at client"],
    "No InfiniBand message is ever answered": ["retry counter exceeded"],
    "DCGM's host engine is down": ["to connect to host engine"],
}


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
    if fault.cause not in QUOTES_A_TOOL:
        assert english_left(translator("zh")(load_run(run.latest).causes[0].text)) == QUOTED.get(fault.name, [])
    assert_one_judge(run)
