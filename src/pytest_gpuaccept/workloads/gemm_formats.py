"""The number formats: which card has which, their operands, and the call that multiplies them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from pytest_gpuaccept.core.errors import NotApplicable
from pytest_gpuaccept.core.messages import N_, msg
from pytest_gpuaccept.workers.child import trying
from pytest_gpuaccept.workloads.device import current
from pytest_gpuaccept.workloads.gemm_shapes import Dimensions

Multiply = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], object]
EMULATED_MM = N_("torch.mm, emulated")


@dataclass(frozen=True)
class Format:
    name: str
    operand: torch.dtype
    product: torch.dtype
    # The most that rounding moves a sum of 16384 products of unit normals, over the sum's typical size.
    noise: float = 0.0


_NOISE = {"fp64": 1e-12, "fp32": 2e-4, "tf32": 2e-2, "fp16": 4e-3, "bf16": 4e-3, "fp8": 0.25}
_FIRST_NVIDIA = {"tf32": 80, "bf16": 80, "fp8": 89, "int8": 75}
_EMULATES_BF16 = ("gfx900", "gfx906", "gfx10")
_AMD_WITH_TF32_AND_FP8 = ("gfx942", "gfx950")


def format_of(name: str) -> Format:
    architecture = current().architecture
    if architecture.startswith("sm"):
        present = int(architecture[2:]) >= _FIRST_NVIDIA.get(name, 0)
    else:
        present = name not in ("tf32", "fp8") or architecture in _AMD_WITH_TF32_AND_FP8
    if not present:
        raise NotApplicable(msg("{architecture} has no {dtype} arithmetic", architecture=architecture, dtype=name))
    if name == "int8":
        return Format(name, torch.int8, torch.int32)
    if name == "fp8":
        variant = "float8_e4m3fnuz" if architecture == "gfx942" else "float8_e4m3fn"
        return Format(name, getattr(torch, variant), torch.bfloat16, _NOISE[name])
    dtype = {"fp64": torch.float64, "fp16": torch.float16, "bf16": torch.bfloat16}.get(name, torch.float32)
    return Format(name, dtype, dtype, _NOISE[name])


def has_native_bf16() -> bool:
    architecture = current().architecture
    if architecture.startswith("sm"):
        return int(architecture[2:]) >= _FIRST_NVIDIA["bf16"]
    return not architecture.startswith(_EMULATES_BF16)


@contextmanager
def precision_of(form: Format) -> Iterator[None]:
    """These settings are global, so each case makes its own."""
    torch.set_float32_matmul_precision("high" if form.name == "tf32" else "highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def laid_out(size: Dimensions, make: Callable[[tuple[int, ...]], torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """a (m by k) and b (k by n), each stored as the layout says."""
    batch = (size.batch,) if size.batch else ()
    a, b = (
        make((*batch, columns, rows)).mT if letter == "t" else make((*batch, rows, columns))
        for letter, (rows, columns) in zip(size.layout, ((size.m, size.k), (size.k, size.n)), strict=True)
    )
    return a, b


def random_operands(form: Format, size: Dimensions, seed: int = 1) -> tuple[torch.Tensor, torch.Tensor]:
    """Unit normals, or all of int8's range. Constants would draw less power and flatter the card."""
    where, generator = current().where, current().generator(seed)

    def make(shape: tuple[int, ...]) -> torch.Tensor:
        if form.operand == torch.int8:
            return torch.randint(-128, 128, shape, dtype=torch.int8, device=where, generator=generator)
        drawn_as = torch.float64 if form.operand == torch.float64 else torch.float32
        return torch.randn(shape, dtype=drawn_as, device=where, generator=generator).to(form.operand)

    return laid_out(size, make)


def poisoned_product(form: Format, size: Dimensions) -> torch.Tensor:
    """An element that is never written must not pass."""
    shape = (size.batch, size.m, size.n) if size.batch else (size.m, size.n)
    poison = torch.nan if form.product.is_floating_point else torch.iinfo(form.product).min
    return torch.full(shape, poison, dtype=form.product, device=current().where)


def plain_multiply(form: Format, size: Dimensions) -> tuple[str, Multiply]:
    """torch's own call, and its name."""
    if form.name == "int8":
        return _probed("torch._int_mm", lambda a, b, out: torch._int_mm(a, b, out=out))
    if form.name == "fp8":
        one = torch.ones((), device=current().where)
        options: dict[str, Any] = {"scale_a": one, "scale_b": one, "out_dtype": form.product, "use_fast_accum": True}
        return _probed("torch._scaled_mm", lambda a, b, out: torch._scaled_mm(a, b, out=out, **options))
    if size.batch:
        return "torch.bmm", lambda a, b, out: torch.bmm(a, b, out=out)
    if form.name == "bf16" and not has_native_bf16():
        return _probed(EMULATED_MM, lambda a, b, out: torch.mm(a, b, out=out))
    if form.name == "fp16" and current().architecture == "cpu":
        return _probed("torch.mm", lambda a, b, out: torch.mm(a, b, out=out))
    return "torch.mm", lambda a, b, out: torch.mm(a, b, out=out)


def _probed(name: str, multiply: Multiply) -> tuple[str, Multiply]:
    """These come and go between versions and builds, and some builds crash rather than say so."""
    proven = False

    def call(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        nonlocal proven
        if proven:
            multiply(a, b, out)
            return
        # So that no earlier kernel's error is put down to this one.
        current().synchronize()
        with trying(name):
            multiply(a, b, out)
            current().synchronize()
        proven = True

    return name, call
