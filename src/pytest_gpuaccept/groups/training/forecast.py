"""What the checks will take. See core/forecast.py."""

from pytest_gpuaccept.core.forecast import Forecast
from pytest_gpuaccept.groups.training.spec import Training
from pytest_gpuaccept.runtime.api import Gpu, Node

# TFLOPS, for a card whose profile states no peak.
_USUAL_PEAK = 500
_SHARE_OF_PEAK = 0.54


def training(gpus: list[Gpu], node: Node) -> Forecast:
    model = node.profile.workload.of(Training)
    weights = 12 * model.layers * model.width**2 + model.vocabulary * model.width
    operations = 6 * model.batch * model.sequence * (weights + model.layers * model.width * model.sequence)
    peak = min(gpu.device.profile.peak.get(f"gemm.{model.dtype}", _USUAL_PEAK) for gpu in gpus)
    steps = model.warmup.at(node.level) + model.steps.at(node.level)
    return Forecast(1.4 + steps * operations / (_SHARE_OF_PEAK * peak * 1e12))
