"""A profile's `[workload]`: how large and how long each load is."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, model_validator

from pytest_gpuaccept.model.collectives import SIZE_NAMES
from pytest_gpuaccept.model.names import LEVELS, Dtype, Level
from pytest_gpuaccept.model.units import MIB, parse_quantity

T = TypeVar("T")


def in_unit(unit: str) -> BeforeValidator:
    return BeforeValidator(lambda typed: parse_quantity(typed, unit))


Seconds = Annotated[float, in_unit("s"), Field(gt=0)]
Mebibytes = Annotated[float, in_unit("MiB"), Field(ge=1, le=2**22)]
Count = Annotated[StrictInt, Field(gt=0)]
# The FP8 and INT8 routines take no other sizes.
Side = Annotated[StrictInt, Field(ge=32, le=2**17, multiple_of=16)]


# Points along each edge of one card's cube. HPCG takes multiples of 8.
GridSide = Annotated[StrictInt, Field(ge=16, le=1024, multiple_of=8)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ByLevel(Table, Generic[T]):
    """One value for each level. A single value stands for all three."""

    quick: T
    standard: T
    burn_in: T = Field(alias="burn-in")

    @model_validator(mode="before")
    @classmethod
    def _spread(cls, typed: Any) -> Any:
        return typed if isinstance(typed, dict | ByLevel) else dict.fromkeys(LEVELS, typed)

    def at(self, level: Level) -> T:
        return {"quick": self.quick, "standard": self.standard, "burn-in": self.burn_in}[level]


# Named, since pickle cannot find a class that a subscript made.
class Durations(ByLevel[Seconds]):
    pass


class Counts(ByLevel[Count]):
    pass


class SamplePeriods(ByLevel[Annotated[Seconds, Field(ge=0.01, le=5)]]):
    pass


def _levels(*values: float) -> Any:
    return Field(default=dict(zip(LEVELS, values, strict=True)), validate_default=True)


class Shape(Table):
    m: Side
    n: Side
    k: Side
    # Row-major A, then B: t is stored transposed.
    layout: Literal["nn", "nt", "tn", "tt"] = "nt"


class Gemm(Table):
    warmup: Durations = _levels(1, 2, 5)
    duration: Durations = _levels(1, 4, 20)
    shape: dict[Dtype, Shape] = {}

    @model_validator(mode="after")
    def _fp8_layout(self) -> "Gemm":
        if "fp8" in self.shape and self.shape["fp8"].layout != "nt":
            raise ValueError("shape.fp8.layout must be 'nt', the only layout in which FP8 runs")
        return self


class Batched(Table):
    size: Side = 2048
    batch: Count = 10
    duration: Durations = _levels(0.4, 2, 10)


class Elementwise(Table):
    elements: Count = 2**26
    duration: Durations = _levels(0.2, 2, 10)


class Bandwidth(Table):
    host_size: Mebibytes = 512
    device_size: Mebibytes = 2048
    duration: Durations = _levels(0.4, 1, 3)
    device_duration: Durations | None = None


class Memory(Table):
    rounds: Counts = _levels(1, 4, 64)
    retention_pause: Durations = _levels(0.1, 2, 150)
    path: Literal["auto", "torch"] = "auto"


class Stress(Table):
    dtype: Literal["fp64", "fp32", "tf32", "fp16", "bf16"] = "fp16"
    shape: Shape | None = None
    memory_share: Annotated[float, in_unit("%"), Field(ge=1, le=95)] = 90
    duration: Durations = _levels(10, 120, 1800)
    pulsed: Durations = _levels(3, 15, 120)
    pulse_period: Seconds = 1
    window: Seconds = 1
    rest: Durations = _levels(1.5, 5, 30)

    @model_validator(mode="after")
    def _long_enough(self) -> "Stress":
        if any(self.duration.at(level) < 5 * self.window for level in LEVELS):
            raise ValueError(f"duration must span at least 5 windows of {self.window:g} s, or jitter cannot be judged")
        return self


class PeerCopies(Table):
    # Under 4 GiB, where the PCIe byte counter wraps.
    size: Annotated[Mebibytes, Field(le=2048)] = 256
    duration: Durations = _levels(0.05, 0.25, 1)


def _collective_size(typed: Any) -> str:
    """Kept as the name that its metrics bear."""
    size = parse_quantity(typed, "MiB") * MIB
    if size not in SIZE_NAMES:
        raise ValueError(f"{typed!r} is not a power of two from 1 KiB to 16 GiB; a bare number is in MiB")
    return SIZE_NAMES[int(size)]


class Collectives(Table):
    sizes: Annotated[list[Annotated[str, BeforeValidator(_collective_size)]], Field(min_length=1)] = [
        "1MiB",
        "256MiB",
        "2GiB",
    ]
    repeats: Count = 3
    iterations: Counts = _levels(5, 20, 50)
    source: Literal["auto", "nccl-tests", "built-in"] = "auto"

    @property
    def bytes(self) -> list[int]:
        return [size for size, name in SIZE_NAMES.items() if name in self.sizes]


class Scaling(Table):
    # Large enough that an iteration takes a fast card longer than it takes the host to launch.
    side: GridSide = 384
    hpcg_side: GridSide = 256
    duration: Durations = _levels(0.5, 3, 20)
    path: Literal["auto", "torch"] = "auto"
    hpcg_duration: Durations = _levels(10, 60, 60)


class Training(Table):
    dtype: Literal["bf16", "fp16", "fp32"] = "bf16"
    layers: Count = 28
    width: Annotated[StrictInt, Field(ge=32, multiple_of=32)] = 2048
    vocabulary: Annotated[StrictInt, Field(ge=64)] = 50304
    sequence: Annotated[StrictInt, Field(ge=8)] = 2048
    batch: Count = 8
    warmup: Counts = _levels(3, 5, 10)
    steps: Counts = _levels(10, 50, 500)

    @model_validator(mode="after")
    def _long_enough(self) -> "Training":
        if any(self.warmup.at(level) + self.steps.at(level) < 8 for level in LEVELS):
            raise ValueError("warmup and steps must come to at least 8, or the loss cannot be seen to fall")
        return self


class StreamRounds(ByLevel[Annotated[StrictInt, Field(ge=1, le=200)]]):
    """STREAM's values grow fifteenfold a round, and must stay finite."""


class HostMemory(Table):
    # None derives it from the caches and the free memory.
    array_size: Mebibytes | None = None
    rounds: StreamRounds = _levels(3, 9, 45)


class RdmaIterations(ByLevel[Annotated[StrictInt, Field(ge=5, le=10**7)]]):
    pass


class Rdma(Table):
    iterations: RdmaIterations = _levels(5000, 20000, 100000)


class DcgmLevels(ByLevel[Annotated[StrictInt, Field(ge=1, le=4)]]):
    pass


class Dcgm(Table):
    level: DcgmLevels = _levels(1, 3, 3)
    # Beyond program_deadline, from level 2 on.
    allowance: Seconds = 3 * 3600


class Workload(Table):
    deadline: Seconds = 120
    sensor_deadline: Seconds = 15
    program_deadline: Seconds = 600
    retry_rest: Seconds = 10
    tool_period: Seconds = 0.5
    sample_period: SamplePeriods = _levels(0.05, 0.1, 0.25)
    abort_temperature: Annotated[float, in_unit("°C"), Field(gt=0)] | None = None
    cpu_memory: Mebibytes = 64
    host: HostMemory = HostMemory()
    gemm: Gemm = Gemm()
    batched: Batched = Batched()
    elementwise: Elementwise = Elementwise()
    bandwidth: Bandwidth = Bandwidth()
    memory: Memory = Memory()
    p2p: PeerCopies = PeerCopies()
    nccl: Collectives = Collectives()
    scaling: Scaling = Scaling()
    training: Training = Training()
    rdma: Rdma = Rdma()
    dcgm: Dcgm = Dcgm()
    stress: Stress = Stress()
