"""Start the host's worker early, so that it imports torch while the cards' workers do."""

from collections.abc import Sequence

import pytest

from pytest_gpuaccept.core.record import Case
from pytest_gpuaccept.groups.host.memory_worker import MemoryWorker
from pytest_gpuaccept.runtime.node import Node

_WORKER = pytest.StashKey[MemoryWorker]()


def pytest_gpuaccept_start(config: pytest.Config, node: Node, cases: Sequence[Case]) -> None:
    worker = config.stash[_WORKER] = MemoryWorker(node)
    node.on_stop(worker.close)
    if any(case.group == "host" and case.check != "test_processors" and not case.site for case in cases):
        worker.start()


@pytest.fixture
def host_memory(pytestconfig: pytest.Config) -> MemoryWorker:
    """Internal to the shipped checks: loads on the host's memory."""
    return pytestconfig.stash[_WORKER]
