"""Four Hygon Z100s, whose readings are those of the published study: in sysfs, from hy-smi, or both."""

import shutil
import sys
from pathlib import Path

from standins.server import Server, bus_id, root_port

IDLE = {"power": 24, "edge": 46, "junction": 48, "mem": 50, "sclk": 1319, "mclk": 800, "busy": 0, "mem_busy": 0}
BURN = IDLE | {"power": 130, "edge": 51, "junction": 62, "mem": 58, "sclk": 1315, "busy": 95, "mem_busy": 33}
HWMON = "hwmon/hwmon3"


def unique_id(index):
    return f"0{index + 1}c0ffee5eed0a51"


def sensor_files(readings):
    files = {
        f"{HWMON}/power1_average": readings["power"] * 10**6,
        f"{HWMON}/freq1_input": readings["sclk"] * 10**6,
        f"{HWMON}/freq2_input": readings["mclk"] * 10**6,
        "gpu_busy_percent": readings["busy"],
        "mem_busy_percent": readings["mem_busy"],
    }
    for number, sensor in enumerate(("edge", "junction", "mem"), 1):
        files |= {f"{HWMON}/temp{number}_label": sensor, f"{HWMON}/temp{number}_input": readings[sensor] * 1000}
    return {name: f"{value}\n" for name, value in files.items()}


class DcuServer(Server):
    """As a vendor's container sees it: the kernel log is closed."""

    profile = Path(__file__).with_name("z100.toml")
    link_speed = "16.0 GT/s PCIe"

    def __init__(self, folder, sysfs_sensors=True, tool=False):
        super().__init__(folder, cards=0)
        self.sysfs_sensors = sysfs_sensors
        (self.root / "dev/kmsg").unlink()
        self.write("sys/module/hycu/version", "6.2.26\n")
        self.write("dtk/.info/rocm_version", "26.04\n")
        # A bridge of a Hygon processor, which is no card.
        self.add_pci_device(["0000:00:07.1"], vendor="0x1d94")
        self.spec |= {"cuda": None, "hip": "6.3", "hy_smi": {}}
        for index in range(4):
            self.add_dcu(index)
        # Only this folder is searched, so that a tool installed on this machine plays no part.
        self.bin = folder / "bin"
        self.bin.mkdir()
        self.env = {"PATH": str(self.bin), "DTKROOT": str(self.root / "dtk")}
        if tool:
            script = Path(__file__).with_name("hy_smi.py")
            (self.bin / "hy-smi").write_text(f'#!/bin/sh\nexec "{sys.executable}" -SI "{script}" "{self.file}" "$@"\n')
            (self.bin / "hy-smi").chmod(0o755)

    def add_dcu(self, index):
        self.add_pci_device([root_port(index)], vendor="0x1d94")
        self.add_pci_device(
            [root_port(index), bus_id(index)], vendor="0x1d94", device="0x51b7", unique_id=unique_id(index),
            mem_info_vram_total=16368 * 2**20, **{"class": "0x0b4000"},
        )  # fmt: skip
        identity = {"index": index, "bus_id": bus_id(index), "uuid": f"GPU-{unique_id(index)}"}
        self.spec["cards"].append(identity | {"idle": dict(IDLE), "burn": dict(BURN)})

    def hide_the_bus(self):
        shutil.rmtree(self.root / "sys/bus")

    def save(self):
        for card in self.spec["cards"] if self.sysfs_sensors else ():
            folder = self.root / "sys/bus/pci/devices" / card["bus_id"]
            for name, text in sensor_files(card["idle"]).items():
                self.write(folder / name, text)
            card["files_once_loaded"] = {str(folder / name): text for name, text in sensor_files(card["burn"]).items()}
        return super().save()
