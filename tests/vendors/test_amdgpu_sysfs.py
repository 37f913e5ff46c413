import json

from pytest_gpuaccept.vendors.amd.kfd import kfd_nodes
from pytest_gpuaccept.vendors.amd.sysfs import ALL_FILES, read_files, values_in


def test_real_trees(samples):
    vega, dcu = (
        values_in(json.loads((samples / f"amdgpu-sysfs/{name}.json").read_text()))
        for name in ("vega10-device-tree-no-hwmon", "hygon-dcu-four-values")
    )
    assert (vega["busy"], vega["memory_bytes"], "power" in vega) == (4, 8573157376, False)
    assert dcu == {"busy": 100, "mem_busy": 39, "temp_edge": 57}


def test_a_sensor_is_known_by_its_label_and_a_bad_file_is_no_reading():
    files = {
        "hwmon/hwmon1/temp1_label": "junction\n",
        "hwmon/hwmon1/temp1_input": "61500\n",
        "hwmon/hwmon1/temp1_crit": "100000\n",
        "hwmon/hwmon1/power1_average": "",
        "hwmon/hwmon1/power1_input": "140000000\n",
        "pp_dpm_sclk": "0: 300Mhz\n1: 1319Mhz *\n",
        "gpu_busy_percent": "N/A\n",
    }
    assert values_in(files) == {"temp_junction": 61.5, "slowdown_temp_junction": 100, "power": 140, "clock": 1319}


def test_errors_of_the_links_are_not_errors_of_the_memory():
    files = {"ras/umc_err_count": "ue: 1\nce: 4\n", "ras/xgmi_wafl_err_count": "ue: 0\nce: 9\n"}
    assert values_in(files) == {"ecc_uncorrected": 1, "ecc_corrected": 4, "xgmi_uncorrected": 0, "xgmi_corrected": 9}


def test_a_file_that_a_read_would_reset_is_left_alone(tmp_path):
    for name in ("xgmi_error", "pcie_bw", "unique_id"):
        (tmp_path / name).write_text("1")
    assert list(read_files(tmp_path, ALL_FILES)) == ["unique_id"]


def test_kfd_gives_the_architecture_by_address(tmp_path):
    for number, text in enumerate(["simd_count 0\n", "simd_count 256\nlocation_id 17152\ngfx_target_version 90006\n"]):
        (node := tmp_path / f"sys/class/kfd/kfd/topology/nodes/{number}").mkdir(parents=True)
        (node / "properties").write_text(text)
    assert {bus_id: node.architecture for bus_id, node in kfd_nodes(tmp_path).items()} == {"0000:43:00.0": "gfx906"}


def test_either_file_of_a_block_counts_once_and_so_do_deferred_errors():
    files = {
        "ras/umc_err_count": "ue: 0\nce: 4\nde: 3\n",
        "ras/aca_umc": "ue: 0\nce: 4\nde: 3\n",
        "ras/aca_gfx": "ue: 1\nce: 1\n",
    }
    assert values_in(files) == {"ecc_uncorrected": 1, "ecc_corrected": 5, "ecc_deferred": 3}
