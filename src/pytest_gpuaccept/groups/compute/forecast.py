"""What the checks will take. See core/forecast.py."""

from pytest_gpuaccept.core import DTYPES, NO_MESSAGE, Dtype
from pytest_gpuaccept.core.forecast import Forecast
from pytest_gpuaccept.core.formats import need_arithmetic
from pytest_gpuaccept.core.peaks import derive_gemm
from pytest_gpuaccept.groups.compute.spec import SPEED_UNITS, Batched, Elementwise, Gemm, no_floor
from pytest_gpuaccept.runtime.api import Gpu, Node, need_like_cards, need_several


def gemm(gpu: Gpu, dtype: Dtype, node: Node) -> Forecast:
    if architecture := gpu.card.architecture if gpu.card.is_gpu else "cpu":
        need_arithmetic(architecture, dtype)
    profile = gpu.device.profile
    settings, rates = profile.workload.of(Gemm), gpu.device.vendor.rates(gpu.card)
    count = dict(gpu.device.torch_device().listed).get("multiprocessors") if gpu.card.is_gpu else None
    derived = {one: derive_gemm(gpu.card, rates, one, int(count or 0), settings.shape.get(one)) for one in DTYPES}
    floors = tuple(
        f"gemm.{one}" for one, found in derived.items() if found and found.floor and f"gemm.{one}" not in profile.limits
    )
    speeds = (limits for name, limits in profile.limits.items() if profile.catalogue[name].unit in SPEED_UNITS)
    is_covered = (
        floors or not gpu.card.is_gpu or any(one.min and one.severity == "fail" for limits in speeds for one in limits)
    )
    return Forecast(
        settings.warmup.at(node.level) + settings.duration.at(node.level) + 0.65,
        derives=floors,
        not_covered=NO_MESSAGE if is_covered or "compute" not in node.profile.require else no_floor([gpu.name]),
    )


def gemm_spread(gpus: list[Gpu], dtype: Dtype, node: Node) -> Forecast:
    need_several(gpus)
    return Forecast(gemm(need_like_cards(gpus)[0], dtype, node).seconds, load_of="test_gemm")


def gemm_batched(gpu: Gpu, node: Node) -> Forecast:
    return Forecast(1.5 * gpu.device.profile.workload.of(Batched).duration.at(node.level) + 0.2)


def elementwise(gpu: Gpu, node: Node) -> Forecast:
    return Forecast(1.25 * gpu.device.profile.workload.of(Elementwise).duration.at(node.level) + 0.15)


def launch_latency() -> Forecast:
    return Forecast(0.1)
