import itertools

import pytest

torch = pytest.importorskip("torch")

from pytest_gpuaccept.groups.stress import workload as stress  # noqa: E402
from pytest_gpuaccept.groups.stress.spec import Stress  # noqa: E402
from pytest_gpuaccept.profiles.loading import load_profile  # noqa: E402
from pytest_gpuaccept.workloads import device  # noqa: E402


@pytest.fixture(autouse=True)
def cpu():
    device.use(device.WorkerDevice(8 * 2**20))
    return device.current()


def burn(*settings):
    overrides = [f"workload.stress.{one}" for one in ("shape={m=256, n=256, k=32}", *settings)]
    return stress.measure(load_profile("cpu", overrides).workload.stress, "quick")


def test_the_burn_sees_a_product_that_was_never_written(monkeypatch):
    multiply, calls = torch.mm, itertools.count()
    monkeypatch.setattr(torch, "mm", lambda a, b, out: out if next(calls) == 500 else multiply(a, b, out=out))
    assert burn("duration=60").wrong > 0


@pytest.mark.parametrize(("settings", "dtypes"), [((), {"fp64", "fp32", "bf16"}), (("dtype=fp64",), {"fp64"})])
def test_it_rotates_with_fresh_operands_unless_the_profile_names_a_dtype(monkeypatch, settings, dtypes):
    multiply, made = torch.mm, []

    def mm(a, b, out):
        made.append((a.dtype, a[0, :4].tolist()))
        return multiply(a, b, out=out)

    monkeypatch.setattr(torch, "mm", mm)
    result = burn("duration=3", *settings)
    assert (set(result.dtypes), result.wrong, result.products) == (dtypes, 0, len(made))
    assert len({dtype for dtype, _ in made}) == len(dtypes)
    assert len({tuple(values) for _, values in made}) >= 2 * len(dtypes) + 2


def test_fresh_operands_are_confirmed_by_the_cpu_too(monkeypatch):
    """Every product of them is wrong alike, so none differs from the first."""
    multiply, seed = torch.mm, []

    def generator(_device, number):
        seed[:] = [number]
        return torch.Generator().manual_seed(number)

    def mm(a, b, out):
        if seed == [4]:
            seed.append(a)
        return multiply(a, b, out=out).mul_(2 if any(a is one for one in seed) else 1)

    monkeypatch.setattr(device.WorkerDevice, "generator", generator)
    monkeypatch.setattr(torch, "mm", mm)
    assert ", seed 4: element [0, " in burn("duration=60").wrong_detail


@pytest.mark.parametrize(("level", "steps"), [("quick", 5), ("standard", 7), ("burn-in", 13)])
def test_pulses_sweep_from_20_ms_to_2_s(level, steps):
    periods = Stress().pulses(level)
    assert (periods[0], periods[-1], len(set(periods))) == (0.02, 2, steps)
    assert sum(periods) == pytest.approx(Stress().pulsed.at(level), rel=0.12)
    assert set(Stress(pulse_period=0.5).pulses(level)) == {0.5}
