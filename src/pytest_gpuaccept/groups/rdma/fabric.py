"""Which RDMA ports a profile takes for the fabric."""

from collections import Counter
from collections.abc import Sequence

from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.ports import Port


def fabric_of(ports: Sequence[Port], profile: Profile) -> set[str]:
    """By name. A port that is down or slow is suspected only while the count falls short without it."""
    named, expect = profile.site.rdma_ports, profile.expect
    if named is not None:
        chosen = [port for port in ports if any(map(port.is_named, named))]
    elif expect.rdma_ports is None:
        chosen = [port for port in ports if port.active]
        # With no count, the rate alone tells the fabric from a slower management network.
        boards = {port.board for port in chosen if (port.rate or 0) >= (expect.rdma_rate or 0)}
        chosen = [port for port in chosen if port.board in boards] or chosen
    else:
        chosen = [port for port in ports if port.active and (port.rate or 0) >= (expect.rdma_rate or 0)]
        if ports and len(chosen) < expect.rdma_ports:
            ((usual, _),) = Counter(port.board for port in chosen or ports).most_common(1)
            chosen += [port for port in ports if port not in chosen and port.board == usual]
    return {port.name for port in chosen}


def absent_ports(ports: Sequence[Port], profile: Profile) -> list[str]:
    return [name for name in profile.site.rdma_ports or () if not any(port.is_named(name) for port in ports)]
