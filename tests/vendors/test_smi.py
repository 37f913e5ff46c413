import json

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.vendors.amd.smi import read_smi

MIB = 2**20
# The number of cards, then values of the first card, or of the one that `index` names.
# fmt: off
SAMPLES = {
    "hy-smi/table-z100-4card-rocm401-gpu-header.txt": (4, {"temp_edge": 50, "power": 23, "clock": 1319, "mem_clock": 800, "power_limit": 300, "busy": 0}),
    "hy-smi/table-dcu-4card-fan-450w.txt": (4, {"temp_edge": 44, "power": 20, "power_limit": 450, "performance_level": "manual", "clock": None}),
    "hy-smi/table-z100-1card-fan-450w.txt": (1, {"temp_edge": 47, "power": 58, "power_limit": 450}),
    "hy-smi/table-z100-family-4card-dtk2310-280w.txt": (4, {"index": 1, "temp_edge": 30, "power": 41, "power_limit": 280}),
    "hy-smi/table-dcu-1card-mode-na-fragment.txt": (1, {"temp_edge": 51, "power": 29}),
    "hy-smi/showtemp-dcu-1card-fragment.txt": (1, {"temp_edge": 48, "temp_junction": 51, "temp_mem": 49}),
    "hy-smi/table-dcu-8card-loaded-400w.txt": (8, {"index": 3, "power": 249, "busy": 88.3}),
    "hy-smi/table-dcu-8card-busy-but-8w.txt": (8, {"temp_edge": 67, "busy": 74, "power": None, "implausible": {"power": 8}}),
    "hy-smi/table-hcu-1card-dec-enc-400w.txt": (1, {"temp_edge": 46, "power": 51, "busy": 0}),
    "hy-smi/table-hcu-k100ai-8card.txt": (8, {"index": 6, "temp_edge": 64, "power": 120}),
    "hy-smi/showclocks-k100ai-card0-fragment.txt": (1, {"clock": 600, "mem_clock": 875, "pcie_generation": 4, "pcie_width": 16}),
    "hy-smi/showproductname-k100ai-fragment.txt": (1, {"model": "K100_AI"}),
    "hy-smi/showid-k100ai-8card.txt": (8, {"device_id": "6210"}),
    "hy-smi/showtopo-k100ai-8card.txt": (8, {"links": {str(n): "PCIE" for n in range(1, 8)}, "xgmi_links": 0, "numa_node": 0}),
    "hy-smi/productname-meminfo-z100sm-4card-fragment.txt": (4, {"model": "Z100SM", "memory_bytes": 16368 * MIB}),
    "hy-smi/showuse-showmeminfo-hcu-8card-fragment.txt": (8, {"index": 3, "busy": 15, "memory_used_bytes": 12058 * MIB}),
    "hy-smi/json-bw-2card-malformed-missing-commas.txt": (2, {"power": 91, "temp_edge": 54, "temp_junction": 57, "temp_mem": 51, "clock": 1350, "mem_clock": 1800, "memory_bytes": 65520 * MIB, "pcie_generation": 5, "mem_busy": None}),
    "hy-smi/json-k100ai-1card-dtk2404.json": (1, {"power": 80, "temp_edge": 41, "temp_junction": 39, "temp_mem": 44, "busy": 0}),
    "rocm-smi/json-vega20-gfx906.json": (1, {"power": 26, "power_limit": 225, "temp_mem": 35, "clock": 1725, "bus_id": "0000:63:00.0"}),
    "rocm-smi/json-vega10.json": (1, {"power": 15, "temp_mem": 92, "clock": 1269, "mem_clock": 167}),
    "rocm-smi/json-mi100-6card-rocm571.json": (6, {"power": 39, "temp_junction": 34, "bus_id": "0000:1e:00.0"}),
    "rocm-smi/json-rx6700xt-rocm430-na.json": (1, {"power": 6, "temp_mem": 46, "clock": 500}),
    "rocm-smi/json-rx6700xt-rocm612.json": (1, {"power": 6, "clock": 0, "mem_clock": 96}),
    "rocm-smi/json-rx7800xt-rocm624.json": (1, {"power": 53, "busy": 100, "memory_bytes": 17163091968}),
    "rocm-smi/json-warning-before-json.txt": (1, {"architecture": "gfx1150", "power": None}),
    "rocm-smi/csv-warning-before-header.txt": (1, {"power": 20.358, "temp_edge": 54, "busy": 2}),
    "rocm-smi/table-mi250-rocm57-dieedge-trailing-warning.txt": (8, {"index": 1, "temp_edge": 28, "power": None}),
    "rocm-smi/table-mi200-two-line-rows.txt": (2, {"index": 1, "temp_edge": 35, "power": 217, "mem_clock": 1600}),
    "amd-smi/metric-power.json": (1, {"power": 10, "throttle_status": "UNTHROTTLED"}),
    "amd-smi/metric-throttle-mi300-fragment.txt": (2, {"throttle_ticks": 3808991, "power_cap_ticks": 585613, "socket_thermal_ticks": 2190}),
    "amd-smi/list-2gpu.txt": (2, {"index": 1, "bus_id": "0000:26:00.0"}),
    "amd-smi/monitor-mi300x-8gpu.txt": (8, {"power": 171, "temp_junction": 32, "temp_edge": None, "temp_mem": 33, "clock": 114, "memory_bytes": 196300 * MIB}),
    "amd-smi/xgmi-mi300x-8gpu.txt": (8, {"bus_id": "0000:0c:00.0", "xgmi_links": 7, "xgmi_link_rate": 64}),
    "amd-smi/metric-ecc-fragment.txt": (1, {"ecc_corrected": 0, "ecc_uncorrected": 0}),
    "amd-smi/static-mi300a-4gpu.txt": (4, {"bus_id": "0000:01:00.0", "power": None, "power_limit": 550, "slowdown_temp_junction": 100}),
}
# fmt: on


@pytest.mark.parametrize("name", SAMPLES)
def test_real_output(samples, capsys, name):
    assert main(["parse", name.partition("/")[0], str(samples / name)]) == 0
    cards, (count, expected) = json.loads(capsys.readouterr().out)["cards"], SAMPLES[name]
    card = cards[expected.get("index", 0)]
    assert (len(cards), {key: card[key] for key in expected}) == (count, expected)


def test_no_sample_is_left_out(samples):
    assert {f"{file.parent.name}/{file.name}" for file in samples.glob("*-smi/*")} == set(SAMPLES)


@pytest.mark.parametrize(
    "text",
    [
        "DCU[2]\t\t: Average Graphics Package Power (W): 140.5\nDCU[2] : Temperature (Sensor edge) (C): 51.0\n",
        "\x1b[1mHCU  Temp  AvgPwr  Mode\x1b[0m\n2  51.0C  140.5W  N/A\n",
        'WARNING: x\n{"card2": {"Average Graphics Package Power (W)": "140.5" "": "7" "Temperature (Sensor edge) (C)": "51"}}',
        "device,Temperature (Sensor edge) (C),Average Graphics Package Power (W)\ncard2,51.0,140.5\n",
        '{"gpu_data": [{"gpu": 2, "power": {"socket_power": {"value": 140.5, "unit": "W"}}, "temperature": {"edge": 51}}]}',
        '[{"power": {"socket_power": "140.5 W"}, "gpu": 2, "temperature": {"edge": "51 C"}}]',
        "GPU: 2\n    POWER:\n        SOCKET_POWER: 140.5 W\n    TEMPERATURE:\n        EDGE: 51 °C\n        MEM: N/A\n",
    ],
)
def test_every_layout_gives_the_same_values(text):
    assert read_smi(text).cards == {2: {"power": 140.5, "temp_edge": 51}}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "no GPU found in this output"),
        ("DCU  Temp  AvgPwr  Mode\n0  51.0C  N/A\n", "does not fit its heading"),
        ('{"card0": {"Temperature (Sensor edge) (C)": "51", "Average Graphics Package Power (W)": 14', "cut off"),
        ('[{"gpu": 0, "ecc": {"total_uncorrectable_count": 2}}]', "card 0 shows uncorrected errors"),
        ("GPU[1] : RAS INFO\n  UMC  ENABLED  0  3\n", "card 1 shows uncorrected errors"),
    ],
)
def test_a_fault_or_an_incomplete_output_exits_1(tmp_path, capsys, text, says):
    (tmp_path / "out").write_text(text)
    assert main(["parse", "hy-smi", str(tmp_path / "out")]) == 1
    assert says in capsys.readouterr().out
