import pytest

pytest.importorskip("torch")

from pytest_gpuaccept.groups.bandwidth import workload
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.workloads import device
from pytest_gpuaccept.workloads.timing import repeating

SETTINGS = load_profile("cpu").workload.bandwidth


@pytest.fixture(autouse=True)
def cpu():
    device.use(device.WorkerDevice(8 * 2**20))
    return device.current()


@pytest.mark.parametrize("name", ["device", "device_read", "device_write", "device_triad"])
def test_on_card_results_are_verified(monkeypatch, name):
    assert workload.measure_device(SETTINGS, "quick", name).wrong == 0
    sustain = workload.sustain
    monkeypatch.setattr(workload, "sustain", lambda _call, *times: sustain(repeating(lambda: sum(range(999))), *times))
    assert workload.measure_device(SETTINGS, "quick", name).wrong > 0
