"""What each vendor gives the conformance suite. A new vendor adds its entry to STANDINS."""

from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import pytest

from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.runtime.discovery import discover
from pytest_gpuaccept.system.pci import PciBus
from running import TESTS, python_path
from standins.dcu_server import DcuServer
from standins.server import Server, bus_id

CARDS = 2


@dataclass(frozen=True)
class StandIn:
    # From a folder, a healthy server with CARDS cards, at bus_id(0) and onwards.
    server: Callable
    # Takes the memory temperature and the ECC counters away from a server's first card.
    remove_sensors: Callable = lambda server: None
    # By kernel log line, in which {bus_id} stands for a card's: its severity and component, or None for no event.
    log: dict = field(default_factory=dict)
    # By code, a part of the remedy for the card with index 1.
    advice: dict = field(default_factory=dict)


def remove_nvml_sensors(server):
    server.card(0)["idle"] = {"temp_mem_c": 0}
    for arguments in ("0, 0", "0, 1", "1, 0", "1, 1"):
        server.card(0)["calls"][f"nvmlDeviceGetTotalEccErrors({arguments})"] = {"error": "NVMLError_NotSupported"}


def hygon_server(folder):
    server = DcuServer(folder)
    for index in range(CARDS, 4):
        server.remove_card(index)
    for index in range(CARDS):
        server.write(f"sys/bus/pci/devices/{bus_id(index)}/ras/umc_err_count", "ue: 0\nce: 0\n")
        # With the architecture known, discovery does not start torch.
        node = f"simd_count 256\nlocation_id {int(bus_id(index)[5:7], 16) << 8}\ngfx_target_version 90006\n"
        server.write(f"sys/class/kfd/kfd/topology/nodes/{index}/properties", node)
    return server


def amd_server(folder):
    server = hygon_server(folder)
    (server.root / "sys/module/hycu").rename(server.root / "sys/module/amdgpu")
    for index in range(CARDS):
        for name, text in {"vendor": "0x1002", "device": "0x66a1", "class": "0x038000"}.items():
            server.set_pci(bus_id(index), name, text)
    return server


def remove_sysfs_sensors(server):
    server.card(0)["idle"]["mem"] = 0
    server.set_pci(bus_id(0), "ras/umc_err_count", "")


STANDINS = {
    "nvidia": StandIn(
        lambda folder: Server(folder, cards=CARDS),
        remove_nvml_sensors,
        log={
            "NVRM: Xid (PCI:{bus_id}): 48, pid=1, DBE": ("xid_hardware", "memory"),
            "NVRM: Xid (PCI:{bus_id}): 119, Timeout": ("xid_driver", ""),
            "nvidia {bus_id}: enabling device": None,
        },
        advice={
            "power_cap": "Run `nvidia-smi -i 1 -pl 700`.",
            "clock_setting": "Run `nvidia-smi -i 1 -rac`.",
            "low_clock": "`nvidia-smi -i 1 -q -d PERFORMANCE`",
            "ecc_mode": "Run `nvidia-smi -i 1 -e 1` and reboot.",
            "mig_mode": "Run `nvidia-smi -i 1 -mig 0`.",
            "compute_mode": "Run `nvidia-smi -i 1 -c DEFAULT`.",
            "persistence": "Run `nvidia-smi -i 1 -pm 1`.",
            "fabric": "`systemctl start nvidia-fabricmanager`",
        },
    ),
    **{
        name: StandIn(
            server,
            remove_sysfs_sensors,
            log={
                driver + " {bus_id}: 1 uncorrectable hardware errors detected in umc": ("xid_hardware", "memory"),
                driver + " {bus_id}: ring gfx timeout": ("xid_driver", ""),
                driver + " {bus_id}: GPU reset(1) succeeded!": None,
            },
            advice={
                "power_cap": f"Run `{tool} -d 1 --resetpoweroverdrive`.",
                "low_clock": f"`{tool} -d 1 --showperflevel`",
                "performance_level": f"`{tool} -d 1 --setperflevel auto`",
                "ecc_mode": "Have the vendor turn memory ECC on.",
            },
        )
        for name, server, driver, tool in (
            ("amd", amd_server, "amdgpu", "rocm-smi"),
            ("hygon", hygon_server, "hycu", "hy-smi"),
        )
    },
    "cpu": StandIn(lambda folder: Server(folder, cards=0)),
}


@contextmanager
def discovered(server):
    """The machine as a run under `auto` finds it. Only the workers meet the stand-ins, so this process needs none."""
    with pytest.MonkeyPatch.context() as patch:
        boot = {"GPUACCEPT_STANDIN": str(server.save()), "PYTHONPATH": python_path(TESTS / "standins/boot", TESTS)}
        for name, value in (server.env | boot).items():
            patch.setenv(name, value)
        for name in ("CUDA", "HIP", "ROCR", "NVIDIA"):
            patch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
        machine = discover(PciBus(server.root), load_profile("generic"), or_cpu=True)
    with closing(machine):
        yield machine
