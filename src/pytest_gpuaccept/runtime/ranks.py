"""The `ranks` fixture, through which the shipped checks run one workload on all cards as a process group."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from typing_extensions import Unpack

from pytest_gpuaccept.core.names import Level
from pytest_gpuaccept.core.profile import Section
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.loads import Args, Loads, WorkloadResult
from pytest_gpuaccept.runtime.node import Node
from pytest_gpuaccept.runtime.worker_pool import WorkerPool
from pytest_gpuaccept.workers.call import Call, RemoteModule

if TYPE_CHECKING:
    from pytest_gpuaccept.workloads import ranks
else:
    ranks = RemoteModule("pytest_gpuaccept.workloads.ranks")


class Ranks:
    def __init__(self, node: Node, pool: WorkerPool, loads: Loads) -> None:
        self.devices, self._node, self._pool, self._loads = pool.devices, node, pool, loads

    def run(
        self,
        workload: "Callable[[ranks.Rank, Section, Level, Unpack[Args]], WorkloadResult]",
        settings: type[Section],
        *args: Unpack[Args],
    ) -> dict[str, Load[WorkloadResult]]:
        """Calls `workload(rank, settings, level, *args)` on every card. Raises if any rank fails."""
        arguments = (self._node.profile.workload.of(settings), self._node.level, *args)
        job = self._pool.job(lambda membership: Call(ranks.run_as_rank, membership, workload, arguments))
        loads = self._loads.run_job(job, self.devices)
        self._loads.claim_all(loads)
        self._loads.on_result(loads[0].result)
        return {load.device.name: load for load in loads}
