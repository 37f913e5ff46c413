"""Can each card reach every other, as fast as the path between them allows?"""

import pytest

from pytest_gpuaccept.model.facts import FACTS
from pytest_gpuaccept.core.errors import NotApplicable, hardware_fault
from pytest_gpuaccept.runtime.handles import Gpu, GpuPair
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.ranks import Method, PairRun, Together
from pytest_gpuaccept.runtime.node import Rig

pytestmark = pytest.mark.p2p

_OWN_LINKS = ("nvlink", "xgmi")


def test_peer_path(gpu: Gpu, gpus: list[Gpu], rig: Rig, judge: Judge) -> None:
    """Where cards meet over PCIe, neither ACS nor the IOMMU sends their traffic the long way."""
    types = {peer.name: rig.topology.direct(gpu.card, peer.card).link_type for peer in gpus if peer.name != gpu.name}
    if not gpu.bus_id or set(types.values()) <= {*_OWN_LINKS, "other"}:
        raise NotApplicable("no peer is known to be reached over PCIe")
    judge.fact("iommu", rig.bus.iommu(gpu.bus_id), on=gpu)
    neighbours = [peer for peer in gpus if types.get(peer.name) == "same_switch"]
    if bridges := [rig.topology.redirecting_bridges(gpu.card, peer.card) for peer in neighbours]:
        judge.fact("acs", "on" if any(bridges) else None if None in bridges else "off", on=gpu)
        if None in bridges:
            judge.note("Only root can read whether PCIe ACS is on, so that is not known.")


def test_peer_access(gpu_pair: GpuPair, rig: Rig, together: Together, judge: Judge) -> None:
    """Each pair is joined as the profile expects, and the source can reach the target's memory."""
    link_type = rig.topology.direct(gpu_pair.source.card, gpu_pair.target.card).link_type
    judge.fact("link_type", link_type, on=gpu_pair)
    reaches = together.has_peer_access(gpu_pair.source.name, gpu_pair.target.name)
    judge.fact("peer_access", "yes" if reaches else "no", on=gpu_pair)
    if link_type in _OWN_LINKS and not (reaches or together.profile.expect.peer_access):
        raise hardware_fault(
            "peer_access", f"there is no peer access, in spite of {link_type}", FACTS["peer_access"].remedy
        )


def test_peer_copy(gpu_pair: GpuPair, together: Together, judge: Judge) -> None:
    """Data crosses unchanged, and as fast as between like pairs."""
    _judge_copies("p2p", "peer", gpu_pair, together, judge)


def test_peer_staged(gpu_pair: GpuPair, together: Together, judge: Judge) -> None:
    """The same through the host's memory, as it goes where there is no peer access."""
    _judge_copies("p2p_staged", "staged", gpu_pair, together, judge)


def test_peer_atomics(gpu_pair: GpuPair, together: Together, judge: Judge) -> None:
    """No atomic add on a peer's memory is lost."""
    run, _ = together.in_pairs("peer_atomics.measure", "peer")
    way, method = run.way_from(gpu_pair.source), run.result.method
    judge("p2p_atomics.wrong", run.result.wrong, on=gpu_pair, method=method)
    judge("p2p_atomics.peer", run.result.on_peer[way], on=gpu_pair, method=method)
    judge("p2p_atomics.local", run.result.local[way], on=gpu_pair, method=method)


def _judge_copies(prefix: str, method: Method, pair: GpuPair, together: Together, judge: Judge) -> None:
    run, all_runs = together.in_pairs("peer_copies.measure", method, method)
    result, link, way = run.result, run.route, run.way_from(pair.source)
    rate = result.ways[way].rate
    judge(f"{prefix}.wrong", result.wrong, on=pair, method=method, detail=result.wrong_detail)
    figures = {
        "bandwidth": rate,
        "bidirectional": result.both_ways,
        "latency": result.ways[way].latency,
        "of_link": link.rate and 100 * rate / link.rate,
        "bidirectional_of_link": link.rate and 50 * result.both_ways / link.rate,
    }
    for name, value in figures.items():
        judge(f"{prefix}.{name}.{link.link_type}", value, on=pair, method=method)
    # Not the median: one slow card of three spoils most pairs.
    if alike := sorted(
        one.rate for other in all_runs if other is not run and run.is_like(other) for one in other.result.ways
    ):
        usual = alike[-1 - len(alike) // 4]
        detail = f"{rate:.4g} GB/s, where like pairs reach {usual:.4g}"
        judge(f"{prefix}.of_like_pairs", 100 * rate / usual, on=pair, method=method, detail=detail)
    for counter in ("pcie", "nvlink"):
        judge(f"{prefix}.counted_on_{counter}", _counted(run, pair.source, counter), on=pair, method=method)


def _counted(run: PairRun, source: Gpu, counter: str) -> float | None:
    first = 2 * run.way_from(source)
    before, after = (look.get(counter) for look in run.loads[0].bytes_sent[first : first + 2])
    return 100 * after.since(before) / run.result.bytes_copied if before and after else None
