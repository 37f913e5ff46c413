import itertools

import pytest

torch = pytest.importorskip("torch")

from pytest_gpuaccept.core import Unavailable  # noqa: E402
from pytest_gpuaccept.groups.integrity import workload_replay, workload_training  # noqa: E402
from pytest_gpuaccept.groups.integrity.workload_fingerprints import fingerprint, of_slices  # noqa: E402
from pytest_gpuaccept.profiles.loading import load_profile  # noqa: E402
from pytest_gpuaccept.workloads import device  # noqa: E402

SETTINGS = load_profile("cpu").workload.integrity


@pytest.fixture(autouse=True)
def cpu():
    device.use(device.WorkerDevice(8 * 2**20))


def test_a_fingerprint_changes_with_any_bit_any_two_signs_and_any_swap():
    words = torch.randint(-(2**62), 2**62, (3, 8), generator=torch.Generator().manual_seed(1))
    changed = [words]
    for at, bit in itertools.product(range(24), range(64)):
        changed.append(words.clone())
        changed[-1].view(-1)[at] ^= 1 << bit if bit < 63 else -(2**63)
    for pair in map(list, itertools.combinations(range(24), 2)):
        changed += [words.clone(), words.clone()]
        changed[-2].view(-1)[pair] ^= -(2**63)
        changed[-1].view(-1)[pair] = words.view(-1)[pair[::-1]]
    assert len({int(fingerprint(of_slices([one]))) for one in changed}) == len(changed)


@pytest.mark.parametrize("kind", workload_replay.OPERATIONS)
@pytest.mark.parametrize("has_bf16", [True, False])
def test_a_sound_device_passes_in_every_format_and_magnitude(monkeypatch, kind, has_bf16):
    monkeypatch.setattr(workload_replay, "has_native_bf16", lambda: has_bf16)
    result = workload_replay.measure(SETTINGS, "quick", kind, 12345)
    assert (result.wrong_detail, result.left_out) == ("", {})
    assert len(set(result.fingerprints)) == len(result.variants) == (30 if has_bf16 else 26)


def raising(message, dtypes):
    softmax = torch.softmax

    def call(x, dim):
        if x.dtype in dtypes:
            raise RuntimeError(message)
        return softmax(x, dim)

    return call


def test_only_what_torch_lacks_is_left_out(monkeypatch):
    monkeypatch.setattr(torch, "softmax", raising("\"softmax\" not implemented for 'BFloat16'", [torch.bfloat16]))
    result = workload_replay.measure(SETTINGS, "quick", "softmax", 1)
    assert (list(result.left_out), result.method) == (["bf16"], "fp32 fp64, 4 x 64")

    every = [torch.bfloat16, torch.float32, torch.float64]
    monkeypatch.setattr(torch, "softmax", raising("softmax does not have a deterministic implementation", every))
    with pytest.raises(Unavailable, match="deterministic"):
        workload_replay.measure(SETTINGS, "quick", "softmax", 1)

    monkeypatch.setattr(torch, "softmax", raising("CUDA error: an illegal instruction was encountered", every))
    with pytest.raises(RuntimeError, match="illegal instruction"):
        workload_replay.measure(SETTINGS, "quick", "softmax", 1)


def test_two_copies_that_both_learn_nothing_do_not_pass(monkeypatch):
    assert workload_training.measure(SETTINGS, "quick").wrong == 0
    monkeypatch.setattr(torch, "_foreach_addcdiv_", lambda weights, *_: weights[0].fill_(torch.nan))
    assert "the loss did not fall" in workload_training.measure(SETTINGS, "quick").wrong_detail
