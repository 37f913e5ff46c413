"""Find the RDMA ports, and watch their counters from the start of a run to its end."""

from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_gpuaccept.core.messages import N_
from pytest_gpuaccept.core.ports import Port
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.core.record import Case
from pytest_gpuaccept.groups.rdma.adapters import Adapters
from pytest_gpuaccept.groups.rdma.fabric import fabric_of
from pytest_gpuaccept.groups.rdma.port_counters import PortCounters
from pytest_gpuaccept.runtime.machine import Machine
from pytest_gpuaccept.runtime.node import Node
from pytest_gpuaccept.runtime.recorder import Recorder
from pytest_gpuaccept.system.pci import PciBus

PORT_COUNTERS = pytest.StashKey[PortCounters]()


def pytest_gpuaccept_discover(machine: Machine, profile: Profile, sysroot: Path) -> None:
    machine.ports = Adapters(PciBus(sysroot)).ports()
    fabric = fabric_of(machine.ports, profile)
    for port in machine.ports:
        port.in_fabric = port.name in fabric


def pytest_gpuaccept_parameters(machine: Machine) -> dict[str, list[Port]]:
    return {"rdma_port": [port for port in machine.ports if port.in_fabric]}


def pytest_gpuaccept_start(config: pytest.Config, node: Node, cases: Sequence[Case]) -> None:
    if any(case.port for case in cases):
        config.stash[PORT_COUNTERS] = PortCounters(node)


def pytest_gpuaccept_finish(config: pytest.Config, recorder: Recorder) -> None:
    if counters := config.stash.get(PORT_COUNTERS, None):
        grown = (reading for port in counters.ports for reading in counters.take_growth(port) if reading.value)
        recorder.take(grown, method=N_("by the end of the run"))
