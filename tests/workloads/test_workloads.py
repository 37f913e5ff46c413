import pytest
import torch

from pytest_gpuaccept.core.errors import Fault, NotApplicable
from pytest_gpuaccept.profiles.loading import load_profile
from pytest_gpuaccept.workloads import device, device_copies, elementwise, gemm, memory, stress
from pytest_gpuaccept.workloads.gemm_checking import Reference, check_exact_answer
from pytest_gpuaccept.workloads.gemm_formats import format_of, plain_multiply, poisoned_product, random_operands
from pytest_gpuaccept.workloads.gemm_shapes import Dimensions, candidate_shapes
from pytest_gpuaccept.workloads.patterns import ROW_BYTES, ROW_WORDS, Pattern, TorchSweeper, compare

SIZE = Dimensions(48, 64, 512)
CPU_DTYPES = ["fp64", "fp32", "fp16", "bf16", "int8"]
SETTINGS = load_profile("cpu").workload


@pytest.fixture(autouse=True)
def cpu():
    device.use(device.Device(8 * 2**20))
    return device.current()


@pytest.mark.parametrize("dtype", CPU_DTYPES)
@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_a_profiles_shape_and_layout_are_used_and_pass(dtype, layout):
    shape = f"workload.gemm.shape.{dtype}={{m=48, n=64, k=96, layout='{layout}'}}"
    result = gemm.measure(load_profile("cpu", [shape, "workload.gemm.duration=0.01"]).workload, "quick", dtype)
    assert (result.detail, result.wrong) == (f"48x64x96 {layout}", 0)
    assert result.rate * 1e12 * sum(result.timings) / len(result.timings) == pytest.approx(2 * 48 * 64 * 96)


@pytest.mark.parametrize("dtype", CPU_DTYPES)
def test_the_exact_check_finds_one_element_off_by_one_and_unwritten_ones(dtype):
    form = format_of(dtype)
    multiply = plain_multiply(form, SIZE)[1]

    def off_by_one(a, b, out):
        multiply(a, b, out)
        out[7, 9] += 1

    wrong = check_exact_answer(form, SIZE, off_by_one)
    assert (wrong.count, wrong.detail[:14]) == (1, "element [7, 9]")
    assert check_exact_answer(form, SIZE, lambda a, b, out: None).count >= SIZE.m


@pytest.mark.parametrize(("dtype", "error"), [("fp64", 1e-9), ("fp32", 0.01), ("fp16", 0.25), ("bf16", 1), ("int8", 1)])
def test_the_reference_finds_a_small_error_on_random_data(dtype, error):
    form = format_of(dtype)
    (a, b), product = random_operands(form, SIZE), poisoned_product(form, SIZE)
    plain_multiply(form, SIZE)[1](a, b, product)
    reference = Reference(form, a, b)
    assert reference.check(product).count == 0
    product[1, 2] += error
    assert reference.check(product).count == 1


def test_a_reference_that_the_card_got_wrong_is_caught_by_the_cpu(monkeypatch):
    form = format_of("bf16")
    a, b = random_operands(form, SIZE)
    product, matmul = a @ b, torch.Tensor.__matmul__
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda x, y: matmul(x, y) + 1e-3 * (y.shape == b.shape))
    assert "the CPU makes it" in Reference(form, a, b).check(product).detail


def test_tf32_that_ran_as_fp32_is_a_fault_of_the_set_up(cpu):
    cpu.architecture = "sm90"
    form = format_of("tf32")
    a, b = random_operands(form, SIZE)
    with pytest.raises(Fault, match="tf32 ran as fp32"):
        Reference(form, a, b).check(a @ b)


@pytest.mark.parametrize(
    ("architecture", "dtype"), [("sm70", "bf16"), ("sm80", "fp8"), ("gfx906", "fp8"), ("gfx906", "tf32")]
)
def test_formats_that_a_card_lacks(cpu, architecture, dtype):
    cpu.architecture = architecture
    with pytest.raises(NotApplicable):
        format_of(dtype)


@pytest.mark.parametrize("multiprocessors", [40, 56, 64, 108, 132, 304])
def test_the_first_shapes_fill_whole_waves(multiprocessors):
    tiles = [size.m // 128 * (size.n // 256) for size in candidate_shapes(multiprocessors)[:2]]
    assert tiles == [multiprocessors, 2 * multiprocessors]


@pytest.mark.parametrize(("seconds", "chosen"), [([1, 1.98], 32), ([1.2, 2, 1], 32), ([1.2, 2, 1.2], 64)])
def test_the_first_shape_stays_unless_it_loses_twice(seconds, chosen, monkeypatch):
    """The second shape is twice the work."""
    trials = iter([*seconds, 1])
    monkeypatch.setattr(gemm, "candidate_shapes", lambda _: [Dimensions(32, 32, 32), Dimensions(64, 32, 32)])
    monkeypatch.setattr(gemm, "burst", lambda call, **_: (call(), next(trials) / 1e3)[1])
    result = gemm.measure(load_profile("cpu", ["workload.gemm.duration=0.01"]).workload, "quick", "fp32")
    assert result.detail == f"{chosen}x32x32 nt"


def test_a_failure_gives_the_count_the_first_offsets_and_the_bits():
    block, pattern = torch.empty(600, ROW_WORDS, dtype=torch.int64), Pattern.random(600, 1, torch.device("cpu"))
    pattern.write_to(block)
    block[300:] ^= 1
    block[2, 1] ^= -(2**63)
    block[0, 3] ^= 0b101
    found = compare(block, pattern)
    assert found.count == 300 * ROW_WORDS + 2
    assert str(found).startswith(
        f"offset 0x18: bits 0x0000000000000005 flipped, offset {2 * ROW_BYTES + 8:#x}: bit 63 flipped"
    )


@pytest.mark.parametrize("name", ["moving_inversions", "walking_bits", "random", "retention"])
@pytest.mark.parametrize("stuck_at", [0, 1])
def test_a_stuck_bit_is_found_either_way(monkeypatch, name, stuck_at):
    write = Pattern.write_to

    def write_with_stuck_bit(pattern, block):
        write(pattern, block)
        block[-1, -1] = block[-1, -1] & ~(1 << 9) | stuck_at << 9

    monkeypatch.setattr(Pattern, "write_to", write_with_stuck_bit)
    result = memory.measure(SETTINGS, "quick", name)
    assert result.wrong_detail == f"offset {result.tested_bytes - 8:#x}: bit 9 flipped"
    assert result.share_of_free >= 95


def test_own_address_finds_two_blocks_that_are_one(monkeypatch):
    block = torch.empty(4, ROW_WORDS, dtype=torch.int64)
    monkeypatch.setattr(memory, "_allocate", lambda rows: [block, block])
    assert memory.measure(SETTINGS, "quick", "own_address").wrong == block.numel()


def test_a_sweeper_that_misses_a_flip_is_not_trusted(cpu):
    class Blind(TorchSweeper):
        def _check(self, *_):
            pass

    assert memory.proves_itself(TorchSweeper(1, cpu.where))
    assert not memory.proves_itself(Blind(1, cpu.where))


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
    assert stress.measure(settings, "quick").wrong > 0


@pytest.mark.parametrize("name", ["device", "device_read", "device_write", "device_triad"])
def test_on_card_results_are_verified(monkeypatch, name):
    assert device_copies.measure(SETTINGS, "quick", name).wrong == 0
    sustain = device_copies.sustain
    monkeypatch.setattr(device_copies, "sustain", lambda _call, *times: sustain(lambda: sum(range(999)), *times))
    assert device_copies.measure(SETTINGS, "quick", name).wrong > 0


@pytest.mark.parametrize("name", ["int32", "int8", "int4_unpack"])
def test_elementwise_results_are_verified(monkeypatch, name):
    assert elementwise.measure(SETTINGS, "quick", name).wrong == 0
    sustain = elementwise.sustain
    monkeypatch.setattr(elementwise, "sustain", lambda _call, *times: sustain(lambda: sum(range(999)), *times))
    assert elementwise.measure(SETTINGS, "quick", name).wrong > 0
