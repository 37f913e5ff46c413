"""What lies between the cards, on machines with no NVSwitch."""

import struct

import pytest

from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.interconnect import SWITCH, CardLink, Counter, Interconnect
from pytest_gpuaccept.groups.p2p.pairs import _all_pairs
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.system.topology import Topology, in_rounds
from standins.server import Server, bus_id, root_port


def acs_config(control):
    """Another capability first, so that the list must be walked."""
    config = bytearray(4096)
    struct.pack_into("<2H", config, 0x100, 0x01, 0x240 << 4 | 1)
    struct.pack_into("<4H", config, 0x240, 0x0D, 1, 0x1F, control)
    return bytes(config)


@pytest.fixture
def pcie_server(tmp_path):
    """gpu0 and gpu1 share a switch, gpu2 their socket, and gpu4 is on the other. The ports' ACS is off."""
    server = Server(tmp_path / "pcie", cards=5)
    for card in server.spec["cards"]:
        card["links"] = 0
    devices = server.root / "sys/bus/pci/devices"
    above = [root_port(0), "0000:16:1f.0"]
    server.add_pci_device(above)
    for index, port in enumerate(("0000:17:01.0", "0000:17:02.0")):
        server.add_pci_device([*above, port])
        (devices / port / "config").write_bytes(acs_config(0))
        folder = (devices / bus_id(index)).resolve().rename((devices / port).resolve() / bus_id(index))
        (devices / bus_id(index)).unlink()
        (devices / bus_id(index)).symlink_to(folder)
    return server


def cards(count):
    return [
        Card(f"gpu{n}", n, "nvidia", bus_id(n), numa_node=n // 4, max_pcie_generation=5, max_pcie_width=16)
        for n in range(count)
    ]


def test_each_type_of_path_and_its_rate(pcie_server):
    pcie_server.set_pci(root_port(4), "max_link_speed", "16.0 GT/s PCIe")
    pcie_server.set_pci(root_port(4), "max_link_width", "16")
    five = cards(5)
    bridged = {
        f"gpu{a}": Interconnect("nvlink", [CardLink(n, n < 12, 25, bus_id(b)) for n in range(18)])
        for a, b in ((2, 3), (3, 2))
    }
    topology = Topology(PciBus(pcie_server.root), five, bridged)
    routes = [topology.direct(five[a], five[b]) for a, b in ((0, 1), (0, 2), (3, 4), (2, 3))]
    assert [(route.link_type, round(route.rate)) for route in routes] == [
        ("same_switch", 63), ("same_socket", 63), ("cross_socket", 32), ("nvlink", 300),
    ]  # fmt: skip
    assert topology.staged(five[2], five[3]).link_type == "same_socket"
    assert in_rounds(dict(enumerate(routes))) == [[0, 2], [1], [3]]


def test_eight_cards_on_switches_take_seven_rounds(server):
    eight = {card.name: card for card in cards(8)}
    links = Interconnect("nvlink", [CardLink(0, True, 25, SWITCH)])
    topology = Topology(PciBus(server.root), eight.values(), dict.fromkeys(eight, links))
    rounds = in_rounds({pair: topology.direct(*map(eight.get, pair)) for pair in _all_pairs(list(eight))})
    assert [len({card for pair in pairs for card in pair}) for pairs in rounds] == [8] * 7


def test_a_byte_counter_may_wrap():
    assert Counter(100, wraps_at=2**32).since(Counter(2**32 - 28, wraps_at=2**32)) == 128


def test_acs_is_the_set_ups_fault_and_not_the_cards(pcie_server, accept):
    (pcie_server.root / "sys/bus/pci/devices/0000:17:02.0/config").write_bytes(acs_config(0x1D))
    pcie_server.write(f"sys/bus/pci/devices/{bus_id(0)}/iommu_group/type", "DMA-FQ\n")
    options = ("--hw-gpus=0,1", "-k", "peer_path or peer_copy", "--hw-set=expect.gpu_count=5")
    run = accept(pcie_server, *options)
    assert run.verdict == "INCOMPLETE"
    assert [(cause["cause"], len(cause["cases"])) for cause in run.record["causes"]] == [("acs", 2)]
    warned = {(o["subject"], o["fact"]) for o in run.record["observations"] if o["outcome"] == "warned"}
    assert warned == {("gpu0", "iommu"), ("gpu1", "acs")}


def test_a_pair_that_has_fallen_back_on_pcie_is_put_down_to_the_cards_links(server, accept):
    server.card(3)["links"] = 0
    run = accept(server, "--hw-gpus=2,3,4", "-k", "peer_access or test_links")
    assert "link_type is 'same_socket', where 'nvlink' is expected" in run.failures()["test_peer_access[gpu2>gpu3]"]
    assert [(c["cause"], c["subjects"], len(c["cases"])) for c in run.record["causes"]] == [("link_down", ["gpu3"], 5)]


@pytest.mark.parametrize(
    ("call", "status", "outcome"),
    [("cuModuleLoadData", 221, "skipped"), ("cuModuleLoadData", 218, "failed"), ("cuPointerGetAttribute", 1, "failed")],
)
def test_atomics_skip_only_where_the_driver_has_no_compiler(server, accept, call, status, outcome):
    server.spec["driver_errors"] = {call: status}
    run = accept(server, "--hw-gpus=2,3", "-k", "test_peer_atomics or test_peer_access")
    assert {c["outcome"] for c in run.record["cases"] if c["check"] == "test_peer_atomics" and c["selected"]} == {
        outcome
    }
    assert run.verdict == ("PARTIAL" if outcome == "skipped" else "INCOMPLETE")
