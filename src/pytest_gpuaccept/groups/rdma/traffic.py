"""Run one RDMA test on one port, to itself or to another host, and read the output of both ends."""

import re

from pytest_gpuaccept.core import PLAIN_NAME, Action, Port, Problem, Remedy, advise, msg
from pytest_gpuaccept.core.errors import Fault, NotApplicable, Unavailable, hardware_fault, missing_evidence
from pytest_gpuaccept.groups.rdma.endpoints import LOOPBACK, Endpoints, GpuMemory, Traffic
from pytest_gpuaccept.groups.rdma.peer import remote_server
from pytest_gpuaccept.groups.rdma.perftest import NO_DEVICE, read_ibping, read_perftest
from pytest_gpuaccept.groups.rdma.settings import Rdma, RdmaSite, RdmaTest
from pytest_gpuaccept.runtime.api import Device, Node
from pytest_gpuaccept.runtime.programs import visible_devices
from pytest_gpuaccept.system.program import Output

# By the last part of the metric's name.
Figures = dict[str, float | None]
_SMALL, _LARGE = 2, 2**20
_GIVE_ACCESS = advise(
    Action.FIX_SETUP, "Load the adapter's driver, give a container /dev/infiniband, and run ibping as root."
)
_NAME_A_PEER = advise(Action.FIX_SETUP, "Give another host as site.rdma_peer.")
_CHECK_THE_PATH = advise(Action.INSPECT, "Look at the cable, the adapter and the IOMMU.")


class RdmaTraffic:
    def __init__(self, node: Node) -> None:
        self._node, self._local = node, Endpoints(node.profile, node.bus)
        self._unreachable: Problem | None = None

    def loopback(self, port: Port, test: RdmaTest) -> Figures:
        traffic, gpu = self._traffic(port, test), self._gpu_memory(port, test)
        number, server = self._local.serve(traffic, port, LOOPBACK, gpu)
        with server:
            client = self._local.connect(traffic, port, LOOPBACK, number or port.lid or 0, gpu)
            served = server.finish(ends_by_itself=test != "ping" and client.status == 0)
        return self._figures("rdma-loopback.txt", port, test, client, served)

    def cross_node(self, port: Port, test: RdmaTest) -> Figures:
        site = self._node.profile.site.of(RdmaSite)
        if not (peer := site.rdma_peer):
            raise missing_evidence("unsupported", msg("no other host is named"), _NAME_A_PEER)
        # Here and not in the loader, since profiles that hold any text there must go on loading.
        if not PLAIN_NAME.fullmatch(peer):
            message = msg("site.rdma_peer: '{peer}' is not a host's name or IPv4 address", peer=peer)
            raise missing_evidence("peer_unreachable", message, _NAME_A_PEER)
        if self._unreachable:
            raise Fault(self._unreachable)
        traffic, gpu = self._traffic(port, test), self._gpu_memory(port, test)
        theirs, deadline = site.rdma_peer_device or port.name, self._node.profile.workload.deadline
        try:
            with remote_server(peer, site.rdma_peer_port, theirs, traffic, deadline) as (address, reply):
                if {one.guid for one in self._node.ports} & set(reply.guids):
                    raise missing_evidence("peer_unreachable", msg("{peer} is this host", peer=peer), _NAME_A_PEER)
                client = self._local.connect(traffic, port, address, reply.number, gpu)
        except Fault as fault:
            self._unreachable = fault.problem if fault.problem.cause == "peer_unreachable" else None
            raise
        if reply.output is None:
            raise missing_evidence("no_result", msg("{peer} did not send its server's output", peer=peer))
        return self._figures("rdma-peer.txt", port, test, client, reply.output)

    def _traffic(self, port: Port, test: RdmaTest) -> Traffic:
        if test == "ping" and port.link_layer != "InfiniBand":
            raise NotApplicable(msg("ibping needs InfiniBand"))
        iterations = self._node.profile.workload.of(Rdma).iterations.at(self._node.level)
        return Traffic(test=test, size=_LARGE if test.endswith("_bw") else _SMALL, iterations=iterations)

    def _gpu_memory(self, port: Port, test: RdmaTest) -> GpuMemory | None:
        """Of the card that shares most of the port's PCIe path, or else its NUMA node."""
        if not test.startswith("gpu_"):
            return None
        if not (usable := [one for one in self._node.devices.values() if one.vendor.perftest_flag and not one.broken]):
            raise NotApplicable(msg("there is no GPU to use"))
        path = set(self._node.bus.path_to_root(port.bus_id)) if port.bus_id else set()

        def nearness(device: Device) -> tuple[int, bool]:
            shared = path.intersection(self._node.bus.path_to_root(device.card.bus_id or ""))
            return len(shared), device.card.numa_node == port.numa_node

        nearest = max(usable, key=nearness)
        if len(usable) < len(self._node.cards) and not nearness(nearest)[0]:
            raise NotApplicable(msg("the card beside this port is not under test"))
        nearest.release_memory()
        return GpuMemory(str(nearest.vendor.perftest_flag), visible_devices([nearest]))

    def _figures(self, file: str, port: Port, test: RdmaTest, client: Output, server: Output) -> Figures:
        transcript = f"## {port}, {test}: the server\n{server.transcript()}## the client\n{client.transcript()}"
        self._node.keep_evidence(file, transcript)
        if any(NO_DEVICE.search(end.stdout + end.stderr) for end in (client, server)):
            tool = "ibping" if test == "ping" else "perftest"
            message = msg("no evidence: {tool} cannot open the adapter", tool=tool)
            raise missing_evidence("unsupported", message, _GIVE_ACCESS)
        remedy = advise(Action.INSPECT, "Read evidence/{file}.", file=file)
        return _pings(client, remedy) if test == "ping" else _perftest(port, test, (client, server), remedy)


def _pings(client: Output, remedy: Remedy) -> Figures:
    pings = read_ibping(client.stdout)
    if not (pings and pings.received) or client.timed_out:
        raise missing_evidence("unsupported", msg("ibping got no answer ({output})", output=client.last_line), remedy)
    return {"ping": pings.microseconds, "ping_loss": 100 * (1 - pings.received / max(pings.sent, pings.received))}


def _perftest(port: Port, test: RdmaTest, ends: tuple[Output, Output], remedy: Remedy) -> Figures:
    client, server = (read_perftest(f"{end.stdout}\n{end.stderr}") for end in ends)
    if test.startswith("gpu_") and any(re.search(r"\bMR\b", error) for error in client.errors + server.errors):
        raise Unavailable(msg("the adapter cannot register GPU memory; load nvidia-peermem or the vendor's equivalent"))
    if broken := client.broken_transfer or server.broken_transfer:
        raise hardware_fault("port_errors", msg("a transfer failed ({errors})", errors=broken), _CHECK_THE_PATH)
    # The server of a read or a latency test may print no result.
    endings = (msg("one end {ending}", ending=end.ending) for end in ends if end.status != 0)
    if why := client.why_incomplete() or next(iter([*server.errors, *endings]), None):
        raise missing_evidence("no_result", msg("perftest gave no result: {why}", why=why), remedy)
    row = client.rows[-1]
    if test.endswith("_lat"):
        return {test: row.get("typical", row["average"])}
    return {test: row["average"], f"{test}_of_rate": 100 * row["average"] / port.rate if port.rate else None}
