"""Have the cards' workers import what training needs while they have nothing else to do."""

import os
from collections.abc import Sequence

from pytest_gpuaccept.core.record import Case
from pytest_gpuaccept.runtime.api import Node
from pytest_gpuaccept.system.processors import Allowance

# The host's memory is measured meanwhile, so the imports may take only a small share of its processors.
_CPUS_FOR_EACH_CARD = 8


def pytest_gpuaccept_start(node: Node, cases: Sequence[Case]) -> None:
    has_cpus_to_spare = Allowance().of_cpus(len(os.sched_getaffinity(0))) >= _CPUS_FOR_EACH_CARD * len(node.devices)
    if has_cpus_to_spare and any(case.check == "test_training" and not case.site for case in cases):
        for device in node.devices.values():
            # DDP and the optimiser need it, and it takes as long as the rest of torch.
            device.start_worker("torch._dynamo")
