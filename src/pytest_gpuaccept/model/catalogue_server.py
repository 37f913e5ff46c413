"""The metrics of the rest of the server: its memory, its RDMA adapters, and what DCGM finds."""

from collections.abc import Iterator
from functools import partial

from pytest_gpuaccept.model.metric import Metric
from pytest_gpuaccept.model.names import STREAM_KERNELS
from pytest_gpuaccept.model.rdma import CROSS_NODE_CHECK, RDMA_TESTS

_DIMMS = "Look for a missing, slow or misplaced DIMM, at the BIOS's memory settings, and at other work on the host."
_CABLE = "Look at the cable, the transceivers and the switch port."
_ADAPTER = "Look at the adapter's PCIe link, NUMA node and firmware, and at the BIOS's PCIe and IOMMU settings."
_FABRIC = "Look at the cable, the switch, PFC and ECN, and the peer's adapter."
_DCGM = "Read evidence/dcgmi.txt, and send it to the vendor."


# fmt: off
def host() -> Iterator[Metric]:
    metric = partial(Metric, group="host", better="higher", headline=True, advice=_DIMMS)
    order = partial(metric, check="test_processors", symptom="host_parts", advice="Compare the machine with the order, and look at the BIOS's settings.")
    yield order("host.sockets", "", "Processors; limited by `expect.sockets`")
    yield order("host.numa_nodes", "", "NUMA nodes that have CPUs; limited by `expect.numa_nodes`")
    yield order("host.memory", "GiB", "Memory that the kernel has; limited by `expect.host_memory`", advice=_DIMMS)
    node = partial(metric, check="test_numa_nodes", symptom="slow_node")
    for kernel in STREAM_KERNELS:
        yield metric(f"stream.{kernel}", "GB/s", "STREAM on all the cores, by its own count of bytes", check="test_stream", symptom="slow_host", margin=0.1)
        yield node(f"stream_numa.{kernel}", "GB/s", "The same on one NUMA node's cores and memory", margin=0.1, headline=kernel == "triad")
    yield metric("stream_wrong", "", "Elements that differ from STREAM's expected values", better="lower", symptom="host_memory", built_in="always-zero",
                 advice="The host's memory or a processor gave a wrong result. Run a memory test, and read the BMC's log.", headline=False)
    yield node("numa.memory", "GiB", "The node's memory", headline=False)
    yield node("numa.memory_of_largest", "%", "That, over the largest node's")
    yield node("numa.triad_of_best", "%", "The node's triad, over the best of the nodes that ran as many threads")
    yield node("numa.latency", "ns", "One load from the node's own memory that misses every cache", better="lower", margin=0.2)
    yield node("numa.latency_of_best", "%", "That, over the quickest node's", better="lower", headline=False)


def rdma() -> Iterator[Metric]:
    metric = partial(Metric, group="rdma", better="higher", headline=True, advice=_CABLE)
    yield metric("rdma.ports", "", "Ports of the fabric; limited by `expect.rdma_ports`", check="test_port_count", symptom="missing_port", advice="Look at the adapters' seating and driver.")
    port = partial(metric, check="test_port")
    yield port("rdma.link_up", "", "1 if the port has a link", symptom="port_down", built_in="reference", headline=False,
               advice=f"{_CABLE} If it is meant to be down, name the fabric's ports in site.rdma_ports.")
    yield port("rdma.rate", "Gb/s", "The port's rate; limited by `expect.rdma_rate`", symptom="port_rate")
    yield port("rdma.pcie_of_rate", "%", "The slowest PCIe hop's rate, over the port's; at least 100%", symptom="port_pcie", built_in="reference", advice="Reseat the adapter, and look at its slot.")
    growth = partial(metric, check="test_port_counters", better="lower", headline=False, symptom="port_errors")
    yield growth("rdma_growth.link_down", "", "Times that the link went down or had to recover, since the run began", symptom="flapping_link", built_in="zero")
    yield growth("rdma_growth.errors", "", "New symbol, receive, integrity and overrun errors", built_in="warn-zero")
    yield growth("rdma_growth.discards", "", "New packets dropped or sent again", advice=_FABRIC)
    yield growth("rdma_growth.pfc", "", "New pause frames, on Ethernet", advice=_FABRIC)
    yield growth("rdma_growth.ecn", "", "New packets that came marked for congestion, on Ethernet", advice=_FABRIC)
    yield growth("rdma_growth.cnp", "", "New congestion notices sent or obeyed, on Ethernet", advice=_FABRIC)
    for prefix, check, where, advice in (("rdma_loopback", "test_loopback", "to the same port", _ADAPTER), ("rdma_peer", CROSS_NODE_CHECK, "to another host", _FABRIC)):
        for test in RDMA_TESTS:
            traffic = partial(metric, check=check, variant=test, symptom="slow_port", advice=advice)
            what = f"RDMA {'reads' if 'read' in test else 'writes'} {where}" + (", in GPU memory" if "gpu" in test else "")
            if test == "ping":
                yield traffic(f"{prefix}.ping", "us", f"Mean round trip of ibping {where}", better="lower")
                yield traffic(f"{prefix}.ping_loss", "%", "Its packets lost", better="lower", symptom="port_errors", built_in="zero", headline=False)
            elif test.endswith("_lat"):
                yield traffic(f"{prefix}.{test}", "us", f"Typical latency of {what}", better="lower", margin=0.3)
            else:
                yield traffic(f"{prefix}.{test}", "Gb/s", f"Mean bandwidth of {what}", margin=0.08)
                yield traffic(f"{prefix}.{test}_of_rate", "%", "That, over the port's rate", headline=False)


def dcgm() -> Iterator[Metric]:
    metric = partial(Metric, group="dcgm", check="test_dcgm", better="lower", advice=_DCGM, built_in="zero")
    yield metric("dcgm.failed", "", "1 if the subtest that `method` names failed on the card; unknown if it was skipped", symptom="dcgm", headline=True)
    yield metric("dcgm.setup_failed", "", "The same, for a subtest of the host's software and settings", kind="evidence", symptom="dcgm_setup", advice="Do as DCGM's message says, and run again.", check="")
    yield metric("dcgm.warned", "", "1 if the subtest only warned", symptom="dcgm", built_in="warn-zero", check="")
# fmt: on
