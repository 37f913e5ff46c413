"""The stand-in server's CPUs, whose memory takes a set time however fast this machine's is."""

import os
import threading

import torch

from standins import clock

CPUS_A_NODE = 4


class PinnedThread(threading.local):
    cpu, now, array_bytes = None, 0.0, 0

    @property
    def node(self):
        return str(self.cpu // CPUS_A_NODE)


def install(server):
    pins, thread, frombuffer, add = [], PinnedThread(), torch.frombuffer, torch.add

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
            return clock.REAL()
        disturbed = thread.node == server.get("disturbed_node") and pins.count(thread.cpu) == 1
        speed = 0.5 if disturbed else server.get("node_speeds", {}).get(thread.node, 1)
        thread.now += thread.array_bytes / 1e9 / speed
        return thread.now

    def add_and_corrupt(*args, **options):
        result = add(*args, **options)
        if thread.cpu is not None and thread.node == server["spoilt_node"]:
            result[77] += 1
        return result

    os.sched_getaffinity, os.sched_setaffinity = lambda _pid: set(server.get("allowed_cpus", range(8))), pin
    torch.frombuffer = note_size
    clock.install(read_clock)
    if "spoilt_node" in server:
        torch.add = add_and_corrupt
