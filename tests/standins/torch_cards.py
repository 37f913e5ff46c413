"""torch's cards, played by the CPU. Products and copies take a set time, however fast this machine is."""

import copy
import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.distributed as dist

from pytest_gpuaccept.workloads import device
from standins import planted

OPERATIONS_A_SECOND = 5e9
BYTES_A_SECOND = 1e9
COLLECTIVES = ("all_reduce", "broadcast", "all_gather_single", "reduce_scatter_single", "all_to_all_single")


class Tick:
    def __init__(self, at):
        self.at = at

    def synchronize(self):
        pass

    def elapsed_time(self, end):
        return (end.at - self.at) * 1e3


class Clock(threading.local):
    def __init__(self):
        self.now, self.charged, self.last_real = 0.0, 0.0, time.perf_counter()
        # The cards whose streams this thread has taken, the source last; and the bytes that it has since copied.
        self.lane, self.copied = [], 0

    def tick(self):
        real = time.perf_counter() - self.last_real
        time.sleep(max(0.0, self.charged - real))
        self.now += self.charged or real
        self.charged, self.last_real = 0.0, time.perf_counter()
        return Tick(self.now)


def visible_cards(server):
    # Not the vendor's order, as on real hosts.
    cards = sorted(server["cards"], key=lambda card: (card["index"] % 2, card["index"]))
    cards = [card for card in cards if not card.get("lost")]
    # ROCR's list applies first, and HIP's, which beats CUDA's, indexes what is left.
    for names in (["ROCR_VISIBLE_DEVICES"], ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]):
        if listed := [os.environ[name] for name in names if name in os.environ]:
            cards = [cards[int(number)] for number in listed[0].split(",") if number]
    return cards


def install(_opening, server):
    cards, state = visible_cards(server), Path(server["state"])

    def init():
        if server.get("cuda_error") or not cards:
            raise RuntimeError(server.get("cuda_error") or "No CUDA GPUs are available")

    def properties(index):
        card = cards[index]
        uuid = card["uuid"].removeprefix("GPU-")
        told = {
            "uuid": {"uuid": uuid.encode().hex() if server.get("hip") else uuid},
            "address": {"pci_domain_id": 0, "pci_bus_id": int(card["bus_id"][5:7], 16), "pci_device_id": 0},
        }
        identity = {key: value for part in server.get("torch_tells", told) for key, value in told[part].items()}
        # gfx906 reports Hopper's capability too.
        kind = {"major": 9, "minor": 0, "gcnArchName": "gfx906:sramecc+:xnack-"}
        return SimpleNamespace(name="", total_memory=16368 * 2**20, **kind, **identity)

    class Card(device.Device):
        multiprocessors, buffers = 132, 0
        architecture = "gfx906" if server.get("hip") else "cpu"

        def __init__(self, index):
            super().__init__(16 * 2**20)
            self.card, self.clock, self.struck = cards[index], Clock(), False
            # In the name, since NVML could read a file's content before it is written.
            (state / f"context-{self.card['index']}.{os.getpid()}").touch()
            self.charge_for_work()
            self.charge_for_work_together()
            planted.plant(self.card.get("plant"))

        def mark(self):
            (state / f"busy-{self.card['index']}").touch()
            if "strikes_in" not in self.card:
                self.strike()
            return self.clock.tick()

        def peer(self, index):
            time.sleep(600 if cards[index].get("hangs_its_peers") else 0)
            other = copy.copy(self)
            other.card = cards[index]
            return other

        @contextmanager
        def own_stream(self):
            self.clock.lane.append(self.card)
            yield
            self.clock.lane.pop()

        def synchronize(self):
            if len(self.clock.lane) == 2:
                with (state / f"sent-{self.clock.lane[-1]['index']}").open("a") as sent:
                    print(self.clock.copied, file=sent)
            self.clock.copied = 0

        def host_words(self, count, *, pinned):
            self.buffers += 1
            return super().host_words(count, pinned=pinned)

        def copy_speed(self):
            if len(lane := self.clock.lane) < 2:
                # Each try at a host copy takes its own buffer.
                return 0.4 if self.buffers <= self.card.get("disturbed_tries", -1) else self.card.get("copy_speed", 1)
            return min(one.get("peer_speeds", {}).get(str(other["index"]), 1) for one, other in (lane, lane[::-1]))

        def charge_before(self, module, name, seconds):
            function = getattr(module, name)

            def charged(*args, **options):
                self.clock.charged += seconds(*args)
                return function(*args, **options)

            setattr(module, name, charged)

        def charge_for_work_together(self):
            def on_the_links(*tensors):
                size = max(tensor.nbytes for tensor in tensors if torch.is_tensor(tensor))
                return size / (BYTES_A_SECOND * self.card.get("collective_speed", 1))

            for name in filter(vars(dist).get, COLLECTIVES):
                self.charge_before(dist, name, on_the_links)
            self.charge_before(dist, "batch_isend_irecv", lambda operations: on_the_links(operations[0].tensor))
            self.charge_before(torch, "dot", lambda *_: 2e-5)
            attention = "scaled_dot_product_attention"
            self.charge_before(torch.nn.functional, attention, lambda *_: 0.005 / self.card.get("speed", 1))

        def free_and_total_memory(self):
            free, total = super().free_and_total_memory()
            return int(free * self.card.get("free_share", 1)), total

        def strike(self):
            """From now on NVML and the kernel log show what was planted under `once_loaded`."""
            if not self.struck:
                self.struck = True
                (state / f"struck-{self.card['index']}").touch()
                for path, text in self.card.get("files_once_loaded", {}).items():
                    Path(f"{path}.new").write_text(text)
                    Path(f"{path}.new").replace(path)
                if line := self.card.get("once_loaded", {}).get("kmsg"):
                    with Path(server["kmsg"]).open("a") as log:
                        log.write(f"4,900,5000000000,-;{line}\n")

        def charge_for_work(self):
            multiply, plain_copy, began = torch.mm, torch.Tensor.copy_, time.monotonic()

            def mm(a, b, out):
                if str(a.dtype) == self.card.get("strikes_in"):
                    self.strike()
                speed = self.card.get("speed", 1) / (1 + self.card.get("fading", 0) * (time.monotonic() - began))
                self.clock.charged += 2 * out.numel() * a.shape[1] / (OPERATIONS_A_SECOND * speed)
                return multiply(a, b, out=out)

            def copy_(tensor, source, **options):
                self.clock.charged += tensor.numel() * 8 / (BYTES_A_SECOND * self.copy_speed())
                self.clock.copied += tensor.nbytes
                return plain_copy(tensor, source, **options)

            torch.mm, torch.Tensor.copy_ = mm, copy_

    torch.version.cuda, torch.version.hip = server.get("cuda", "13.0"), server.get("hip")
    torch.cuda.init, torch.cuda.device_count, torch.cuda.get_device_properties = init, lambda: len(cards), properties
    torch.cuda.can_device_access_peer = lambda *pair: not any(cards[index].get("no_peer_access") for index in pair)
    device.CudaDevice = Card
