import pytest

torch = pytest.importorskip("torch")

from pytest_gpuaccept.groups.memory import workload as memory  # noqa: E402
from pytest_gpuaccept.profiles.loading import load_profile  # noqa: E402
from pytest_gpuaccept.workloads import device  # noqa: E402
from pytest_gpuaccept.workloads.mismatches import ROW_WORDS  # noqa: E402
from pytest_gpuaccept.workloads.patterns import Pattern, Sweeper  # noqa: E402

SETTINGS = load_profile("cpu").workload.memory


@pytest.fixture(autouse=True)
def cpu():
    device.use(device.WorkerDevice(8 * 2**20))
    return device.current()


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
    monkeypatch.setattr(memory, "take_nearly_all", lambda free, allocate: [block, block])
    assert memory.measure(SETTINGS, "quick", "own_address").wrong == block.numel()


def test_a_sweeper_that_misses_a_flip_is_not_trusted(cpu):
    class Blind(Sweeper):
        def _check(self, *_):
            pass

    assert memory.passes_self_test(Sweeper(1, cpu.where))
    assert not memory.passes_self_test(Blind(1, cpu.where))


@pytest.mark.parametrize(("kept", "free", "releases"), [(96, 99, 0), (50, 49, 1)])
def test_the_blocks_of_the_last_pattern_count_as_free_and_any_others_are_given_back(monkeypatch, kept, free, releases):
    card, released = object.__new__(device.CudaDevice), []
    card.where = None
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (99 - kept, 100))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: kept + 1)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 1)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: released.append(kept))
    assert (card.memory_to_fill(), len(released)) == ((free, 100), releases)
