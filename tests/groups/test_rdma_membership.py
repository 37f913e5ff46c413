"""Which ports are the compute fabric, on the layouts that servers have."""

import pytest

from pytest_gpuaccept.core import Port
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.groups.rdma.membership import fabric_of


def ports(name, states, *, beside=False, board="CX7", layer="InfiniBand", rate=400, each=1):
    """A state is U for up, or D for down. `each` is the ports on one adapter."""
    return [
        Port(
            f"{name}{n}", 1, "ACTIVE" if state == "U" else "DOWN", rate=rate if state == "U" else 10, link_layer=layer,
            board=board, bus_id=f"{name}:{n // each}.{n % each}", beside=["gpu0"] * beside,
        )
        for n, state in enumerate(states)
    ]  # fmt: skip


def compute(states, **how):
    return ports("c", states, **{"beside": True} | how)


EIGHT, ONE_DOWN, SEVEN = "U" * 8, "U" * 7 + "D", "U" * 7
ALL, ETHERNET = "c0 c1 c2 c3 c4 c5 c6 c7", {"layer": "Ethernet"}
# The ports, and then the fabric of an order for eight; None where that is in doubt.
LAYOUTS = {
    "storage of the same model": (compute(ONE_DOWN) + ports("s", "UU"), ALL),
    "an unplugged storage port": (compute(EIGHT) + ports("s", "UD"), ALL),
    "an adapter is gone": (compute(SEVEN) + ports("s", "UU", **ETHERNET), ALL[:-3]),
    "Ethernet storage, and a hidden bus": (compute(ONE_DOWN, beside=False) + ports("s", "UU", **ETHERNET), ALL),
    "Ethernet storage on the cards' switches": (compute(ONE_DOWN) + ports("s", "UU", beside=True, **ETHERNET), ALL),
    "no cable in any": (compute("D" * 8) + ports("s", EIGHT, **ETHERNET), ALL),
    "slower ports outnumber them": (compute(EIGHT, beside=False) + ports("m", "U" * 12, board="CX4", rate=25), ALL),
    "second ports with no cable": (compute("UD" * 8, each=2), " ".join(f"c{n}" for n in range(0, 16, 2))),
    "storage of the same model, and a hidden bus": (compute(ONE_DOWN, beside=False) + ports("s", "UU"), None),
    "storage of the same model on the cards' switches": (compute(ONE_DOWN) + ports("s", "UU", beside=True), None),
    "an adapter is gone, or one is on a root port": (compute(SEVEN) + ports("s", "UU"), None),
    "one is of another model": (compute(SEVEN) + ports("r", "U", beside=True, board="OEM"), None),
    "one is set to Ethernet": (compute(SEVEN) + ports("e", "U", beside=True, **ETHERNET), None),
    "two networks of eight": (compute(ONE_DOWN, beside=False) + ports("s", EIGHT, **ETHERNET), None),
}


@pytest.mark.parametrize("rate", [400, None])
@pytest.mark.parametrize("name", LAYOUTS)
def test_eight_were_ordered(name, rate):
    found, expected = LAYOUTS[name]
    fabric = fabric_of(found, Profile(expect={"rdma_ports": 8, "rdma_rate": rate}))
    assert (None if fabric.in_doubt else " ".join(port.device for port in fabric.ports)) == expected


def test_names_settle_any_doubt():
    profile = Profile(expect={"rdma_ports": 8}, site={"rdma_ports": ["c*"]})
    assert fabric_of(LAYOUTS["two networks of eight"][0], profile) == (compute(ONE_DOWN, beside=False), [])


def test_with_no_order_a_dead_port_beside_a_card_is_in_doubt_and_other_models_are_left_out():
    fabric = fabric_of(compute("UD") + ports("m", "UU", board="bridge", rate=100), Profile())
    assert (fabric.names, [port.name for port in fabric.in_doubt]) == ({"c0:1"}, ["c1:1"])


def test_a_port_that_manages_the_nvswitches_is_no_part_of_it(server, accept):
    server.add_port(5, beside_card=False, rate="100 Gb/sec (4X EDR)")
    server.write("sys/class/infiniband/mlx5_5/device/vpd", "V0 SMDL=SW_MNG RV")
    run = accept(server, "-k", "test_port_count", profile="generic")
    assert [port["device"] for port in run.record["ports"] if port["in_fabric"]] == ["mlx5_0", "mlx5_1"]


def test_a_bus_that_hides_the_ports_places_is_said_to(server, accept):
    assert "beside a card" not in accept(server, "-k", "test_port_count").output
    server.write("proc/cpuinfo", "flags : hypervisor")
    assert any("no RDMA port beside a card" in note for note in accept(server, "-k", "test_port_count").record["notes"])
