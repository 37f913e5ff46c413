"""What the checks will take. See core/forecast.py."""

from pytest_gpuaccept.core.forecast import Forecast
from pytest_gpuaccept.groups.memory.spec import Memory
from pytest_gpuaccept.runtime.api import Gpu, Node

_PATTERNS_A_ROUND = {"own_address": 1, "moving_inversions": 6, "walking_bits": 16, "random": 2}


def memory(gpu: Gpu, pattern: str, node: Node) -> Forecast:
    settings, card = gpu.device.profile.workload.of(Memory), gpu.card
    # Each pattern is written and read, at nine tenths of the peak.
    seconds = (
        2.25
        * (card.memory_bytes or 0)
        / 1e9
        / (card.memory_peak or gpu.device.profile.peak.get("bandwidth.device", 1000))
    )
    if pattern == "retention":
        return Forecast(0.1 + 2 * (seconds + settings.retention_pause.at(node.level)))
    return Forecast(0.1 + seconds * _PATTERNS_A_ROUND[pattern] * settings.rounds.at(node.level))
