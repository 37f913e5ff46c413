"""What the checks will take. See core/forecast.py."""

from pytest_gpuaccept.core.forecast import Forecast
from pytest_gpuaccept.groups.host.spec import HostMemory
from pytest_gpuaccept.runtime.api import Node


def stream(node: Node) -> Forecast:
    return Forecast(_stream_seconds(node))


def numa_nodes(node: Node) -> Forecast:
    """A lone node's STREAM is the host's."""
    count, size = len(node.processors.numa_nodes()), node.profile.workload.of(HostMemory).array_size
    latency = 1.2 * min(1, (size or 512) / 512)
    return Forecast(count * (latency + _stream_seconds(node) * (count > 1)))


def _stream_seconds(node: Node) -> float:
    """The arrays grow with the cores, and so does the rate."""
    settings = node.profile.workload.of(HostMemory)
    return (1.5 + 0.7 * settings.rounds.at(node.level)) * min(1, (settings.array_size or 2048) / 2048)
