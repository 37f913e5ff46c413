"""NVLink and xGMI."""

import pytest

from equivalence import changed, judged_under
from records import released_run
from standins.dcu_server import DcuServer
from standins.server import bus_id


def test_the_drivers_maps_give_the_xgmi_topology_and_a_missing_link_but_no_state(tmp_path, accept):
    server = DcuServer(tmp_path / "hive")
    for index in range(4):
        node = f"sys/class/kfd/kfd/topology/nodes/{index}"
        location = int(bus_id(index)[5:7], 16) << 8
        server.write(f"{node}/properties", f"simd_count 256\nlocation_id {location}\ngfx_target_version 90006\n")
        for peer in set(range(4)) - {index}:
            server.write(
                f"{node}/io_links/{peer}/properties", f"type 11\nnode_to {peer}\nweight 15\nmax_bandwidth 64000\n"
            )
    server.set_pci(bus_id(2), "xgmi_num_links", "01 00 01\n")
    run = accept(server, "-k", "test_links or peer_access", "--hw-gpus=0,1,2")
    assert [m["value"] for m in run.measured("nvlink.active")] == [None, None, 2]
    assert run.measured("nvlink.speed")[0]["value"] == 64
    assert [(cause["cause"], cause["subjects"]) for cause in run.record["causes"]] == [("link_down", ["gpu2"])]
    assert {o["value"] for o in run.record["observations"] if o["subject"] == "gpu0>gpu1"} == {"xgmi", "yes"}


@pytest.mark.parametrize(("capability", "errors"), [([9, 0], 40), ([10, 0], 9)])
def test_each_generation_has_its_own_error_fields(server, accept, capability, errors):
    server.card(0).update(link_errors=40, symbol_errors=9)
    server.answer(0, "GetCudaComputeCapability()", capability)
    assert accept(server, "--hw-gpus=0", "-m", "nvlink").measured("nvlink.errors")[0]["value"] == errors


@pytest.mark.parametrize(("cards", "verdict"), [("0,1,2,3,4,5,6,7", "REJECTED"), ("0", "PARTIAL")])
def test_no_links_at_all_fail_a_whole_baseboard_but_not_one_card_of_it(server, accept, cards, verdict):
    for card in server.spec["cards"]:
        card["links"] = 0
    assert accept(server, f"--hw-gpus={cards}", "-k", "test_links or test_card", profile="h100-sxm").verdict == verdict


@pytest.mark.parametrize(("errors", "verdict"), [(100.0, "ACCEPTED"), (101.0, "REJECTED")])
def test_an_earlier_record_has_no_rate_of_link_errors_and_is_judged_by_their_count(errors, verdict):
    saved = released_run("healthy")
    next(m for m in saved.measurements if m.metric == "growth.nvlink_errors").value = errors
    limits = saved.profile.model_dump()["limits"] | {"growth.nvlink_error_rate": [{"max": 100, "optional": True}]}
    del limits["growth.nvlink_errors"]
    assert judged_under(saved, changed(saved.profile, limits=limits)).verdict == verdict
