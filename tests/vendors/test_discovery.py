"""Where the vendors meet: mixed servers, display cards, and log lines at no card's address."""

from contextlib import closing

import pytest
from vendor_standins import amd_server, discovered, hygon_server

from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.subjects import HOST
from pytest_gpuaccept.runtime.events import Events
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.vendors.nvidia.log_rules import xid_event
from standins.server import Server, bus_id

DISPLAY = {"vendor": "0x1002", "class": "0x030000"}
GRAPHICS, ABSENT = "0000:00:02.0", "0000:77:00.0"


def found_on(server):
    with discovered(server) as machine:
        return [(card.name, card.vendor, card.bus_id) for card in machine.cards]


def test_the_cards_of_three_vendors_are_numbered_in_one_sequence(tmp_path):
    server = hygon_server(tmp_path)
    server.set_pci(bus_id(1), "vendor", "0x1002")
    server.set_pci(bus_id(1), "class", "0x038000")
    server.add_pci_device([bus_id(7)], vendor="0x10de", **{"class": "0x030200"})
    assert found_on(server) == [("gpu0", "nvidia", bus_id(7)), ("gpu1", "amd", bus_id(1)), ("gpu2", "hygon", bus_id(0))]


def test_neither_a_hygon_processors_bridge_nor_a_display_is_a_card(tmp_path):
    server = hygon_server(tmp_path)
    server.add_pci_device([GRAPHICS], **DISPLAY)
    server.add_pci_device([ABSENT], mem_info_vram_vendor="samsung", **DISPLAY)
    with discovered(server) as machine:
        found = [(card.vendor, card.bus_id, card.pci_id) for card in machine.cards]
    assert found == [("hygon", bus_id(index), "1d94:51b7") for index in range(2)]


def test_a_radeon_counts_where_there_is_no_compute_card(tmp_path):
    server = amd_server(tmp_path)
    for index, memory in enumerate(("samsung", "unknown")):
        server.set_pci(bus_id(index), "class", DISPLAY["class"])
        server.set_pci(bus_id(index), "mem_info_vram_vendor", memory)
    assert found_on(server) == [("gpu0", "amd", bus_id(0))]


def test_a_radeon_that_the_tool_lists_too_counts_once(tmp_path):
    server = amd_server(tmp_path)
    server.remove_card(1)
    server.set_pci(bus_id(0), "class", DISPLAY["class"])
    server.set_pci(bus_id(0), "mem_info_vram_vendor", "samsung")
    (server.bin / "rocm-smi").write_text(f"#!/bin/sh\necho 'GPU[0] : PCI Bus: {bus_id(0)}'\n")
    (server.bin / "rocm-smi").chmod(0o755)
    assert found_on(server) == [("gpu0", "amd", bus_id(0))]


@pytest.mark.parametrize(
    ("vendor", "line", "against_host"),
    [
        ("amd", f"amdgpu {GRAPHICS}: ring gfx timeout", False),
        ("amd", f"amdgpu {ABSENT}: ring gfx timeout", True),
        ("hygon", "amdgpu: ring gfx timeout", True),
        ("hygon", f"hycu {GRAPHICS}: ring gfx timeout", True),
        ("nvidia", "amdgpu: ring gfx timeout", False),
        ("nvidia", "hycu: XID:76", False),
        ("cpu", f"NVRM: Xid (PCI:{ABSENT}): 79, x", True),
    ],
)
def test_an_event_at_no_cards_address(bare_server, vendor, line, against_host):
    bare_server.add_pci_device([GRAPHICS], **DISPLAY)
    bare_server.log(line)
    with closing(Events(PciBus(bare_server.root), [Card("gpu0", 0, vendor, bus_id(0))])) as events:
        assert list(events.history) == [HOST] * against_host


def test_an_xid_that_both_the_log_and_the_driver_report_counts_once(tmp_path):
    server = Server(tmp_path, cards=0)
    with closing(Events(PciBus(server.root), [Card("gpu0", 0, "nvidia", bus_id(0))])) as events:
        server.log(f"NVRM: Xid (PCI:{bus_id(0)}): 48, x")
        found = events.take("gpu0", [xid_event(48), xid_event(63)])
    assert [(event.code, event.bus_id) for event in found] == [(48, bus_id(0)), (63, "")]
