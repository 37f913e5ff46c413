"""Run one RDMA test on one port, to itself or to another host, and read both ends."""

import re

from pytest_gpuaccept.vendors.amd.deduplicate import Keep
from pytest_gpuaccept.core.errors import Fault, NotApplicable, Problem, Unavailable, hardware_fault, missing_evidence
from pytest_gpuaccept.core.ports import PLAIN_NAME, Port, RdmaTest
from pytest_gpuaccept.runtime.programs import only_these_cards
from pytest_gpuaccept.groups.rdma.endpoints import LOOPBACK, Ends, GpuMemory, Traffic
from pytest_gpuaccept.groups.rdma.peer import remote_end
from pytest_gpuaccept.runtime.node import Rig
from pytest_gpuaccept.runtime.device import Station
from pytest_gpuaccept.groups.rdma.perftest import read_ibping, read_perftest, tells_of_no_device
from pytest_gpuaccept.system.program import Output

# By the last part of the metric's name.
Figures = dict[str, float | None]
_SMALL, _LARGE = 2, 2**20
_GIVE_IT_THE_DEVICES = "Load the adapter's driver, give a container /dev/infiniband, and run ibping as root."


class RdmaTraffic:
    def __init__(self, rig: Rig, keep: Keep) -> None:
        self._rig, self._keep, self._profile = rig, keep, rig.team.profile
        self._ends = Ends(self._profile, rig.bus)
        self._peer_is_gone: Problem | None = None

    def loopback(self, port: Port, test: RdmaTest) -> Figures:
        traffic, gpu = self._traffic(port, test), self._gpu_memory(port, test)
        number, server = self._ends.serve(traffic, port, LOOPBACK, gpu)
        with server:
            client = self._ends.connect(traffic, port, LOOPBACK, number or port.lid or 0, gpu)
            served = server.finish(ends_by_itself=test != "ping" and client.status == 0)
        return self._figures("rdma-loopback.txt", port, test, client, served)

    def cross_node(self, port: Port, test: RdmaTest) -> Figures:
        site = self._profile.site
        if not site.rdma_peer:
            raise missing_evidence("unsupported", "no other host is named", "Give one as site.rdma_peer.")
        # Here and not in the loader, since profiles that hold any text there must go on loading.
        if not PLAIN_NAME.fullmatch(site.rdma_peer):
            message = f"site.rdma_peer: '{site.rdma_peer}' is not a host's name or IPv4 address"
            raise missing_evidence("peer_unreachable", message)
        if self._peer_is_gone:
            raise Fault(self._peer_is_gone)
        traffic, gpu = self._traffic(port, test), self._gpu_memory(port, test)
        theirs, deadline = site.rdma_peer_device or port.name, self._profile.workload.deadline
        try:
            with remote_end(site.rdma_peer, site.rdma_peer_port, theirs, traffic, deadline) as end:
                if {one.guid for one in self._rig.ports} & set(end.guids):
                    raise missing_evidence("peer_unreachable", f"{site.rdma_peer} is this host", "Name another.")
                client = self._ends.connect(traffic, port, end.address, end.number, gpu)
        except Fault as fault:
            self._peer_is_gone = fault.problem if fault.problem.cause == "peer_unreachable" else None
            raise
        if end.output is None:
            raise missing_evidence("no_result", f"{site.rdma_peer} did not send the output of its end")
        return self._figures("rdma-peer.txt", port, test, client, end.output)

    def _traffic(self, port: Port, test: RdmaTest) -> Traffic:
        if test == "ping" and port.link_layer != "InfiniBand":
            raise NotApplicable("ibping needs InfiniBand")
        iterations = self._profile.workload.rdma.iterations.at(self._rig.level)
        return Traffic(test=test, size=_LARGE if test.endswith("_bw") else _SMALL, iterations=iterations)

    def _gpu_memory(self, port: Port, test: RdmaTest) -> GpuMemory | None:
        """Of the card that shares most of the port's PCIe path, or else its NUMA node."""
        if not test.startswith("gpu_"):
            return None
        if not (usable := [s for s in self._rig.stations.values() if s.card.vendor != "cpu" and not s.broken]):
            raise NotApplicable("there is no GPU to use")
        path = set(self._rig.bus.path_to_root(port.bus_id)) if port.bus_id else set()

        def nearness(station: Station) -> tuple[int, bool]:
            shared = path.intersection(self._rig.bus.path_to_root(station.card.bus_id or ""))
            return len(shared), station.card.numa_node == port.numa_node

        nearest = max(usable, key=nearness)
        if len(usable) < len(self._rig.cards) and not nearness(nearest)[0]:
            raise NotApplicable("the card beside this port is not under test")
        nearest.release_memory()
        return GpuMemory(nearest.card.vendor, only_these_cards([nearest]))

    def _figures(self, file: str, port: Port, test: RdmaTest, client: Output, server: Output) -> Figures:
        self._keep(file, f"## {port}, {test}: the server\n{server.transcript()}## the client\n{client.transcript()}")
        said = [f"{end.stdout}\n{end.stderr}" for end in (client, server)]
        if any(map(tells_of_no_device, said)):
            program = "ibping" if test == "ping" else "perftest"
            raise missing_evidence(
                "unsupported", f"no evidence: {program} cannot open the adapter", _GIVE_IT_THE_DEVICES
            )
        return _pings(file, client) if test == "ping" else _perftest(file, port, test, (client, server), said)


def _pings(file: str, client: Output) -> Figures:
    pings = read_ibping(client.stdout)
    if not (pings and pings.received) or client.timed_out:
        raise missing_evidence("unsupported", f"ibping got no answer ({client.last_words})", f"Read evidence/{file}.")
    return {"ping": pings.microseconds, "ping_loss": 100 * (1 - pings.received / max(pings.sent, pings.received))}


def _perftest(file: str, port: Port, test: RdmaTest, ends: tuple[Output, Output], said: list[str]) -> Figures:
    ours, theirs = map(read_perftest, said)
    if test.startswith("gpu_") and any(re.search(r"\bMR\b", error) for error in ours.errors + theirs.errors):
        raise Unavailable("the adapter cannot register GPU memory; load nvidia-peermem or the vendor's like")
    if broken := ours.broken_transfer or theirs.broken_transfer:
        raise hardware_fault(
            "port_errors", f"a transfer failed ({broken})", "Look at the cable, the adapter and the IOMMU."
        )
    # The server of a read or a latency test may print no result.
    why = ours.why_incomplete() or next(iter(theirs.errors), "")
    why = why or next((f"an end {end.ending}" for end in ends if end.status != 0), "")
    if why:
        raise missing_evidence("no_result", f"perftest gave no result: {why}", f"Read evidence/{file}.")
    row = ours.rows[-1]
    if test.endswith("_lat"):
        return {test: row.get("typical", row["average"])}
    return {test: row["average"], f"{test}_of_rate": 100 * row["average"] / port.rate if port.rate else None}
