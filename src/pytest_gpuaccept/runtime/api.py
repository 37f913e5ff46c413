"""What the groups write their checks with, in one place."""

from pytest_gpuaccept.core.errors import NotApplicable
from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.runtime.device import Device as Device
from pytest_gpuaccept.runtime.handles import Gpu as Gpu
from pytest_gpuaccept.runtime.handles import GpuPair as GpuPair
from pytest_gpuaccept.runtime.judge import Judge as Judge
from pytest_gpuaccept.runtime.load import Load as Load
from pytest_gpuaccept.runtime.loads import Loads as Loads
from pytest_gpuaccept.runtime.node import Node as Node
from pytest_gpuaccept.runtime.programs import Programs as Programs
from pytest_gpuaccept.runtime.ranks import Ranks as Ranks
from pytest_gpuaccept.runtime.readings import Reading as Reading
from pytest_gpuaccept.runtime.recorder import Recorder as Recorder
from pytest_gpuaccept.workers.call import Call as Call
from pytest_gpuaccept.workers.call import RemoteModule as RemoteModule


def need_several(gpus: list[Gpu]) -> None:
    if len(gpus) < 2:
        raise NotApplicable(msg("there is only one card"))
