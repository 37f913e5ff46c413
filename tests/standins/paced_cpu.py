"""The CPU workers with a set speed, so that a host can be made slow by an exact share."""

import torch
import torch.distributed as dist

from pytest_gpuaccept.workloads import device
from standins.torch_cards import BYTES_A_SECOND, OPERATIONS_A_SECOND, Clock


def install(_opening, host):
    clock, multiply, all_reduce = Clock(), torch.mm, dist.all_reduce

    def mm(a, b, out):
        clock.charged += 2 * out.numel() * a.shape[1] / (20 * OPERATIONS_A_SECOND * host["paced"])
        return multiply(a, b, out=out)

    def reduce(tensor, *args):
        # The slower of two hosts sets the pace of both.
        speed = torch.tensor([float(host.get("link_speed", 1))])
        all_reduce(speed, dist.ReduceOp.MIN)
        clock.charged += tensor.nbytes / (BYTES_A_SECOND * speed.item())
        return all_reduce(tensor, *args)

    torch.mm, dist.all_reduce, device.Device.mark = mm, reduce, lambda _: clock.tick()
