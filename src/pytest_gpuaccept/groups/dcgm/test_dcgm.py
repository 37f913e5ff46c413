"""What does NVIDIA's own diagnostic find?"""

import pytest

from pytest_gpuaccept.core.errors import Fault, NotApplicable, missing_evidence
from pytest_gpuaccept.groups.dcgm.diagnostic import run_diagnostic
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.ranks import Together
from pytest_gpuaccept.groups.dcgm.dcgmi import untested

pytestmark = pytest.mark.dcgm


def test_dcgm(gpu: Gpu, together: Together, judge: Judge) -> None:
    """Every subtest passes on each card, and those of the hardware did run."""
    if gpu.card.vendor != "nvidia":
        raise NotApplicable("DCGM is for NVIDIA's cards")
    if gpu.station.broken:
        raise Fault(gpu.station.broken)
    run = together.once(run_diagnostic)
    results = run.report.of_card(run.ids[gpu.name])
    for one in results:
        metric = "dcgm.setup_failed" if one.of_the_set_up else "dcgm.failed"
        detail = f"{one.name}: {one.message}" if one.message else one.name
        judge(metric, None if one.status == "Skip" else one.status == "Fail", on=gpu, method=one.name, detail=detail)
        if one.status == "Warn":
            judge("dcgm.warned", 1, on=gpu, method=one.name, detail=detail)
    ran_any = any(one.status != "Skip" for one in results)
    if missing := untested(results, run.level) or ([] if ran_any else ["any subtest"]):
        remedy = "Read evidence/dcgmi.txt: this version of DCGM may not support the card."
        raise missing_evidence("dcgm_skipped", f"DCGM did not run {', '.join(missing)}", remedy)
    if run.report.errors and not any(one.status == "Fail" for one in results):
        raise missing_evidence("no_result", f"DCGM's result is not whole: {run.report.errors[0]}")
