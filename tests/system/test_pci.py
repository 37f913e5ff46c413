import pytest

from pytest_gpuaccept.system.host import Host
from pytest_gpuaccept.system.pci import PciBus, PciMatch, link_rate


def test_finds_cards_by_class_or_by_file_but_no_bridge_or_virtual_function(bare_server):
    card = {"vendor": "0x1d94", "device": "0x51b7", "class": "0x0b4000"}
    bare_server.add_pci_device(["0000:00:01.1"], vendor="0x1d94", device="0x1453")
    bare_server.add_pci_device(["0000:00:01.1", "0000:07:00.0"], **card)
    bare_server.add_pci_device(["0000:00:01.1", "0000:07:00.1"], physfn="", **card)
    bare_server.add_pci_device(["0000:08:00.0"], vram=1, **card | {"class": "0xff0000"})
    bare_server.add_pci_device(["0000:09:00.0"], **card | {"vendor": "0x1002"})
    found = PciBus(bare_server.root).find(PciMatch("1d94", ("0b40",), or_file="vram"))
    assert list(found) == [("0000:07:00.0", "1d94:51b7"), ("0000:08:00.0", "1d94:51b7")]


def test_what_sysfs_does_not_know_stays_unknown(bare_server):
    files = {"current_link_speed": "Unknown", "current_link_width": "255", "numa_node": "-1", "local_cpulist": "0-2,8"}
    bare_server.add_pci_device(["0000:07:00.0"], **files)
    bus = PciBus(bare_server.root)
    (link,) = bus.links("0000:07:00.0")
    assert (link.generation, link.width, bus.numa_node("0000:07:00.0")) == (None, None, None)
    assert bus.local_cpus("0000:07:00.0") == {0, 1, 2, 8}


def test_link_rates():
    assert [link_rate(generation, 16) for generation in (3, 4, 5)] == pytest.approx([15.75, 31.5, 63], abs=0.02)


def test_cap_ipc_lock_lifts_the_memlock_limit(bare_server):
    bare_server.write("proc/self/limits", "Max locked memory  65536  65536  bytes\n")
    assert Host(bare_server.root).lockable_gibibytes() == 2**-14
    bare_server.write("proc/self/status", "CapEff:\t0000000000004000\n")
    assert Host(bare_server.root).lockable_gibibytes() > 2000
