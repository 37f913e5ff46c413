"""What does NVIDIA's own diagnostic find?"""

import pytest

from pytest_gpuaccept.core.errors import Fault, NotApplicable, missing_evidence
from pytest_gpuaccept.core.messages import Action, advise, msg
from pytest_gpuaccept.groups.dcgm.dcgmi import untested
from pytest_gpuaccept.groups.dcgm.diagnostic import Diagnostic, run_diagnostic
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.node import Node
from pytest_gpuaccept.runtime.programs import Programs

pytestmark = pytest.mark.starts_torch(False)
# The first card's case runs it, and the others share its result, or its fault.
_DIAGNOSTIC = pytest.StashKey[Diagnostic | Fault]()


def test_dcgm(gpu: Gpu, node: Node, programs: Programs, pytestconfig: pytest.Config, judge: Judge) -> None:
    """Every subtest passes on each card, and those of the hardware did run."""
    if not gpu.device.vendor.has_dcgm:
        raise NotApplicable(msg("DCGM is for NVIDIA's cards"))
    if gpu.device.broken:
        raise Fault(gpu.device.broken)
    run = _shared_run(pytestconfig.stash, node, programs)
    results = run.report.of_card(run.ids[gpu.name])
    for one in results:
        metric = "dcgm.setup_failed" if one.is_setup else "dcgm.failed"
        detail = f"{one.name}: {one.message}" if one.message else one.name
        judge(metric, None if one.status == "Skip" else one.status == "Fail", on=gpu, method=one.name, detail=detail)
        if one.status == "Warn":
            judge("dcgm.warned", 1, on=gpu, method=one.name, detail=detail)
    remedy = advise(Action.FIX_SETUP, "Read evidence/dcgmi.txt: this version of DCGM may not support the card.")
    if missing := untested(results, run.level):
        raise missing_evidence("dcgm_skipped", msg("DCGM did not run {subtests}", subtests=missing), remedy)
    if all(one.status == "Skip" for one in results):
        raise missing_evidence("dcgm_skipped", msg("DCGM did not run any subtest"), remedy)
    if run.report.errors and not any(one.status == "Fail" for one in results):
        raise missing_evidence("no_result", msg("DCGM's result is incomplete: {why}", why=run.report.errors[0]))


def _shared_run(stash: pytest.Stash, node: Node, programs: Programs) -> Diagnostic:
    if _DIAGNOSTIC not in stash:
        try:
            stash[_DIAGNOSTIC] = run_diagnostic(node, programs)
        except Fault as fault:
            stash[_DIAGNOSTIC] = fault
    if isinstance(outcome := stash[_DIAGNOSTIC], Fault):
        raise outcome
    return outcome
