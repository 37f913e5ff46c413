import pytest

torch = pytest.importorskip("torch")

from pytest_gpuaccept.groups.stress import workload as stress  # noqa: E402
from pytest_gpuaccept.profiles.loading import load_profile  # noqa: E402
from pytest_gpuaccept.workloads import device  # noqa: E402


@pytest.fixture(autouse=True)
def cpu():
    device.use(device.WorkerDevice(8 * 2**20))
    return device.current()


def test_the_burn_sees_a_product_that_was_never_written(monkeypatch):
    multiply, written = torch.mm, set()

    def only_on_the_first_lap(a, b, out):
        is_repeat = out._base is not None and out.data_ptr() in written
        written.add(out.data_ptr() if out._base is not None else None)
        return out if is_repeat else multiply(a, b, out=out)

    monkeypatch.setattr(torch, "mm", only_on_the_first_lap)
    settings = load_profile(
        "cpu", ["workload.stress.duration=60", "workload.stress.shape={m=256, n=256, k=32}"]
    ).workload
    assert stress.measure(settings.stress, "quick").wrong > 0
