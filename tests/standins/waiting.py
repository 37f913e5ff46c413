"""Workloads that only wait, for as long as the real ones are set to run. They need no torch, and no CPU."""

import time
from contextlib import nullcontext

from pytest_gpuaccept.model.device import TorchDevice, TorchView
from pytest_gpuaccept.model.results import Burn, GemmRate, Launches, MemoryTest, Rate

# What an H100 takes beyond the set times: to import torch, to fill and check a host copy, for a round of a pattern.
IMPORT, AROUND_A_COPY, MEMORY_ROUND = 4, 0.25, 0.7


def install(child, server):
    def wait(seconds):
        began = time.time()
        while (left := began + seconds - time.time()) > 0:
            time.sleep(min(left, 0.25))
            child.heartbeat()
        return {"method": "waiting", "steady": (began, time.time())}

    def survey(_look):
        wait(IMPORT)
        return TorchView(
            "2", "13", [TorchDevice(card["index"], "", 1, card["uuid"], card["bus_id"]) for card in server["cards"]]
        )

    def host_copy(settings, level, _name, company):
        wait(AROUND_A_COPY)
        with child.alone() if company == "alone" else nullcontext(child.rendezvous()):
            timed = wait(1.25 * settings.bandwidth.duration.at(level))
        wait(AROUND_A_COPY)
        return Rate(rate=1, **timed)

    def gemm(seconds):
        return GemmRate(rate=1, burst=1, multiprocessors=1, **wait(seconds))

    def burn(settings, level):
        stress, span = settings.stress, (child.rendezvous(), time.time())
        timed = wait(stress.duration.at(level) + stress.pulsed.at(level) + 2 * stress.rest.at(level))
        spans = dict.fromkeys(("rest_before", "pulsed", "rest_after"), span)
        return Burn(products=1, multiprocessors=1, digest="", rate=1, jitter=0, droop=0, **spans, **timed)

    def memory(settings, level, _name):
        timed = wait(MEMORY_ROUND * settings.memory.rounds.at(level))
        return MemoryTest(rate=1, tested_bytes=1, share_of_free=99, share_of_total=99, **timed)

    workloads = {
        "opening.survey": survey,
        "opening.open_gpu": lambda *_: True,
        "host_copies.measure": host_copy,
        "device_copies.measure": lambda settings, level, _: Rate(
            rate=1, **wait(1.25 * settings.bandwidth.duration.at(level))
        ),
        "memory.measure": memory,
        "gemm.measure": lambda settings, level, _: gemm(
            settings.gemm.warmup.at(level) + settings.gemm.duration.at(level)
        ),
        "gemm.measure_batched": lambda settings, level, _: gemm(1.5 * settings.batched.duration.at(level)),
        "elementwise.measure": lambda settings, level, _: Rate(
            rate=1, **wait(1.25 * settings.elementwise.duration.at(level))
        ),
        "elementwise.measure_launches": lambda *_: Launches(latency=1, interval=1, **wait(0.1)),
        "stress.measure": burn,
    }
    resolve = child.resolve
    child.resolve = lambda target: workloads.get(f"{target.module.rpartition('.')[2]}.{target.name}") or resolve(target)
