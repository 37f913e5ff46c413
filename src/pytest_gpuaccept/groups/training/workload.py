"""Train a plain decoder-only transformer under DDP, on text that it can learn."""

import hashlib
import math
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from pytest_gpuaccept.core import Level, msg
from pytest_gpuaccept.groups.training.spec import Trained, Training
from pytest_gpuaccept.workers import clock
from pytest_gpuaccept.workers.call import uncollected
from pytest_gpuaccept.workloads.device import Mark, current, seconds_between
from pytest_gpuaccept.workloads.gemm import has_native_bf16
from pytest_gpuaccept.workloads.ranks import Rank
from pytest_gpuaccept.workloads.transformer import Transformer, counting_text, heads_of

_SHARE_OF_MEMORY = 0.75
# Over the width. Wider models need smaller steps.
_LEARNING_RATE = 0.2
_BUCKET_MEBIBYTES = 128


@dataclass
class _Step:
    began: Mark
    loss: torch.Tensor
    # When the card had its own gradients, before it waited for the others'.
    own_work_done: Mark | None = None
    gradient: torch.Tensor | None = None


class _Trainer:
    """bf16 weights are trained as they are. fp16 has too little range, and needs fp32 weights and a scaled loss."""

    def __init__(self, rank: Rank, size: Training, dtype: str) -> None:
        where = current().where
        self._rank, self._size, self._mixed = rank, size, dtype == "fp16"
        torch.manual_seed(10)
        with where:
            model = Transformer(size.layers, size.width, size.vocabulary, size.sequence)
            self.model = model.to(torch.bfloat16 if dtype == "bf16" else torch.float32)
        rank.milestone()
        self._ddp = DistributedDataParallel(self.model, gradient_as_bucket_view=True, bucket_cap_mb=_BUCKET_MEBIBYTES)
        fused = current().architecture.startswith("sm") or None
        learning_rate = _LEARNING_RATE / size.width
        self._optimizer = torch.optim.AdamW(self.model.parameters(), learning_rate, (0.9, 0.95), fused=fused)
        options: dict[str, Any] = {"init_scale": 1024, "enabled": self._mixed}
        newer = hasattr(torch.amp, "GradScaler")
        self._scaler = torch.amp.GradScaler(where.type, **options) if newer else torch.cuda.amp.GradScaler(**options)
        self._generator = current().generator(11 + rank.number)

    def step(self) -> _Step:
        began, size = current().mark(), self._size
        self._rank.milestone()
        with torch.autocast(current().where.type, torch.float16) if self._mixed else nullcontext():
            loss, embedded = self._ddp(counting_text(size.batch, size.sequence, size.vocabulary, self._generator))
        step = _Step(began, loss.detach())

        def on_last_gradient(gradient: torch.Tensor) -> None:
            # A scaled gradient is meant to overflow now and then.
            step.gradient = None if self._mixed else gradient.sum(dtype=torch.float32)
            step.own_work_done = current().mark()
            self._rank.milestone()

        embedded.register_hook(on_last_gradient)
        self._rank.milestone()
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        return step


def measure(rank: Rank, training: Training, level: Level) -> Trained:
    device = current()
    memory, native = rank.min_over_ranks(device.free_and_total_memory()[1], has_native_bf16())
    dtype = "fp16" if training.dtype == "bf16" and not native else training.dtype
    size, warmup = _fitted(training, dtype, memory), training.warmup.at(level)
    device.take_peak_memory()
    # The optimiser imports as much of torch again.
    with uncollected():
        trainer, steps = _Trainer(rank, size, dtype), list[_Step]()
    for number in range(warmup + training.steps.at(level)):
        steps.append(trainer.step())
        # The host stays at most one step ahead.
        steps[-1].began.synchronize()
        if number == warmup:
            began = clock.now()
    timed = steps[warmup:]
    timings = [seconds_between(*ends) for ends in pairwise([*(step.began for step in timed), device.mark()])]
    return Trained(
        method=f"DDP, {dtype}",
        detail=msg("{layers} layers of width {width}", layers=size.layers, width=size.width),
        parameters=sum(parameter.numel() for parameter in trainer.model.parameters()),
        batch=size.batch,
        sequence=size.sequence,
        warmup=warmup,
        operations_a_token=size.operations_a_token,
        steady=(began, clock.now()),
        timings=timings,
        own_seconds=[seconds_between(step.began, step.own_work_done) for step in timed if step.own_work_done],
        losses=list(map(_finite_loss, steps)),
        peak_bytes=device.take_peak_memory(),
        digest=_digest(trainer.model),
    )


def _fitted(size: Training, dtype: str, memory: float) -> Training:
    """The profile's size, with a smaller batch and then fewer layers until it fits the smallest card."""
    while _bytes_needed(size, dtype) > _SHARE_OF_MEMORY * memory and size.batch * size.layers > 1:
        size = size.model_copy(update={"batch": size.batch // 2} if size.batch > 1 else {"layers": size.layers - 1})
    return size


def _bytes_needed(size: Training, dtype: str) -> float:
    # Weights, gradients, DDP's buckets and AdamW's two moments; without bf16, also a cast copy and AdamW's scratch.
    per_parameter, per_element = (10, 2) if dtype == "bf16" else (26, 4)
    # ROCm may have no fused attention, and then keeps every score.
    scores = 8 * heads_of(size.width) * size.sequence if torch.version.hip else 0
    per_token = size.layers * (17 * size.width * per_element + scores) + 3 * size.vocabulary * per_element
    return per_parameter * size.multiplied_parameters + per_token * size.batch * size.sequence


def _finite_loss(step: _Step) -> float | None:
    loss, gradient = step.loss.item(), 0.0 if step.gradient is None else step.gradient.item()
    return loss if math.isfinite(loss) and math.isfinite(gradient) else None


def _digest(model: nn.Module) -> str:
    """Sums of the weights' bits, by row and by column, so that two changes can hardly cancel."""
    sums = []
    for parameter in model.parameters():
        bits = parameter.detach().view(torch.int16).reshape(len(parameter), -1)
        sums += [bits.sum(axis).remainder_(65521).square_().sum() for axis in (0, 1)]
    return hashlib.sha256(repr(torch.stack(sums).tolist()).encode()).hexdigest()[:16]
