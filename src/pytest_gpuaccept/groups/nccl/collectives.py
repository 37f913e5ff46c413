"""The collectives, their sizes, and the conventions of nccl-tests."""

from typing import Literal, get_args

Collective = Literal["all_reduce", "all_gather", "reduce_scatter", "broadcast", "sendrecv", "alltoall"]
COLLECTIVES: tuple[Collective, ...] = get_args(Collective)
SIZE_NAMES = {2**power: f"{2 ** (power % 10)}{'KMG'[power // 10 - 1]}iB" for power in range(10, 35)}


def bus_bandwidth(collective: Collective, size: int, seconds: float, ranks: int) -> float:
    """GB/s. `size` is the larger of a rank's two buffers."""
    others = (ranks - 1) / ranks
    factor = {"all_reduce": 2 * others, "broadcast": 1, "sendrecv": 1}.get(collective, others)
    return factor * size / seconds / 1e9
