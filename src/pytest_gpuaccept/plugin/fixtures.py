"""The fixtures, the same for shipped and site checks."""

from collections.abc import Iterator

import pytest

from pytest_gpuaccept.core.errors import NotApplicable
from pytest_gpuaccept.core.ports import Port
from pytest_gpuaccept.core.results import Result
from pytest_gpuaccept.runtime.handles import Gpu, GpuPair, Telemetry
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.loads import Loads
from pytest_gpuaccept.groups.rdma.traffic import RdmaTraffic
from pytest_gpuaccept.plugin.running import Running
from pytest_gpuaccept.plugin.timings import report_timings
from pytest_gpuaccept.runtime.ranks import Together
from pytest_gpuaccept.profiles.matching import Profiles
from pytest_gpuaccept.runtime.node import Rig

RUNNING = pytest.StashKey[Running]()


def _gpu(config: pytest.Config, name: str) -> Gpu:
    running = config.stash[RUNNING]
    return Gpu(running.rig.stations[name], running.loads)


@pytest.fixture
def gpu(request: pytest.FixtureRequest) -> Gpu:
    """Each selected card in turn."""
    return _gpu(request.config, request.param)


@pytest.fixture(scope="session")
def gpus(pytestconfig: pytest.Config) -> list[Gpu]:
    """All selected cards."""
    return [_gpu(pytestconfig, name) for name in pytestconfig.stash[RUNNING].rig.stations]


@pytest.fixture
def gpu_pair(request: pytest.FixtureRequest) -> GpuPair:
    """Each ordered pair of selected cards in turn, as `source` and `target`."""
    if ">" not in request.param:
        raise NotApplicable("there is only one card")
    return GpuPair(*(_gpu(request.config, name) for name in request.param.split(">")))


@pytest.fixture
def telemetry() -> Telemetry:
    """The sensors during this test: `now(gpu)`, `samples(gpu)` and `summary(gpu)`."""
    return Telemetry()


@pytest.fixture(scope="session")
def hw_profile(pytestconfig: pytest.Config) -> Profiles:
    """The profiles: `hw_profile.host`, and `hw_profile.of(gpu)`."""
    return pytestconfig.stash[RUNNING].profiles


@pytest.fixture
def judge(pytestconfig: pytest.Config) -> Judge:
    """`judge(metric, value, on=gpu)` records a measurement and holds it against its limit."""
    return Judge(pytestconfig.stash[RUNNING].recorder)


@pytest.fixture(scope="session")
def rig(pytestconfig: pytest.Config) -> Rig:
    """Internal to the shipped checks: the whole machine."""
    return pytestconfig.stash[RUNNING].rig


@pytest.fixture
def loads(request: pytest.FixtureRequest) -> Iterator[Loads]:
    """Internal to the shipped checks: one workload on many cards."""
    running = request.config.stash[RUNNING]

    def on_result(result: Result) -> None:
        report_timings(request, running.recorder.case.check, result.timings)

    running.loads.on_result = on_result
    yield running.loads
    running.loads.on_result = lambda result: None


@pytest.fixture
def together(pytestconfig: pytest.Config, loads: Loads) -> Together:
    """Internal to the shipped checks: one piece of work on several cards."""
    return pytestconfig.stash[RUNNING].together


@pytest.fixture
def rdma_port(request: pytest.FixtureRequest, rig: Rig) -> Port:
    """Internal to the shipped checks: each port of the fabric in turn."""
    return next(port for port in rig.ports if port.name == request.param)


@pytest.fixture(scope="session")
def rdma(pytestconfig: pytest.Config, rig: Rig) -> RdmaTraffic:
    """Internal to the shipped checks: traffic on one port."""
    return RdmaTraffic(rig, pytestconfig.stash[RUNNING].recorder.folder.keep_evidence)
