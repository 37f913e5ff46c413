"""The stand-in server's CPUs, whose memory takes a set time however fast this machine's is."""

import ctypes
import itertools
import os
import threading

import torch

from standins import clock

CPUS_A_NODE = 4


class PinnedThread(threading.local):
    cpu, now, array_bytes, moving = None, 0.0, 0, 0.0

    @property
    def node(self):
        return str(self.cpu // CPUS_A_NODE)


def install(server):
    pins, thread, frombuffer, add = [], PinnedThread(), torch.frombuffer, torch.add
    memmove, moves = ctypes.memmove, itertools.count()

    def pin(_pid, cpus):
        if len(cpus) == 1:
            (thread.cpu,), thread.now = cpus, 0.0
            pins.append(thread.cpu)

    def note_size(*args, **options):
        array = frombuffer(*args, **options)
        thread.array_bytes = array.nbytes
        return array

    def read_clock():
        """Between two readings, a thread that is pinned to one CPU has moved one array."""
        if thread.cpu is None or not thread.array_bytes:
            thread.now, thread.moving = thread.now + thread.moving if thread.moving else clock.REAL(), 0.0
            return thread.now
        disturbed = thread.node == server.get("disturbed_node") and pins.count(thread.cpu) == 1
        speed = 0.5 if disturbed else server.get("node_speeds", {}).get(thread.node, 1)
        thread.now += thread.array_bytes / 1e9 / speed
        return thread.now

    def move(to, source, size):
        """The probe of the memory's rate, which is as the list says for each pair of moves, and then stays."""
        if thread.cpu is None:
            speeds = server.get("memory_speeds", [1])
            thread.moving = size / 1e9 / speeds[min(next(moves) // 2, len(speeds) - 1)]
        return memmove(to, source, size)

    def add_and_corrupt(*args, **options):
        result = add(*args, **options)
        if thread.cpu is not None and thread.node == server["spoilt_node"]:
            result[77] += 1
        return result

    os.sched_getaffinity, os.sched_setaffinity = lambda _pid: set(server.get("allowed_cpus", range(8))), pin
    torch.frombuffer, ctypes.memmove = note_size, move
    clock.install(read_clock)
    if "spoilt_node" in server:
        torch.add = add_and_corrupt
