"""The stand-in server's CPUs, whose memory takes a set time however fast this machine's is."""

import os
import threading

import torch

CPUS_A_NODE = 4


def install(host_memory, server):
    pins, own, array, add = [], threading.local(), host_memory._array, torch.add

    def node():
        return str(own.cpu // CPUS_A_NODE)

    def pin(_pid, cpus):
        (own.cpu,), own.now = cpus, 0.0
        pins.append(own.cpu)

    def note_size(elements, *args):
        own.bytes = 8 * elements
        return array(elements, *args)

    def clock():
        disturbed = node() == server.get("disturbed_node") and pins.count(own.cpu) == 1
        own.now += own.bytes / 1e9 / (0.5 if disturbed else server.get("node_speeds", {}).get(node(), 1))
        return own.now

    def add_and_spoil(*args, out, **options):
        add(*args, out=out, **options)
        out[77] += node() == server.get("spoilt_node")

    os.sched_getaffinity, os.sched_setaffinity = lambda _pid: set(server.get("allowed_cpus", range(8))), pin
    host_memory._array, host_memory.perf_counter, torch.add = note_size, clock, add_and_spoil
