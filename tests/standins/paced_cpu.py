"""The CPU workers with a set speed, so that a host can be made slow by an exact share."""

import torch
import torch.distributed as dist

from standins import clock
from standins.cuda import BYTES_A_SECOND, OPERATIONS_A_SECOND


def install(host):
    work, multiply, all_reduce = clock.WorkClock(), torch.mm, dist.all_reduce

    def mm(a, b, out):
        work.charge(2 * out.numel() * a.shape[1] / (20 * OPERATIONS_A_SECOND * host["paced"]))
        return multiply(a, b, out=out)

    def reduce(tensor, *args, **options):
        # The slower of two hosts sets the pace of both.
        speed = torch.tensor([float(host.get("link_speed", 1))])
        all_reduce(speed, dist.ReduceOp.MIN)
        work.charge(tensor.nbytes / (BYTES_A_SECOND * speed.item()))
        return all_reduce(tensor, *args, **options)

    torch.mm, dist.all_reduce = mm, reduce
    clock.install(work.read)
