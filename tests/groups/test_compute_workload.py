import pytest

pytest.importorskip("torch")

from pytest_gpuaccept.groups.compute import workload as gemm
from pytest_gpuaccept.groups.compute import workload_elementwise as elementwise
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.workloads import device
from pytest_gpuaccept.workloads.gemm import Dimensions
from pytest_gpuaccept.workloads.timing import repeating

SETTINGS = load_profile("cpu").workload.elementwise


@pytest.fixture(autouse=True)
def cpu():
    device.use(device.WorkerDevice(8 * 2**20))
    return device.current()


@pytest.mark.parametrize("dtype", ["fp64", "fp32", "fp16", "bf16", "int8"])
@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_a_profiles_shape_and_layout_are_used_and_pass(dtype, layout):
    shape = f"workload.gemm.shape.{dtype}={{m=48, n=64, k=96, layout='{layout}'}}"
    result = gemm.measure(load_profile("cpu", [shape, "workload.gemm.duration=0.01"]).workload.gemm, "quick", dtype)
    assert (result.detail, result.wrong) == (f"48x64x96 {layout}", 0)
    assert result.rate * 1e12 * sum(result.timings) / len(result.timings) == pytest.approx(2 * 48 * 64 * 96)


@pytest.mark.parametrize(("seconds", "chosen"), [([1, 1.98], 32), ([1.2, 2, 1], 32), ([1.2, 2, 1.2], 64)])
def test_the_first_shape_stays_unless_it_loses_twice(seconds, chosen, monkeypatch):
    """The second shape is twice the work."""
    trials = iter([*seconds, 1])
    monkeypatch.setattr(gemm, "candidate_shapes", lambda _: [Dimensions(32, 32, 32), Dimensions(64, 32, 32)])
    monkeypatch.setattr(gemm, "burst", lambda queue, **_: (queue(1), next(trials) / 1e3)[1])
    result = gemm.measure(load_profile("cpu", ["workload.gemm.duration=0.01"]).workload.gemm, "quick", "fp32")
    assert result.detail == f"{chosen}x32x32 nt"


@pytest.mark.parametrize(
    ("dtype", "seconds", "depth"),
    [("bf16", [4, 1], 128), ("bf16", [4.4, 1, 4.4], 32), ("int8", [4, 1], 128), ("fp32", [], 32)],
)
def test_a_narrow_format_is_timed_deeper_unless_that_is_slower(cpu, dtype, seconds, depth, monkeypatch):
    trials, cpu.multiprocessors = iter([*seconds, 1]), 1
    monkeypatch.setattr(gemm, "candidate_shapes", lambda _: [Dimensions(32, 32, 32)])
    monkeypatch.setattr(gemm, "burst", lambda queue, **_: (queue(1), next(trials) / 1e3)[1])
    result = gemm.measure(load_profile("cpu", ["workload.gemm.duration=0.01"]).workload.gemm, "quick", dtype)
    assert (result.detail, result.wrong) == (f"32x32x{depth} nt", 0)


@pytest.mark.parametrize("name", ["int32", "int8", "int4_unpack"])
def test_elementwise_results_are_verified(monkeypatch, name):
    assert elementwise.measure(SETTINGS, "quick", name).wrong == 0
    sustain = elementwise.sustain
    monkeypatch.setattr(
        elementwise, "sustain", lambda _call, *times: sustain(repeating(lambda: sum(range(999))), *times)
    )
    assert elementwise.measure(SETTINGS, "quick", name).wrong > 0


def test_a_slow_layout_loses_to_another_that_the_profile_names(monkeypatch):
    seconds = iter([1.0, 0.5, 1.0, 0.5])
    monkeypatch.setattr(gemm, "burst", lambda *_, **__: next(seconds))
    settings = ["workload.gemm.shape.fp32={m=48, n=64, k=96}", "workload.gemm.other_layouts=['nn']"]
    result = gemm.measure(
        load_profile("cpu", [*settings, "workload.gemm.duration=0.01"]).workload.gemm, "quick", "fp32"
    )
    assert (result.detail, result.wrong) == ("48x64x96 nn", 0)
