"""The RDMA tests, and the keys that a profile has for them."""

from typing import Annotated, Literal, get_args

from pydantic import Field, StrictInt

from pytest_gpuaccept.core.patterns import Patterns
from pytest_gpuaccept.core.settings import ByLevel, Table, by_level

RdmaTest = Literal["write_bw", "read_bw", "write_lat", "read_lat", "gpu_write_bw", "gpu_read_bw", "ping"]
RDMA_TESTS: tuple[RdmaTest, ...] = get_args(RdmaTest)
GpuDirectPath = Literal["direct", "acs", "iommu", "virtual"]
CROSS_NODE_CHECK = "test_cross_node"
Iterations = Annotated[StrictInt, Field(ge=5, le=10**7)]
QueuePairs = Annotated[StrictInt, Field(ge=1, le=64)]


class RdmaIterations(ByLevel[Iterations]):
    pass


class Rdma(Table):
    iterations: RdmaIterations = by_level(5000, 20000, 100000)
    # Of the bandwidth tests. Published floors are measured with 2.
    queue_pairs: QueuePairs = 2


class PerftestArguments(Table):
    """For some tests only, since each of perftest's programs refuses the others' options."""

    bandwidth: list[str] = []
    latency: list[str] = []
    # For the end that uses GPU memory.
    gpu: list[str] = []


class RdmaSite(Table):
    rdma_ports: Patterns = None
    rdma_args: PerftestArguments = PerftestArguments()
    rdma_peer: str | None = None
    # The peer's adapter or port; by default, the one with the same name as ours.
    rdma_peer_device: str | None = None
    rdma_peer_port: Annotated[StrictInt, Field(ge=1, le=65535)] = 18514
