"""The types from which the tables of a profile are built."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

from packaging.version import Version
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, model_validator

from pytest_gpuaccept.core.units import parse_quantity
from pytest_gpuaccept.names import LEVELS, Level

T = TypeVar("T")
AnyTable = TypeVar("AnyTable", bound="Table")


def in_unit(unit: str) -> BeforeValidator:
    return BeforeValidator(lambda typed: parse_quantity(typed, unit))


Seconds = Annotated[float, in_unit("s"), Field(gt=0)]
Mebibytes = Annotated[float, in_unit("MiB"), Field(ge=1, le=2**22)]
Gibibytes = Annotated[float, in_unit("GiB")]
Count = Annotated[StrictInt, Field(gt=0)]
# The FP8 and INT8 routines take no other sizes.
Side = Annotated[StrictInt, Field(ge=32, le=2**17, multiple_of=16)]


class Table(BaseModel):
    # Deferred, since a profile's schema is complete only once every group has been imported.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    # For each key whose default has been shortened, its earlier value at each level.
    former_defaults: ClassVar[Mapping[str, tuple[float, float, float]]] = {}

    def as_before(self: T, version: Version) -> T:
        """What an earlier version would have run for these settings, where the defaults have changed since."""
        return self

    def with_former_defaults(self: AnyTable, ran: "Table | None") -> AnyTable:
        """Today's default gives way to the longer one before it: wherever `ran` has that, or with None everywhere."""
        update = {}
        for key, former in self.former_defaults.items():
            wanted, today = getattr(self, key), type(self).model_fields[key].default
            values = wanted.model_dump(by_alias=True)
            for level, was in zip(LEVELS, former, strict=True):
                if values[level] == today[level] and (ran is None or getattr(ran, key).at(level) == was):
                    values[level] = was
            update[key] = wanted.model_validate(values)
        return self.model_copy(update=update)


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


def by_level(*values: float) -> Any:
    return Field(default=dict(zip(LEVELS, values, strict=True)), validate_default=True)


# Row-major A, then B: t is stored transposed.
Layout = Literal["nn", "nt", "tn", "tt"]


class Shape(Table):
    m: Side
    n: Side
    k: Side
    layout: Layout = "nt"
