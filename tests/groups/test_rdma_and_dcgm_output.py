import json
from collections import Counter

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.groups.dcgm.dcgmi import read_dcgmi
from pytest_gpuaccept.groups.rdma.adapters import Adapters
from pytest_gpuaccept.groups.rdma.membership import fabric_of
from pytest_gpuaccept.system.pci import PciBus

MIB_IN_GIGABITS = 2**20 * 8 / 1e9
# The exit status, the count of rows, and values of the last.
PERFTEST = {
    "fail-write_bw-completion-error-after-rows.txt": (1, 16, {"bytes": 65536, "average": 381.41}),
    "read_lat-cx3-cpu-frequency-warning.txt": (
        0, 1, {"lowest": 1.76, "highest": 6.12, "typical": 1.79, "average": 1.80, "p99": 1.88},
    ),
    "read_lat-server-side-no-result.txt": (1, 0, {}),
    "write_bw-Gbsec-all-sizes-cuda-dmabuf.txt": (0, 23, {"bytes": 8388608, "average": 140.40}),
    "write_bw-Gbsec-roce-4qp.txt": (0, 1, {"bytes": 65536, "average": 98.01}),
    "write_bw-MBsec-loopback-both-ends.txt": (0, 2, {"average": 24056.72 * MIB_IN_GIGABITS}),
    "write_bw-out_json.json": (0, 1, {"average": 2229.27 * MIB_IN_GIGABITS, "peak": 5293.52 * MIB_IN_GIGABITS}),
    "write_lat-cx7-rdma_cm.txt": (0, 1, {"lowest": 1.42, "highest": 1.93, "typical": 1.47, "p99": 1.57}),
}  # fmt: skip
# The exit status, the count of results by status, and part of the first problem.
DCGMI = {
    "cannot-connect.txt": (1, {}, "unable to establish a connection"),
    "json-4.2.3-r1-fail-persistence-gb10.json": (1, {"Fail": 1}, "software failed on GPU 0: Persistence Mode:"),
    "json-legacy-r1.json": (0, {"Pass": 9}, ""),
    "json-legacy-r3.json": (0, {"Pass": 15, "Skip": 1}, ""),
    "nvlink-status-h800x8.txt": (0, {}, ""),
    "table-3.3.9-r1-pass-a10gx4.txt": (0, {"Pass": 9}, ""),
    "table-3.3.9-r3-gpu1-fails-power-a10gx4.txt": (
        1, {"Pass": 17, "Fail": 1, "Skip": 1},
        "Targeted Power failed on GPU 1: GPU 1 Max power of 224.1 did not reach desired power minimum "
        "target_power_min_ratio of 224.2 for GPU 1 Verify that the clock speeds and GPU utilization are high.",
    ),
    "table-3.x-r4-persistence-fail-mostly-skipped.txt": (1, {"Pass": 9, "Fail": 1, "Skip": 6}, "currently disabled"),
    "table-4.4.2-r2-pass-a10g.txt": (0, {"Pass": 3}, ""),
    "table-4.4.2-r3-all-skipped-gb10.txt": (1, {"Pass": 1, "Skip": 7}, "no evidence: memory was skipped"),
}  # fmt: skip
TABLE_4 = """\
+------+------+
| Diagnostic | Result |
+-----  Hardware  -----+------+
| memory         | Fail                 |
|                | GPU0: Pass           |
|                | GPU1: Fail           |
| Warning: GPU1  | A memory mismatch wa |
|                | s detected.          |
| Info: GPU0     | Allocated 99 %       |
+------+------+
"""
ROW = f"""\
#bytes #iterations BW peak[MiB/sec] BW average[MiB/sec] MsgRate[Mpps]
65536 5000 0.00 1000.00 0.016
{"-" * 80}
"""


@pytest.fixture
def parse(capsys):
    def parse(tool, file):
        return main(["parse", tool, str(file)]), json.loads(capsys.readouterr().out)

    return parse


@pytest.mark.parametrize("name", PERFTEST)
def test_real_perftest(samples, parse, name):
    status, read = parse("perftest", samples / "perftest" / name)
    assert (status, len(read["rows"])) == PERFTEST[name][:2]
    assert {key: read["rows"][-1][key] for key in PERFTEST[name][2]} == pytest.approx(PERFTEST[name][2])


@pytest.mark.parametrize("name", DCGMI)
def test_real_dcgmi(samples, parse, name):
    status, read = parse("dcgmi", samples / "dcgmi" / name)
    assert (status, Counter(result["status"] for result in read["results"])) == DCGMI[name][:2]
    assert DCGMI[name][2] in "".join(read["problems"][:1])


def test_real_link_states_versions_and_pings(samples, parse):
    assert parse("dcgmi", samples / "dcgmi/nvlink-status-h800x8.txt")[1]["links"] == {
        str(gpu): {"up": 8, "down": 0} for gpu in range(8)
    }
    for name, version in (
        ("json-4.2.3-r1-fail-persistence-gb10.json", "4.2.3"),
        ("table-3.3.9-r1-pass-a10gx4.txt", "3.3.9"),
    ):
        assert parse("dcgmi", samples / "dcgmi" / name)[1]["version"] == version
    pings = {"sent": 10, "received": 10, "microseconds": 20, "problems": []}
    assert parse("ibping", samples / "ibping/ok-10-packets.txt") == (0, pings)


def test_no_sample_is_left_out(samples):
    assert {file.name for tool in ("perftest", "dcgmi") for file in (samples / tool).iterdir()} == {*PERFTEST, *DCGMI}


def test_the_real_infiniband_tree(samples, tmp_path):
    for line in (samples / "sysfs-infiniband/h100-tree-as-grep-r.txt").read_text().splitlines():
        path, _, text = line.lstrip("/").partition(":")
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    adapters = Adapters(PciBus(tmp_path))
    ports = adapters.ports()
    assert Counter((port.state, port.rate, port.link_layer) for port in ports) == {
        ("ACTIVE", 400, "InfiniBand"): 8, ("ACTIVE", 200, "Ethernet"): 1,
    }  # fmt: skip
    fabric = fabric_of(ports, Profile(expect={"rdma_ports": 8, "rdma_rate": 400})).names
    assert [port.name for port in ports if port.name not in fabric] == ["mlx5_bond_0:1"]
    first, second = map(adapters.counters, ports[:2])
    assert (first["port_rcv_errors"], first["excessive_buffer_overrun_errors"], second["link_downed"]) == (14, 15, 255)
    assert "np_cnp_sent" not in first


def test_a_table_of_version_4_fails_only_the_card_that_failed():
    report = read_dcgmi(TABLE_4)
    assert [(one.gpu, one.status, one.message) for one in report.results] == [
        (0, "Pass", ""), (1, "Fail", "A memory mismatch was detected."),
    ]  # fmt: skip
    assert [one.status for one in read_dcgmi(TABLE_4.replace("GPU1: Fail", "GPU1: Pass")).of_card(0)] == ["Fail"]


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ({"gpu_ids": "1,2", "status": "Fail", "warnings": "hot"}, [1, 2]),
        ({"gpu_id": "2", "status": "Fail", "warnings": [{"warning": "hot"}]}, [2]),
        ({"status": "Fail", "warnings": ["GPU 1 is hot"]}, [1]),
        ({"status": "Fail", "warnings": ["hot"]}, [0, 1, 2]),
    ],
)
def test_each_versions_way_to_name_cards(result, failed):
    tests = [{"name": "Diagnostic", "results": [{"gpu_ids": "0", "status": "Pass"}, result]}]
    data = {"DCGM GPU Diagnostic": {"test_categories": [{"category": "Hardware", "tests": tests}]}}
    report = read_dcgmi(f"Some warning first\n{json.dumps(data)}")
    assert [
        gpu for gpu in range(3) for one in report.of_card(gpu) if one.status == "Fail" and "hot" in one.message
    ] == failed


@pytest.mark.parametrize(
    ("tool", "text", "status"),
    [
        ("perftest", ROW, 0),
        ("perftest", ROW.replace("1000.00", "0.00"), 1),
        ("perftest", ROW.replace("1000.00", "-nan"), 1),
        ("perftest", ROW.replace("MiB/sec", "furlongs"), 1),
        ("perftest", ROW + " Failed status 12: wr_id 0 syndrom 0x81\n", 1),
        ("perftest", " Did not detect devices \n", 1),
        ("ibping", "5 packets transmitted, 4 received, 20% packet loss\nrtt min/avg/max = 0.1/0.2/0.3 ms", 1),
        ("dcgmi", '{"DCGM Diagnostic": {"runtime_error": "no nvvs"}}', 1),
        ("dcgmi", '{"DCGM Diagnostic": {"test_categories": []}}', 1),
        ("dcgmi", TABLE_4.replace("Fail", "Pass").replace("Warning", "Info"), 0),
        ("dcgmi", TABLE_4.replace("Fail", "Pass"), 1),
        ("dcgmi", TABLE_4.replace("memory ", "software").replace("Fail", "Skip").replace("Pass", "Skip"), 1),
        ("dcgmi", TABLE_4.replace("Fail", "Fine"), 1),
        ("dcgmi", TABLE_4.replace("| Fail", "| Pass").replace("1: Fail           |", "1: Fa"), 1),
        ("dcgmi", '{"DCGM Diagnostic": {"test_categories": [{"category": "x", "tests": [{"name": null}]}]}}', 1),
        ("dcgmi", TABLE_4.replace("| Fail", "| Pass").replace("1: Fail", "1: Fine"), 1),
        ("dcgmi", "NvLink Link Status\n gpuId 0:\n  U U D _\nKey: Up=U", 1),
        ("dcgmi", "NvLink Link Status\n gpuId 0:\n  _ _ X\nKey: Up=U", 1),
        ("dcgmi", "0: NvLink Link Status\n0: gpuId 0:\n 0:  U D\n0: Key: Up=U", 1),
        ("perftest", f"{ROW} RDMA_Read BW Test\n", 1),
        ("perftest", f"{ROW}* Waiting for client to connect... *\n RDMA_Read BW Test\n", 0),
    ],
)
def test_what_cannot_be_read_is_never_a_pass(tmp_path, parse, tool, text, status):
    (tmp_path / "out").write_text(text)
    assert parse(tool, tmp_path / "out")[0] == status
