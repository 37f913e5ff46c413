"""Train two copies of one model side by side, from one seed and with no exchange. They must stay equal in every bit."""

import torch
from torch import Tensor

from pytest_gpuaccept.core import Level, msg
from pytest_gpuaccept.groups.integrity.spec import FIXED_SEED, Integrity, Replayed, SoloTraining
from pytest_gpuaccept.groups.integrity.workload_fingerprints import fingerprint, of_slices
from pytest_gpuaccept.groups.integrity.workload_operations import unless_torch_lacks_it
from pytest_gpuaccept.workers.child import heartbeat
from pytest_gpuaccept.workloads.device import current, deterministic
from pytest_gpuaccept.workloads.gemm import has_native_bf16
from pytest_gpuaccept.workloads.gemm_checking import Wrong, differences
from pytest_gpuaccept.workloads.transformer import Transformer, counting_text, repeatable_attention

# Over the width.
_LEARNING_RATE = 0.2


class _Copy:
    def __init__(self, size: SoloTraining, dtype: torch.dtype) -> None:
        torch.manual_seed(FIXED_SEED)
        with current().where:
            self._model = Transformer(size.layers, size.width, size.vocabulary, size.sequence).to(dtype)
        self._weights: list[Tensor] = [*self._model.parameters()]
        self._rate = _LEARNING_RATE / size.width
        self._squares: list[Tensor] = [torch.zeros_like(weight) for weight in self._weights]

    def step(self, text: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss; and the gradients in the order in which they were worked out, and then the new weights."""
        loss, embedded = self._model(text)
        *gradients, of_the_text = torch.autograd.grad(loss, [*self._weights, embedded])
        # RMSprop, by hand: torch.optim would first take seconds to import the compiler.
        with torch.no_grad():
            torch._foreach_mul_(self._squares, 0.9)
            torch._foreach_addcmul_(self._squares, gradients, gradients, 0.1)
            sizes = torch._foreach_add(torch._foreach_sqrt(self._squares), 1e-8)
            torch._foreach_addcdiv_(self._weights, gradients, sizes, -self._rate)
        weights = {name: weight.detach() for name, weight in self._model.named_parameters()}
        backward = {f"{name}.grad": one for name, one in reversed([*zip(weights, gradients, strict=True)])}
        return loss.detach(), backward | {"text.grad": of_the_text} | weights


def _fingerprint(tensors: dict[str, Tensor], width: int) -> Tensor:
    return fingerprint(of_slices([torch.cat([one.flatten() for one in tensors.values()]).view(-1, width)]))


def measure(settings: Integrity, level: Level) -> Replayed:
    size, generator = settings.training, current().generator(FIXED_SEED)
    name, dtype = (
        ("bf16", torch.bfloat16) if current().multiprocessors and has_native_bf16() else ("fp32", torch.float32)
    )
    copies, wrong, fingerprints, losses = [_Copy(size, dtype) for _ in range(2)], Wrong(), [], []
    with deterministic(), repeatable_attention(), unless_torch_lacks_it():
        for step in range(1, size.steps.at(level) + 1):
            text = counting_text(size.batch, size.sequence, size.vocabulary, generator)
            (loss, one), (_, other) = (copy.step(text) for copy in copies)
            first, second = torch.stack([_fingerprint(each, size.width) for each in (one, other)]).tolist()
            fingerprints.append(first)
            losses.append(loss.item())
            heartbeat()
            if first != second:
                wrong = _located(step, one, other)
                break
    # Two copies that both went to NaN would agree.
    if not (wrong.count or losses[-1] < losses[0]):
        values = {"first": f"{losses[0]:.4g}", "last": f"{losses[-1]:.4g}"}
        wrong = Wrong(1, msg("the loss did not fall: it went from {first} to {last}", **values))
    return Replayed(
        method=f"{name}, {size.layers} x {size.width} x {size.vocabulary}, {size.batch} x {size.sequence}",
        detail=msg("{count} steps", count=len(fingerprints)),
        multiprocessors=current().multiprocessors,
        fingerprints=fingerprints,
        wrong=wrong.count,
        wrong_detail=wrong.detail,
    )


def _located(step: int, one: dict[str, Tensor], other: dict[str, Tensor]) -> Wrong:
    for name, tensor in one.items():
        if (found := differences(tensor, other[name])).count:
            where = {"step": step, "seed": str(FIXED_SEED), "name": name, "shape": str(list(tensor.shape))}
            return Wrong(
                found.count, msg("step {step}, seed {seed}, {name} {shape}: {what}", what=found.detail, **where)
            )
    return Wrong(1, msg("step {step} gave two fingerprints of the same values", step=step))
