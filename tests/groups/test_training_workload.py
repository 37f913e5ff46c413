import pytest

from pytest_gpuaccept.profiles.loading import load_profile

torch = pytest.importorskip("torch")

from pytest_gpuaccept.groups.training.workload import _fitted  # noqa: E402
from pytest_gpuaccept.workloads.transformer import Transformer  # noqa: E402


def test_the_default_model_has_one_and_a_half_billion_parameters_and_fits_an_h100():
    training = load_profile("h100-sxm").workload.training
    size = _fitted(training, "bf16", 79 * 2**30)
    with torch.device("meta"):
        parameters = sum(
            parameter.numel()
            for parameter in Transformer(size.layers, size.width, size.vocabulary, size.sequence).parameters()
        )
    assert (size.batch, size.layers, round(parameters / 1e8)) == (8, 28, 15)
    assert size.multiplied_parameters == pytest.approx(parameters, rel=0.005)


def test_a_small_card_gets_a_smaller_model_and_a_z100_its_profiles(monkeypatch):
    on_a_t4 = _fitted(load_profile("t4").workload.training, "fp16", 15 * 2**30)
    assert (on_a_t4.batch, on_a_t4.layers) == (1, 5)
    monkeypatch.setattr(torch.version, "hip", "6.3")
    on_a_z100 = _fitted(load_profile("z100").workload.training, "fp16", 16368 * 2**20)
    assert (on_a_z100.batch, on_a_z100.layers) == (2, 12)
