"""Faults planted in a worker's own buffers and process. They work on a real card too, and do it no harm."""

import ctypes
import itertools
import os
import signal
import threading
import time
from pathlib import Path

import torch

from standins import faulty_kernels, silent_errors

FLIPPED_ROW, FLIPPED_COLUMN, FLIPPED_BIT = 5, 77, 17
LOG_WORDS = 513
_ballast = []


def install(server):
    plant(server["plant"])


def plant(name):
    """A function of this module, of silent_errors or of faulty_kernels, and then its arguments, split at spaces."""
    if name:
        function, *args = name.split()
        (vars(silent_errors) | vars(faulty_kernels) | globals())[function](*args)


def flip_in_memory():
    """One bit of the first of the largest buffers, once the pass that wrote the first pattern has been timed."""
    allocate, elapsed_time, largest = torch.empty, torch.cuda.Event.elapsed_time, []

    def empty(*size, **options):
        buffer = allocate(*size, **options)
        if buffer.dim() == 2 and all(buffer.numel() > other.numel() for other in largest):
            largest[:] = [buffer]
        return buffer

    def flip(start, end):
        if largest:
            largest.pop()[FLIPPED_ROW, FLIPPED_COLUMN] ^= 1 << FLIPPED_BIT
            torch.empty = allocate
        return elapsed_time(start, end)

    torch.empty, torch.cuda.Event.elapsed_time = empty, flip


def _after_products(action, when):
    multiply, calls = torch.mm, itertools.count(1)

    def mm(a, b, out):
        multiply(a, b, out=out)
        if when(next(calls)):
            action(out)
        return out

    torch.mm = mm


def _flip_lowest_bit(product):
    product.view(torch.int16)[3, 4] ^= 1


def flip_in_one_product():
    _after_products(_flip_lowest_bit, lambda call: call == 200)


def flip_in_every_product():
    """Within rounding, and the same each time: only another card can show it."""
    _after_products(_flip_lowest_bit, lambda call: True)


def wrong_element():
    _after_products(lambda product: product[3, 4].add_(8), lambda call: True)


def as_tf32(matrix):
    return (matrix.view(torch.int32) + 2**12 & -(2**13)).view(torch.float32)


def fp32_as_tf32():
    multiply = torch.mm
    torch.mm = lambda a, b, out: multiply(as_tf32(a), as_tf32(b), out=out)


def flip_in_copy():
    copy = torch.Tensor.copy_

    def copy_(tensor, source, **options):
        copy(tensor, source, **options)
        if tensor.dim() == 2 and len(tensor) > FLIPPED_ROW:
            tensor[FLIPPED_ROW, FLIPPED_COLUMN] ^= 1 << FLIPPED_BIT

    torch.Tensor.copy_ = copy_


def flip_in_a_host_copy():
    """In the hundredth that the soak makes."""
    copy, calls = torch.Tensor.copy_, itertools.count(1)

    def copy_(tensor, source, **options):
        copy(tensor, source, **options)
        if options.get("non_blocking") and tensor.numel() > 4000 and next(calls) == 100:
            tensor[FLIPPED_COLUMN] ^= 1 << FLIPPED_BIT

    torch.Tensor.copy_ = copy_


def late_to_copy():
    """Its first timed copy holds it up for longer than another card needs for all of them."""
    copy, threads = torch.Tensor.copy_, set()

    def copy_(tensor, source, **options):
        if options.get("non_blocking") and threading.current_thread() not in threads:
            threads.add(threading.current_thread())
            time.sleep(2)
        return copy(tensor, source, **options)

    torch.Tensor.copy_ = copy_


def flip_in_a_copy_of_the_burn():
    copy, calls = torch.Tensor.copy_, itertools.count(1)

    def copy_(tensor, source, **options):
        copy(tensor, source, **options)
        if tensor.dtype == torch.int64 and not options and tensor.shape[0] > 4000 and next(calls) == 1000:
            tensor[FLIPPED_COLUMN] ^= 1 << FLIPPED_BIT

    torch.Tensor.copy_ = copy_


def hang():
    """Asleep in C with the GIL held, as in a stuck driver call."""
    _after_products(lambda _: ctypes.PyDLL(None).sleep(600), lambda call: call == 20)


def crash():
    _after_products(lambda _: os.kill(os.getpid(), signal.SIGKILL), lambda call: call == 20)


def _after_a_wrong_word_is_located(action):
    """At the next wait for the card, so that the load has seen the fault and has not yet returned."""
    tolist = torch.Tensor.tolist

    def read_the_log(tensor):
        # Not the flip that a self-test plants.
        if tensor.shape == (LOG_WORDS,) and tensor[0] and tensor[2] != 1 << 40:
            torch.cuda.Event.synchronize = lambda _: action()
        return tolist(tensor)

    torch.Tensor.tolist = read_the_log


def flip_and_then_crash():
    flip_in_one_product()
    _after_a_wrong_word_is_located(lambda: os.kill(os.getpid(), signal.SIGKILL))


def flip_and_then_wait():
    flip_in_one_product()
    _after_a_wrong_word_is_located(lambda: time.sleep(600))


def flip_in_memory_and_then_wait():
    flip_in_memory()
    _after_a_wrong_word_is_located(lambda: time.sleep(600))


def _in_mid_burn(action, *, again=False):
    """Once, or once in each burn, as the host waits for a batch some way into the steady part."""
    synchronize, by_burn = torch.cuda.Event.synchronize, {}

    def wait(event):
        if threading.current_thread() is threading.main_thread():
            # Each burn begins by asking for the free memory.
            waits = by_burn.setdefault(again and event.cuda.memory_queries, [])
            waits.append(time.monotonic())
            # Fewer than 20 waits come before the burn.
            if len(waits) > 20 and waits[-2] <= waits[19] + 0.7 < waits[-1]:
                action(event)
        synchronize(event)

    torch.cuda.Event.synchronize = wait


def host_stalls():
    _in_mid_burn(lambda _: time.sleep(1))


def host_keeps_stalling():
    _in_mid_burn(lambda _: time.sleep(1), again=True)


def card_stalls():
    """One batch takes a second longer, by the stand-in card's clock and by the host's."""
    elapsed_time, stalled = torch.cuda.Event.elapsed_time, []

    def stall(event):
        stalled.append(event)
        time.sleep(1)

    _in_mid_burn(stall)
    torch.cuda.Event.elapsed_time = lambda start, end: elapsed_time(start, end) + 1000 * (end in stalled)


def host_clock_stands_still():
    """As in a paused virtual machine: only the stand-in card's clock shows that a minute has passed."""
    _in_mid_burn(lambda event: setattr(event.cuda.clock, "now", event.cuda.clock.now + 60))


def int_mm_crashes():
    torch._int_mm = lambda a, b, out: os.kill(os.getpid(), signal.SIGSEGV)


def _raise_once(error):
    def fail(_product):
        raise error

    _after_products(fail, lambda call: call == 1)


def out_of_memory():
    _raise_once(torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"))


def ecc_error():
    _raise_once(RuntimeError("CUDA error: uncorrectable ECC error encountered"))


def _after_all_reduce(action, when=lambda tensor: True):
    all_reduce = torch.distributed.all_reduce

    def reduce_and_act(tensor, *args, **options):
        work = all_reduce(tensor, *args, **options)
        if when(tensor):
            action(tensor)
        return work

    torch.distributed.all_reduce = reduce_and_act


def wrong_sum():
    _after_all_reduce(lambda tensor: tensor[FLIPPED_COLUMN].add_(1), lambda tensor: tensor.numel() > FLIPPED_COLUMN)


def _once_in_the_run(_tensor):
    """Not in the fresh worker that takes this one's place."""
    marker = Path(os.environ["GPUACCEPT_STANDIN"]).with_name("planted-once")
    return not marker.exists() and not marker.touch()


def collective_hangs_in_the_soak():
    calls = itertools.count(1)
    _after_all_reduce(lambda _: time.sleep(600), lambda tensor: tensor.numel() > 100 and next(calls) == 5)


def rank_dies_once():
    _after_all_reduce(lambda _: os.kill(os.getpid(), signal.SIGKILL), _once_in_the_run)


def rank_freezes_once():
    _after_all_reduce(lambda _: ctypes.PyDLL(None).sleep(600), _once_in_the_run)


def rank_waits_for_ever():
    """It still answers, as it does when the host waits for a hung card."""
    _after_all_reduce(lambda _: time.sleep(600))


def stale_halo():
    exchange, calls = torch.distributed.batch_isend_irecv, itertools.count(1)

    def exchange_and_spoil(operations):
        for request in exchange(operations):
            request.wait()
        if next(calls) % 10 == 5:
            operations[1].tensor[3, 4] += 1
        return []

    torch.distributed.batch_isend_irecv = exchange_and_spoil


def _in_step(number, spoil):
    cross_entropy, steps = torch.nn.functional.cross_entropy, itertools.count(1)

    def spoilt(logits, *args, **options):
        return cross_entropy(spoil(logits) if next(steps) == number else logits, *args, **options)

    torch.nn.functional.cross_entropy = spoilt


def nan_loss():
    _in_step(5, lambda logits: logits * torch.nan)


def nan_gradient():
    def spoil(logits):
        logits.register_hook(lambda gradient: gradient * torch.nan)
        return logits

    _in_step(5, spoil)


def _after_each_update(action):
    step = torch.optim.AdamW.step

    def step_and_act(optimizer):
        step(optimizer)
        action(optimizer)

    torch.optim.AdamW.step = step_and_act


def flip_in_a_weight():
    _after_each_update(lambda optimizer: optimizer.param_groups[0]["params"][0].data[3, 4].add_(0.25))


def nothing_is_learnt():
    torch.optim.AdamW.step = lambda optimizer: None


def as_small_as_a_z100():
    """15.5 GiB left, and attention that keeps every score."""
    _ballast.append(torch.empty(torch.cuda.mem_get_info()[0] - 31 * 2**29, dtype=torch.uint8, device="cuda"))
    for kernel in ("flash", "mem_efficient", "cudnn"):
        getattr(torch.backends.cuda, f"enable_{kernel}_sdp")(False)


def products_take_thrice_as_long():
    """Each is made three times over, into the same buffer."""

    def thrice(multiply):
        return lambda *args, **options: [multiply(*args, **options) for _ in range(3)][-1]

    torch.mm, torch._scaled_mm = map(thrice, (torch.mm, torch._scaled_mm))


def fp4_with_other_scales():
    multiply = torch._scaled_mm

    def doubled(a, b, **options):
        product = multiply(a, b, **options)
        return product.mul_(2) if "float4" in str(a.dtype) else product

    torch._scaled_mm = doubled
