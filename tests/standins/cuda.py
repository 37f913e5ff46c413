"""torch.cuda, NCCL and the CUDA driver, played by the CPU and gloo.

Card N is `torch.device("cpu", N)`. Products, copies and collectives take a set time, however fast this machine is.
"""

import ctypes
import os
import threading
import time
from contextlib import contextmanager
from functools import partial, partialmethod
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.distributed as dist

from standins import fp4, kernels, planted
from standins.cards import show_faults_under_load, visible_cards
from standins.clock import WorkClock
from standins.patching import map_cuda_devices, replace_for_callers

OPERATIONS_A_SECOND = 5e9
BYTES_A_SECOND = 1e9
PLAIN_COPY = torch.Tensor.copy_
MEMORY_BYTES = 16 * 2**20
COLLECTIVES = ("all_reduce", "broadcast", "all_gather_single", "reduce_scatter_single", "all_to_all_single")


class ThreadState(threading.local):
    def __init__(self):
        self.current_card = None
        # The cards whose streams this thread has entered, the source last; and the bytes that it has since copied.
        self.streams, self.copied = [], 0


class Event:
    def __init__(self, cuda, enable_timing=False):
        self.cuda, self.timing = cuda, enable_timing

    def record(self):
        if self.timing:
            self.at = self.cuda.timestamp()

    def query(self):
        return True

    def synchronize(self):
        pass

    def elapsed_time(self, end):
        return (end.at - self.at) * 1e3


class Stream:
    cuda_stream = 0

    def __init__(self, cuda, _device=None):
        self.cuda, self.card = cuda, cuda.thread.current_card or cuda.card

    def synchronize(self):
        self.cuda.count_bytes_sent()

    def wait_stream(self, _other):
        pass


class Cuda:
    """The functions of torch.cuda. The first card that a process sets is its own, and gets its context."""

    def __init__(self, server):
        self.server, self.cards, self.state = server, visible_cards(server), Path(server["state"])
        self.clock, self.thread = WorkClock(), ThreadState()
        self.card, self.loaded, self.host_buffers, self.marked_busy = None, False, 0, -1.0
        self.copied_to_a_peer, self.memory_queries = False, 0

    def init(self):
        time.sleep(self.server.get("init_seconds", 0))
        if self.server.get("cuda_error") or not self.cards:
            raise RuntimeError(self.server.get("cuda_error") or "No CUDA GPUs are available")

    def device_count(self):
        return len(self.cards)

    def get_device_properties(self, device):
        card = self.card_of(device)
        uuid = card["uuid"].removeprefix("GPU-")
        ids = {
            "uuid": {"uuid": uuid.encode().hex() if self.server.get("hip") else uuid},
            "address": {"pci_domain_id": 0, "pci_bus_id": int(card["bus_id"][5:7], 16), "pci_device_id": 0},
        }
        identity = {key: value for part in self.server.get("torch_tells", ids) for key, value in ids[part].items()}
        # gfx906 reports Hopper's capability too.
        kind = {"major": 9, "minor": 0, "gcnArchName": "gfx906:sramecc+:xnack-", "multi_processor_count": 132}
        return SimpleNamespace(name="", total_memory=16368 * 2**20, **kind | card.get("properties", {}), **identity)

    def can_device_access_peer(self, *pair):
        return not any(self.card_of(device).get("no_peer_access") for device in pair)

    def set_device(self, device):
        self.thread.current_card = self.card_of(device)
        if self.card is None:
            self.card = self.thread.current_card
            # In the name, since NVML could read a file's content before it is written.
            (self.state / f"context-{self.card['index']}.{os.getpid()}").touch()
            self.simulate_allocations()
            self.simulate_products()
            self.simulate_copies()
            self.simulate_collectives()
            planted.plant(self.card.get("plant"))

    def empty_cache(self):
        """The work on a pair ends with it."""
        if self.copied_to_a_peer:
            self.card.pop("first_pair_speed", None)

    def mem_get_info(self, _device=None):
        self.memory_queries += 1
        total = self.card.get("memory_bytes", MEMORY_BYTES)
        return int(total * self.card.get("free_share", 1)), total

    @contextmanager
    def stream(self, stream):
        self.thread.streams.append(stream.card)
        try:
            yield
        finally:
            self.thread.streams.pop()

    def card_of(self, device):
        return self.cards[getattr(device, "index", device)]

    def timestamp(self):
        if (now := time.monotonic()) - self.marked_busy > 0.1:
            self.marked_busy = now
            (self.state / f"busy-{self.card['index']}").touch()
        if "strikes_in" not in self.card:
            self.show_faults_under_load()
        return self.clock.read()

    def show_faults_under_load(self):
        if not self.loaded:
            self.loaded = True
            show_faults_under_load(self.server, self.card)

    def count_bytes_sent(self):
        """For NVML's NVLink counter, which is in KiB."""
        if len(self.thread.streams) == 2 and self.thread.copied >= 1024:
            with (self.state / f"sent-{self.thread.streams[-1]['index']}").open("a") as sent:
                print(self.thread.copied, file=sent)
        self.thread.copied = 0

    def charge(self, owner, name, seconds):
        """Make a function take `seconds(*its positional arguments)`."""
        function = getattr(owner, name)

        def charged(*args, **options):
            self.clock.charge(seconds(*args))
            return function(*args, **options)

        setattr(owner, name, charged)

    def simulate_allocations(self):
        allocate = torch.empty

        def empty(*size, pin_memory=None, **options):
            if pin_memory is not None and size[0] >= 2**17:
                self.host_buffers += 1
                time.sleep(self.server.get("host_buffer_seconds", 0))
            index = getattr(options.get("device"), "index", None)
            if isinstance(index, int) and (card := self.cards[index]) is not self.card and card.get("hangs_its_peers"):
                time.sleep(600)
            return allocate(*size, **options)

        torch.empty = empty

    def simulate_products(self):
        began, products = time.monotonic(), Products()

        def seconds(a, b):
            if str(a.dtype) == self.card.get("strikes_in"):
                self.show_faults_under_load()
            speed = self.card.get("speed", 1) / (1 + self.card.get("fading", 0) * (time.monotonic() - began))
            return 2 * a.numel() * (1 + ("float4" in str(a.dtype))) * b.shape[-1] / (OPERATIONS_A_SECOND * speed)

        torch.mm = torch.bmm = torch._int_mm = torch._scaled_mm = products.multiply
        for name in ("mm", "bmm", "_int_mm", "_scaled_mm"):
            self.charge(torch, name, seconds)
        self.charge(torch, "dot", lambda *_: 2e-5)
        for name in ("bitwise_xor", "bitwise_and") if "elementwise_seconds" in self.card else ():
            self.charge(torch, name, lambda a, _: self.card["elementwise_seconds"] * (a.dtype != torch.int64))
        self.charge(torch.nn.functional, "scaled_dot_product_attention", lambda *_: 0.005 / self.card.get("speed", 1))

    def simulate_copies(self):
        def speed(size):
            if len(streams := self.thread.streams) == 2:
                self.copied_to_a_peer, ways = True, (streams, streams[::-1])
                if "first_pair_speed" in self.card:
                    return self.card["first_pair_speed"]
                return min(one.get("peer_speeds", {}).get(str(other["index"]), 1) for one, other in ways)
            # Each try at a host copy takes its own buffer. Short copies slip past other work, as on a real host.
            disturbed = self.host_buffers <= self.card.get("disturbed_tries", -1) and size >= 2**20
            return self.card.get("copy_speed", 1) * (0.4 if disturbed else 1)

        def seconds(destination, _source):
            self.thread.copied += destination.nbytes
            return destination.nbytes / (BYTES_A_SECOND * speed(destination.nbytes))

        self.charge(torch.Tensor, "copy_", seconds)

    def simulate_collectives(self):
        def seconds(*tensors):
            size = max(tensor.nbytes for tensor in tensors if torch.is_tensor(tensor))
            return size / (BYTES_A_SECOND * self.card.get("collective_speed", 1))

        for name in filter(vars(dist).get, COLLECTIVES):
            self.charge(dist, name, seconds)
        self.charge(dist, "batch_isend_irecv", lambda operations: seconds(operations[0].tensor))


class Products:
    """A load repeats one product thousands of times, so the last is kept until its operands change."""

    def __init__(self):
        self.operands, self.state, self.product = (None, None), None, None

    def multiply(self, a, b, *, out=None, **options):
        if out is None:
            return a @ b
        if "float4" in str(a.dtype):
            return PLAIN_COPY(out, fp4.multiply(a, b, **options))
        tf32 = torch.get_float32_matmul_precision() == "high"
        state = (a._version, b._version, tf32)
        if not (a is self.operands[0] and b is self.operands[1] and state == self.state):
            self.operands, self.state = (a, b), state
            if tf32 and a.dtype == torch.float32:
                a, b = planted.as_tf32(a), planted.as_tf32(b)
            self.product = (a.double() @ b.double()).to(out.dtype)
        return PLAIN_COPY(out, self.product)


class Driver:
    """libcuda, whose every kernel is the one of the peer atomics: thread N of each block adds ones to counter N."""

    def __init__(self, clock, errors):
        self.clock, self.errors = clock, errors

    def __getattr__(self, function):
        return lambda *_: self.errors.get(function, 0)

    def cuLaunchKernel(self, _kernel, blocks, _y, _z, threads, *rest):
        pointer, count = rest[-2]
        counters = (ctypes.c_int32 * threads).from_address(ctypes.c_void_p.from_address(pointer).value)
        adds = blocks * ctypes.c_uint.from_address(count).value
        counters[:] = [counter + adds for counter in counters]
        self.clock.charge(adds * threads / OPERATIONS_A_SECOND)
        return 0


def replace_libraries(cuda):
    """Where torch is a CUDA build, its real libraries must not get the CPU's addresses."""

    class CDLL(ctypes.CDLL):
        def __new__(cls, name, *_args, **_options):
            if "libcublasLt" in str(name):
                raise OSError("the stand-in cards have no cuBLASLt")
            if "libcaffe2_nvrtc" in str(name):
                if cuda.server.get("no_compiler"):
                    raise OSError("libnvrtc.so.13: cannot open shared object file")
                return kernels.Library(cuda.card, cuda.clock.charge)
            return (
                Driver(cuda.clock, cuda.server.get("driver_errors", {}))
                if "libcuda.so" in str(name)
                else super().__new__(cls)
            )

    ctypes.CDLL = CDLL


def replace_nccl():
    is_available, init = dist.is_backend_available, dist.init_process_group

    def gloo_for_nccl(backend):
        return "gloo" if backend == "nccl" else backend

    dist.is_backend_available = lambda backend: is_available(gloo_for_nccl(backend))
    dist.init_process_group = lambda backend, **options: init(gloo_for_nccl(backend), **options)


def install(server):
    cuda, set_num_threads = Cuda(server), torch.set_num_threads
    methods = ("init", "device_count", "get_device_properties", "can_device_access_peer", "set_device", "mem_get_info")
    functions = {name: getattr(cuda, name) for name in (*methods, "stream", "empty_cache")} | {
        "Event": type("Event", (Event,), {"__init__": partialmethod(Event.__init__, cuda)}),
        "Stream": partial(Stream, cuda),
        "current_stream": partial(Stream, cuda),
        "synchronize": lambda *_: cuda.count_bytes_sent(),
        "memory_allocated": lambda *_: 0,
        "memory_reserved": lambda *_: 0,
        "max_memory_allocated": lambda *_: MEMORY_BYTES // 2,
        "reset_peak_memory_stats": lambda *_: None,
        "is_available": lambda: bool(cuda.cards) and not server.get("cuda_error"),
    }
    replace_for_callers(torch.cuda, **functions)
    map_cuda_devices(torch, partial(torch.device, "cpu"))
    torch.version.cuda, torch.version.hip = server.get("cuda", "13.0"), server.get("hip")
    # The stand-in server has more CPUs than this machine may have.
    torch.set_num_threads = lambda _count: set_num_threads(1)
    replace_nccl()
    replace_libraries(cuda)
