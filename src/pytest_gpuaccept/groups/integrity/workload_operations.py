"""The kernels that real jobs run, on data of one magnitude.

Every tensor's first axis is a batch of independent slices, so that the CPU can work out any one slice.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pytest_gpuaccept.core import Unavailable, msg
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.transformer import repeatable_attention

Outputs = dict[str, Tensor]
# A prime, so that steps of it visit every place of a row once.
_STRIDE = 1_000_003


@dataclass(frozen=True)
class Data:
    dtype: torch.dtype
    magnitude: float
    batch: int
    side: int
    generator: torch.Generator

    def normal(self, *shape: int, times: float = 1) -> Tensor:
        drawn_as = torch.float64 if self.dtype == torch.float64 else torch.float32
        drawn = torch.randn(self.batch, *shape, dtype=drawn_as, device=current().where, generator=self.generator)
        return drawn.mul_(times).to(self.dtype)

    def rows(self, times: float = 1) -> Tensor:
        """As wide as a large model's activations."""
        return self.normal(self.side // 16, 8 * self.side, times=times)


class Operation(NamedTuple):
    draw: Callable[[Data], list[Tensor]]
    run: Callable[..., Outputs]
    # torch's deterministic mode would put slower kernels in the place of some that repeat themselves as they are.
    needs_deterministic_mode: bool = False


@contextmanager
def unless_torch_lacks_it() -> Iterator[None]:
    """What this torch lacks, or cannot repeat bit for bit, is left out. Any other error is missing evidence."""
    try:
        yield
    except RuntimeError as error:
        if not (said := re.search(".*(not have a deterministic implementation|not implemented for \\S+)", str(error))):
            raise
        raise Unavailable(msg("torch {version}: {error}", version=torch.__version__, error=said[0])) from None


def _with_gradients(name: str, function: Callable[..., Tensor], gradient: Tensor, **inputs: Tensor) -> Outputs:
    leaves = [one.detach().requires_grad_() for one in inputs.values()]
    result = function(*leaves)
    gradients = torch.autograd.grad(result, leaves, gradient)
    return {name: result.detach()} | {f"{name}.{of}.grad": one for of, one in zip(inputs, gradients, strict=True)}


def _draw_attention(data: Data) -> list[Tensor]:
    # The scores stay near 1, where rounding cannot tip the softmax.
    sizes = (data.magnitude, 1 / data.magnitude, data.magnitude, 1)
    return [data.normal(1, data.side, min(128, data.side), times=size) for size in sizes]


def _attention(q: Tensor, k: Tensor, v: Tensor, gradient: Tensor) -> Outputs:
    def causal(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    with repeatable_attention():
        return _with_gradients("attention", causal, gradient, q=q, k=k, v=v)


def _normalisation(x: Tensor, gradient: Tensor) -> Outputs:
    def root_mean_square(x: Tensor) -> Tensor:
        if hasattr(functional, "rms_norm"):
            return functional.rms_norm(x, x.shape[-1:], eps=1e-5)
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5)

    layer = _with_gradients("layer_norm", lambda x: functional.layer_norm(x, x.shape[-1:]), gradient, x=x)
    return layer | _with_gradients("rms_norm", root_mean_square, gradient, x=x)


def _softmax(x: Tensor, gradient: Tensor) -> Outputs:
    return {"softmax": torch.softmax(x, -1)} | _with_gradients(
        "log_softmax", lambda x: x.log_softmax(-1), gradient, x=x
    )


def _reductions(x: Tensor) -> Outputs:
    rows = x.view(len(x), 64, -1)
    along_rows = {"sum": rows.sum(-1), "var": rows.var(-1), "amax": rows.amax(-1), "logsumexp": rows.logsumexp(-1)}
    return along_rows | {"column_sum": x.sum(1), "norm": torch.linalg.vector_norm(x, dim=1)}


def _draw_gather_scatter(data: Data) -> list[Tensor]:
    x = data.rows(data.magnitude)
    return [x, torch.randint(2**40, x.shape, device=x.device, generator=data.generator)]


def _gather_scatter(x: Tensor, keys: Tensor) -> Outputs:
    """Floats are scattered to distinct places. Only integers are added, since they add alike in any order."""
    width = x.shape[-1]
    places = keys % (width - 1)
    shuffle = (torch.arange(width, device=x.device) * _STRIDE + places[..., :1]) % width
    return {
        "modulo": places,
        "gather": x.gather(-1, places),
        "scatter": torch.zeros_like(x).scatter_(-1, shuffle, x),
        "scatter_add": torch.zeros_like(keys).scatter_add_(-1, places, keys),
    }


def _draw_experts(data: Data) -> list[Tensor]:
    tokens, width, size = data.side // 4, data.side // 2, data.magnitude
    up, down = (
        data.normal(width, 2 * width, times=width**-0.5 / size),
        data.normal(width, width, times=width**-0.5 * size),
    )
    return [data.normal(tokens, width, times=size), up, down, data.normal(tokens, width, times=1 / size)]


def _experts(x: Tensor, up: Tensor, down: Tensor, gradient: Tensor) -> Outputs:
    """Each slice is one expert, with its own tokens."""

    def gated(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
        gate, value = torch.bmm(x, up).chunk(2, -1)
        return torch.bmm(functional.silu(gate) * value, down)

    outputs = _with_gradients("experts", gated, gradient, x=x, up=up, down=down)
    has_grouped_kernel = current().architecture in ("sm90", "sm100") and hasattr(functional, "grouped_mm")
    if has_grouped_kernel and x.is_cuda and x.dtype == torch.bfloat16:
        ends = torch.arange(1, len(x) + 1, dtype=torch.int32, device=x.device) * x.shape[1]
        outputs["grouped_mm"] = functional.grouped_mm(x.flatten(0, 1), up, offs=ends).view(*x.shape[:2], -1)
    else:
        outputs["grouped_mm"] = torch.bmm(x, up)
    return outputs


OPERATIONS = {
    "attention": Operation(_draw_attention, _attention, needs_deterministic_mode=True),
    "normalisation": Operation(lambda data: [data.rows(data.magnitude), data.rows()], _normalisation),
    "softmax": Operation(lambda data: [data.rows(data.magnitude), data.rows()], _softmax),
    "reductions": Operation(lambda data: [data.rows(data.magnitude)], _reductions),
    "gather_scatter": Operation(_draw_gather_scatter, _gather_scatter),
    "experts": Operation(_draw_experts, _experts, needs_deterministic_mode=True),
}
