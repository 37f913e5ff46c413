"""Are the processors and the memory those that were ordered, and is every memory channel at work?"""

import os

import pytest

from pytest_gpuaccept.core.errors import Unavailable
from pytest_gpuaccept.core.names import HOST
from pytest_gpuaccept.core.results import Stream
from pytest_gpuaccept.core.units import GIB
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.readings import Reading
from pytest_gpuaccept.runtime.node import Rig

pytestmark = pytest.mark.host


def test_processors(rig: Rig, judge: Judge) -> None:
    """Their model and count, the NUMA nodes, and the size of the memory."""
    processors = rig.processors
    judge.fact("cpu_model", processors.model(), on=HOST)
    judge("host.sockets", processors.sockets(), on=HOST)
    judge("host.numa_nodes", len(processors.numa_nodes()) or None, on=HOST)
    judge("host.memory", (size := processors.memory_bytes()) and size / GIB, on=HOST)


def test_stream(rig: Rig, judge: Judge) -> None:
    """All the cores together move data fast enough, and correctly."""
    cpus = rig.processors.cpus() or os.sched_getaffinity(0)
    run = rig.host_memory.stream(cpus)
    if any(judge.would_fail(Reading(f"stream.{kernel}", HOST, rate), run.method) for kernel, rate in run.rates.items()):
        run = rig.host_memory.stream_again(cpus)
    _judge_stream(judge, "stream", HOST, run)


def test_numa_nodes(rig: Rig, judge: Judge) -> None:
    """Each node has as much memory as the others, as fast and as near: a missing DIMM shows here."""
    nodes, streams, latencies = rig.processors.numa_nodes(), {}, {}
    if not nodes:
        raise Unavailable("sysfs shows no NUMA node")
    largest = max(node.memory_bytes for node in nodes)
    for node in nodes:
        judge("numa.memory", node.memory_bytes / GIB, on=node.name)
        judge("numa.memory_of_largest", 100 * node.memory_bytes / largest if largest else None, on=node.name)
    for node in (node for node in nodes if node.memory_bytes):
        try:
            streams[node.name] = rig.host_memory.stream(node.cpus, node.memory_bytes)
            latencies[node.name] = rig.host_memory.latency(node.cpus, node.memory_bytes)
        except Unavailable as why:
            judge.note(f"{node.name} was not measured: {why}.")
            judge("stream_numa.triad", None, on=node.name, detail=str(why))
    best = max((run.rates["triad"] for run in streams.values()), default=0)
    for node in (node for node in nodes if node.name in streams):
        if judge.would_fail(Reading("numa.triad_of_best", node.name, 100 * streams[node.name].rates["triad"] / best)):
            streams[node.name] = rig.host_memory.stream_again(node.cpus, node.memory_bytes)
    for name, run in streams.items():
        _judge_stream(judge, "stream_numa", name, run)
        judge("numa.latency", latencies[name], on=name)
        if len(alike := [one.rates["triad"] for one in streams.values() if one.threads == run.threads]) > 1:
            detail = f"{run.rates['triad']:.4g} GB/s, where the best node reaches {max(alike):.4g}"
            judge("numa.triad_of_best", 100 * run.rates["triad"] / max(alike), on=name, detail=detail)
        if len(latencies) > 1 and min(latencies.values()) > 0:
            judge("numa.latency_of_best", 100 * latencies[name] / min(latencies.values()), on=name)


def _judge_stream(judge: Judge, prefix: str, subject: str, run: Stream) -> None:
    judge("stream_wrong", run.wrong, on=subject, method=run.method)
    for kernel, rate in run.rates.items():
        judge(f"{prefix}.{kernel}", rate, on=subject, method=run.method, detail=run.detail)
