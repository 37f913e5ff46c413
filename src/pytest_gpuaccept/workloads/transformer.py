"""A plain decoder-only transformer, and text that it can learn."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import nn
from torch.nn import functional

from pytest_gpuaccept.workloads.device import current

_WORDS_IN_USE = 512


def repeatable_attention() -> AbstractContextManager[object]:
    """For use in deterministic mode, which only NVIDIA's fused kernels heed, and only in a recent torch."""
    if current().architecture == "cpu":
        return nullcontext()
    if torch.__version__ < "2.5":
        return torch.backends.cuda.sdp_kernel(enable_flash=False, enable_mem_efficient=False)
    from torch.nn.attention import SDPBackend, sdpa_kernel

    fused = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    return sdpa_kernel([*(fused if current().architecture.startswith("sm") else []), SDPBackend.MATH])


def heads_of(width: int) -> int:
    return width // next(each for each in (128, 64, 32) if width % each == 0)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = heads_of(width)
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width, bias=False), nn.Linear(4 * width, width, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normal = self.before_attention(x)
        projections = (self.query, self.key, self.value)
        q, k, v = (one(normal).unflatten(2, (self.heads, -1)).transpose(1, 2) for one in projections)
        x = x + self.merge(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        result: torch.Tensor = x + self.down(functional.gelu(self.up(self.before_mlp(x))))
        return result


class Transformer(nn.Module):
    def __init__(self, layers: int, width: int, vocabulary: int, sequence: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.places = nn.Parameter(torch.zeros(sequence, width))
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(layers)))
        self.last = nn.LayerNorm(width)
        nn.init.normal_(self.words.weight, std=0.02)

    def forward(self, text: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss, and the embedded text, whose gradient is the last that the backward pass works out."""
        embedded = self.words(text[:, :-1]) + self.places
        logits = functional.linear(self.last(self.blocks(embedded)), self.words.weight)
        losses = functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten(), reduction="none")
        return losses.float().mean(), embedded


def counting_text(batch: int, sequence: int, vocabulary: int, generator: torch.Generator) -> torch.Tensor:
    """Counting in random strides through a few words: the loss falls at once, but the gradients never die away."""
    words, where = min(_WORDS_IN_USE, vocabulary // 4), generator.device
    strides = torch.randint(1, 5, (batch, sequence + 1), device=where, generator=generator)
    return strides.cumsum(1) % words
