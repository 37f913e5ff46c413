"""What the checks will take. See core/forecast.py."""

from pytest_gpuaccept.core.forecast import Forecast
from pytest_gpuaccept.core.peaks import derive_share_of_bus
from pytest_gpuaccept.groups.bandwidth.spec import Bandwidth
from pytest_gpuaccept.runtime.api import Gpu, Node, need_several


def host_copy(gpu: Gpu, node: Node) -> Forecast:
    ways = [node.topology.to_the_host(device.card) for device in node.devices.values()]
    own = node.topology.to_the_host(gpu.card)
    in_turn = sum(not (own and way and own.isdisjoint(way)) for way in ways)
    return Forecast(0.3, each=_seconds_of_a_copy(gpu, node) * in_turn / len(ways))


def host_copy_together(gpu: Gpu, gpus: list[Gpu], node: Node) -> Forecast:
    need_several(gpus)
    return Forecast(0.5 + _seconds_of_a_copy(gpu, node))


def device_bandwidth(gpu: Gpu, copy: str, node: Node) -> Forecast:
    settings = gpu.device.profile.workload.of(Bandwidth)
    has_floor = copy == "device" and derive_share_of_bus(gpu.card, gpu.device.vendor.rates(gpu.card))
    seconds = 1.25 * (settings.device_duration or settings.duration).at(node.level) + 0.2
    return Forecast(seconds, derives=("bandwidth_of_bus.device",) if has_floor else ())


def _seconds_of_a_copy(gpu: Gpu, node: Node) -> float:
    return 1.25 * gpu.device.profile.workload.of(Bandwidth).duration.at(node.level) + 0.1
