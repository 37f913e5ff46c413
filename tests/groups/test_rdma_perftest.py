"""What perftest and ibping are given, and what is made of their trouble."""

import re

import pytest

from fault_table import GPU_WRITES
from pytest_gpuaccept.groups.rdma.perftest import parse_perftest, read_perftest
from tool_output import PERFTEST

ONE_PORT = ("--hw-gpus=1", "-k", "test_loopback and mlx5_1")
NO_DRIVER = "libibverbs: Warning: couldn't load driver 'libvmw_pvrdma-rdmav34.so': No such file or directory\n"


def commands(run):
    """By test, the client's."""
    parts = re.split(r"## mlx5_1:1, (\w+): the server", (run.latest / "evidence/rdma-loopback.txt").read_text())
    return {
        test: text.partition("## the client\n")[2].splitlines()[0]
        for test, text in zip(parts[1::2], parts[2::2], strict=True)
    }


def test_bandwidth_runs_on_two_queue_pairs_and_the_sites_arguments_go_by_kind(server, accept):
    by_kind = '--hw-set=site.rdma_args={bandwidth = ["-t", "64"], latency = ["-I", "0"], gpu = ["--use_cuda_dmabuf"]}'
    run = accept(server, *ONE_PORT, by_kind)
    given = {test: re.findall(r"-q 2|-t 64|-I 0|dmabuf", command) for test, command in commands(run).items()}
    assert run.verdict == "PARTIAL"
    assert [given[test] for test in ("write_bw", "read_lat", "gpu_read_bw")] == [
        ["-q 2", "-t 64"],
        ["-I 0"],
        ["-q 2", "-t 64", "dmabuf"],
    ]


def test_the_sites_own_queue_pairs_take_the_place_of_ours(server, accept):
    run = accept(server, *ONE_PORT, '--hw-set=site.rdma_args.bandwidth=["-q", "8"]')
    assert re.findall(r"-q \d", commands(run)["write_bw"]) == ["-q 8"]


def test_gpu_memory_is_tried_as_a_dma_buf_where_no_peer_memory_module_is_loaded(server, accept):
    server.spec["programs"].update(no_peermem=True, dmabuf=True)
    run = accept(server, *GPU_WRITES)
    assert (run.verdict, run.measured("rdma_loopback.gpu_write_bw")[0]["outcome"]) == ("PARTIAL", "passed")


def test_the_eight_card_profile_demands_gpudirect(server, accept):
    server.spec["programs"]["cuda"] = False
    run = accept(server, *GPU_WRITES[:3], profile="h100-sxm-x8")
    assert (run.verdict, "has no --use_cuda" in run.output) == ("INCOMPLETE", True)


def test_a_translating_iommu_takes_the_blame_for_slow_gpu_memory_but_not_for_a_slow_port(server, accept):
    server.write("sys/class/infiniband/mlx5_1/device/iommu_group/type", "DMA-FQ\n")
    server.spec["programs"]["mlx5_1"] = {"gpu_ib_write_bw": 90}
    run = accept(server, *GPU_WRITES)
    assert (run.verdict, "`iommu=pt`" in run.output) == ("INCOMPLETE", True)
    server.spec["programs"]["mlx5_1"] = {"ib_write_bw": 90}
    assert accept(server, *ONE_PORT).verdict == "REJECTED"


@pytest.mark.parametrize(
    ("limit", "verdict"), [((), "PARTIAL"), (["--hw-set=limits.rdma_loopback.ping.max=50"], "INCOMPLETE")]
)
def test_ibping_without_root_skips_unless_it_has_a_limit(server, accept, limit, verdict):
    server.spec["programs"]["not_root"] = True
    run = accept(server, "-k", "test_port or (test_loopback and ping)", *limit)
    assert (run.verdict, "ibping was left out" in " ".join(run.record["notes"])) == (verdict, True)


def test_ibping_with_no_reply_fails_though_rdma_is_not_required(server, accept):
    server.spec["programs"]["pongs"] = 0
    assert accept(server, "-k", "test_port or (test_loopback and ping)", profile="generic").verdict == "INCOMPLETE"


def test_a_warning_of_libibverbs_only_explains_a_run_with_no_result():
    assert parse_perftest(NO_DRIVER + PERFTEST)[1]
    assert "libvmw_pvrdma" in parse_perftest(NO_DRIVER)[0]["problems"][0]


@pytest.mark.parametrize(
    ("text", "never"),
    [
        (" Failed status 12: wr_id 0 syndrom 0x81\nscnt=128, ccnt=0\n", True),
        (" Failed status-transport retry counter exceeded (12): wr_id 0 syndrom 0x81\n scnt=128, ccnt=0\n", True),
        (" Failed status 12: wr_id 0 syndrom 0x81\nscnt=528, ccnt=400\n", False),
        (" Failed status 4: wr_id 0 syndrom 0x51\nscnt=128, ccnt=0\n", False),
        (PERFTEST + " Failed status 12: wr_id 0 syndrom 0x81\nscnt=128, ccnt=0\n", False),
    ],
)
def test_only_a_transfer_that_never_began_can_be_the_set_ups_fault(text, never):
    assert (bool(read_perftest(text).broken_transfer), read_perftest(text).never_answered) == (True, never)


def test_broadcoms_counters_grow_as_the_others_do(server, accept):
    names = {
        "errors": "rx_roce_errors",
        "discards": "to_retransmits",
        "ecn": "rx_ecn_marked_pkts",
        "cnp": "tx_cnp_pkts",
    }
    server.set_port(1, **{f"hw_counters/{name}": 0 for name in names.values()})
    server.spec["programs"]["mlx5_1"] = {"counts": {f"../hw_counters/{name}": 3 for name in names.values()}}
    run = accept(server, "-k", "mlx5_1 and (write_lat or counters)")
    assert {kind: run.measured(f"rdma_growth.{kind}")[0]["detail"] for kind in names} == {
        kind: f"{name} +3" for kind, name in names.items()
    }


@pytest.mark.parametrize(("spoilt", "verdict"), [(4, "PARTIAL"), (5, "INCOMPLETE")])
def test_a_run_in_which_perftest_could_not_calibrate_its_clock_is_repeated(server, accept, spoilt, verdict):
    server.spec["programs"]["mlx5_1"] = {"uncalibrated": spoilt}
    run = accept(server, "-k", "test_loopback and mlx5_1 and write_bw and not gpu_")
    assert (run.verdict, "too busy for perftest" in run.output) == (verdict, verdict == "INCOMPLETE")
