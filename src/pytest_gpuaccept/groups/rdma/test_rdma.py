"""Is each port of the fabric up, at its rate, fast and clean?"""

import pytest

from pytest_gpuaccept.groups.rdma.fabric import absent_ports
from pytest_gpuaccept.core.errors import missing_evidence
from pytest_gpuaccept.core.names import HOST
from pytest_gpuaccept.core.ports import RDMA_TESTS, Port, RdmaTest
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.groups.rdma.traffic import RdmaTraffic
from pytest_gpuaccept.runtime.readings import Reading
from pytest_gpuaccept.runtime.node import Rig

pytestmark = pytest.mark.rdma


def test_port_count(rig: Rig, judge: Judge) -> None:
    """Every port is there."""
    if not rig.ports and rig.adapters.on_the_bus():
        raise missing_evidence(
            "unsupported", "no evidence: the RDMA adapter has no driver", "Load the adapter's driver."
        )
    fabric, profile = [port.name for port in rig.ports if port.in_fabric], rig.team.profile
    found = ", ".join(f"{port} is {port.state}, at {port.rate or 0:g} Gb/s" for port in rig.ports if not port.in_fabric)
    names = absent_ports(rig.ports, profile)
    judge("rdma.ports", len(fabric), on=HOST, detail=found)
    if names or not (fabric or profile.expect.rdma_ports):
        message = f"there is no port {', '.join(names)}" if names else "no evidence: no RDMA port is active"
        raise missing_evidence(
            "missing_port" if names else "unsupported", message, "Look at the adapters, and at site.rdma_ports."
        )


def test_port(rdma_port: Port, rig: Rig, judge: Judge) -> None:
    """It is active at its rate, behind a PCIe link that can carry that."""
    port = rdma_port
    judge.fact("rdma_link_layer", port.link_layer, on=port)
    judge.fact("rdma_firmware", port.firmware, on=port)
    judge.readings([Reading("rdma.link_up", port.name, port.has_link, f"{port.state}, {port.physical_state}", 1)])
    if not port.has_link:
        return
    judge("rdma.rate", port.rate, on=port)
    if port.rate and (hop := rig.adapters.slowest_hop(port)):
        judge.readings([Reading("rdma.pcie_of_rate", port.name, 100 * hop[0] / port.rate, hop[1], 100)])
    _needs_to_be_active(port)


@pytest.mark.parametrize("test", RDMA_TESTS)
def test_loopback(rdma_port: Port, test: RdmaTest, rdma: RdmaTraffic, judge: Judge) -> None:
    """The adapter moves data to itself, through its PCIe link, fast enough."""
    _needs_to_be_active(rdma_port)
    for name, value in rdma.loopback(rdma_port, test).items():
        judge(f"rdma_loopback.{name}", value, on=rdma_port)


@pytest.mark.parametrize("test", RDMA_TESTS)
def test_cross_node(rdma_port: Port, test: RdmaTest, rdma: RdmaTraffic, judge: Judge) -> None:
    """And to another host, through its cable and the switch."""
    _needs_to_be_active(rdma_port)
    for name, value in rdma.cross_node(rdma_port, test).items():
        judge(f"rdma_peer.{name}", value, on=rdma_port)


def test_port_counters(rdma_port: Port, rig: Rig, judge: Judge) -> None:
    """The link has stayed up and clean since the run began."""
    judge.readings(rig.port_counters.take_growth(rdma_port))
    if stuck := rig.port_counters.stuck(rdma_port):
        judge.note(f"{rdma_port} has counted all that {' and '.join(stuck)} can hold; clear them with `perfquery -R`.")


def _needs_to_be_active(port: Port) -> None:
    if port.active:
        return
    if port.has_link:
        raise missing_evidence("subnet_manager", "the port has a link, but is not active", "Start a subnet manager.")
    raise missing_evidence("port_down", "the port is down, so it carried nothing")
