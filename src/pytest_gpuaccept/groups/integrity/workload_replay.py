"""Run real kernels again and again on varied data. Each must repeat itself in every bit, and be near the CPU's."""

from collections.abc import Iterator
from contextlib import nullcontext

import torch

from pytest_gpuaccept.core import Level, Message, Unavailable, msg
from pytest_gpuaccept.groups.integrity.spec import FIXED_SEED, Integrity, Replayed, Slice, Variant
from pytest_gpuaccept.groups.integrity.workload_fingerprints import fingerprint, of_slices
from pytest_gpuaccept.groups.integrity.workload_operations import OPERATIONS, Data, Outputs, unless_torch_lacks_it
from pytest_gpuaccept.workers.child import found_wrong, heartbeat
from pytest_gpuaccept.workloads.device import current, deterministic
from pytest_gpuaccept.workloads.gemm import has_native_bf16
from pytest_gpuaccept.workloads.gemm_checking import Wrong, as_integers, differences, shown_element
from pytest_gpuaccept.workloads.patterns import position

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32, "fp64": torch.float64}
# Of two. Normal data spans some eight powers, so these leave no gap.
_EXPONENTS = {"fp16": (-3, 0, 3)}
_USUAL_EXPONENTS = (-12, -6, 0, 6, 12)
# Many times what rounding gives, even where fp32 runs as TF32.
# This only proves that the kernel did its job; the repeats find a flipped bit.
_MOST_RELATIVE_ERROR = {"bf16": 0.1, "fp16": 0.05, "fp32": 0.01, "fp64": 1e-9}


class _Trial:
    def __init__(self, settings: Integrity, kind: str, variant: Variant) -> None:
        self._operation, self._variant = OPERATIONS[kind], variant
        generator = current().generator(64 * variant.seed + 32 + variant.exponent)
        data = Data(_DTYPES[variant.dtype], 2.0**variant.exponent, settings.batch, settings.side, generator)
        self._inputs = self._operation.draw(data)
        self.outputs = self._run(self._inputs)

    def _run(self, inputs: list[torch.Tensor]) -> Outputs:
        with deterministic() if self._operation.needs_deterministic_mode else nullcontext():
            return self._operation.run(*inputs)

    def repeat(self) -> Wrong:
        again = self._run(self._inputs)
        flags = [(as_integers(one) != as_integers(self.outputs[name])).any() for name, one in again.items()]
        differing = (name for name, flag in zip(again, torch.stack(flags).tolist(), strict=True) if flag)
        return sum((self._named(name, differences(self.outputs[name], again[name])) for name in differing), Wrong())

    def on_the_cpu(self, number: int) -> Outputs:
        """One slice, in fp64."""
        inputs = [one[number : number + 1].cpu() for one in self._inputs]
        return self._run([one.double() if one.is_floating_point() else one for one in inputs])

    def check_a_slice(self, number: int) -> Wrong:
        most = _MOST_RELATIVE_ERROR[self._variant.dtype]
        for name, right in self.on_the_cpu(number).items():
            found = self.outputs[name][number : number + 1].cpu()
            error = (found - right).double().abs().nan_to_num(torch.inf)
            if not error.norm() <= (most * right.norm() if right.is_floating_point() else 0):
                at = int(error.argmax())
                values = {
                    "found": shown_element(found.take(torch.tensor(at))),
                    "right": shown_element(right.flatten()[at]),
                }
                place = str([number, *position(at, right)[1:]])
                return self._named(
                    name, Wrong(1, msg("element {at} is {found}; the CPU makes it {right}", at=place, **values))
                )
        return Wrong()

    def _named(self, output: str, wrong: Wrong) -> Wrong:
        return Wrong(wrong.count, self._variant.of_output(output, list(self.outputs[output].shape), wrong.detail))


def _variants(seeds: list[int]) -> Iterator[Variant]:
    half = "bf16" if has_native_bf16() else "fp16"
    for seed in seeds:
        for dtype in (half, "fp32", "fp64"):
            yield from (Variant(seed, dtype, exponent) for exponent in _EXPONENTS.get(dtype, _USUAL_EXPONENTS))


def measure(settings: Integrity, level: Level, kind: str, seed: int) -> Replayed:
    wrong, fingerprints, variants, left_out = Wrong(), [], list[Variant](), dict[str, Message]()
    for number, variant in enumerate(_variants([FIXED_SEED, *range(seed, seed + settings.seeds.at(level))])):
        try:
            with unless_torch_lacks_it():
                trial = _Trial(settings, kind, variant)
        except Unavailable as lacking:
            left_out[variant.dtype] = lacking.reason
            continue
        variants.append(variant)
        fingerprints.append(int(fingerprint(of_slices(trial.outputs.values()))))
        for _ in range(settings.repeats):
            wrong += trial.repeat()
        if variant.seed == FIXED_SEED:
            wrong += trial.check_a_slice(number % settings.batch)
        found_wrong(wrong.count, wrong.detail)
        heartbeat()
    if not variants:
        raise Unavailable(next(iter(left_out.values())))
    return Replayed(
        method=f"{' '.join(dict.fromkeys(one.dtype for one in variants))}, {settings.batch} x {settings.side}",
        detail=msg("{count} runs, seed {seed}", count=len(variants) * (1 + settings.repeats), seed=str(seed)),
        multiprocessors=current().multiprocessors,
        fingerprints=fingerprints,
        variants=variants,
        left_out=left_out,
        wrong=wrong.count,
        wrong_detail=wrong.detail,
    )


def fingerprints_again(settings: Integrity, kind: str, variant: Variant) -> tuple[int, list[int]]:
    """Of the whole, and of each slice."""
    slices = of_slices(_Trial(settings, kind, variant).outputs.values())
    return int(fingerprint(slices)), slices.tolist()


def slice_beside_the_cpus(settings: Integrity, kind: str, variant: Variant, number: int) -> dict[str, Slice]:
    trial = _Trial(settings, kind, variant)
    return {
        name: Slice(
            list(trial.outputs[name].shape), trial.outputs[name][number].flatten().tolist(), right.flatten().tolist()
        )
        for name, right in trial.on_the_cpu(number).items()
    }
