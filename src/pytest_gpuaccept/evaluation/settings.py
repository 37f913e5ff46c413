"""A saved run is evidence for a profile only where it ran that profile's loads."""

from collections.abc import Iterator
from typing import Any

from pytest_gpuaccept.groups.rdma.fabric import absent_ports, fabric_of
from pytest_gpuaccept.core.names import DTYPES, HOST, LEVELS, Level
from pytest_gpuaccept.core.record import Case, Run

# The keys of [workload] that shape each check's load, by check or else by group. Deadlines and sampling shape none.
_SHAPED_BY = {
    "test_stream": ("host.",),
    "test_numa_nodes": ("host.",),
    "test_device_bandwidth": ("bandwidth.device_", "bandwidth.duration"),
    "bandwidth": ("bandwidth.host_", "bandwidth.duration"),
    "memory": ("memory.", "cpu_memory"),
    "test_gemm": ("gemm.",),
    "test_gemm_spread": ("gemm.",),
    "test_gemm_batched": ("batched.",),
    "test_elementwise": ("elementwise.",),
    "test_peer_copy": ("p2p.",),
    "test_peer_staged": ("p2p.",),
    "nccl": ("nccl.",),
    "scaling": ("scaling.",),
    "training": ("training.",),
    "test_loopback": ("rdma.",),
    "test_cross_node": ("rdma.",),
    "dcgm": ("dcgm.level",),
    "stress": ("stress.",),
}


def other_settings(run: Run, case: Case) -> list[str]:
    """Each setting with which the case ran, and that the profile wants otherwise."""
    if run.rejudged and case.check == "test_port_count":
        wanted_ports = fabric_of(run.ports, run.profile) - {port.name for port in run.ports if port.in_fabric}
        return [f"{name} was not tested" for name in (*sorted(wanted_ports), *absent_ports(run.ports, run.profile))]
    if not (run.rejudged and (prefixes := _SHAPED_BY.get(case.check) or _SHAPED_BY.get(case.group))) or case.site:
        return []
    of_other_dtypes = tuple(f"gemm.shape.{dtype}" for dtype in DTYPES if dtype != case.variant)
    found: dict[str, None] = {}
    for card in case.cards or [HOST]:
        ran, wanted = run.workload_of(card), run.profile_of(card).workload
        if ran != wanted:
            for key, change in differences(ran.model_dump(by_alias=True), wanted.model_dump(by_alias=True), run.level):
                if key.startswith(prefixes) and not key.startswith(of_other_dtypes):
                    found[f"workload.{key} was {change[0]}, not {change[1]}"] = None
    return list(found)


def differences(one: dict[str, Any], other: dict[str, Any], level: Level) -> Iterator[tuple[str, tuple[str, str]]]:
    """Of two dumped workloads, at one level: each key with its two values."""
    for key in one | other:
        first, second = (_at(table.get(key), level) for table in (one, other))
        if isinstance(first, dict) and isinstance(second, dict):
            yield from ((f"{key}.{inner}", change) for inner, change in differences(first, second, level))
        elif first != second:
            yield key, (_shown(first), _shown(second))


def _at(value: Any, level: Level) -> Any:
    return value[level] if isinstance(value, dict) and value.keys() == set(LEVELS) else value


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return " ".join(map(_shown, value.values() if isinstance(value, dict) else value))
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
