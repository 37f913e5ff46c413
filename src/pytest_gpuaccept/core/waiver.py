"""A failure that the buyer has agreed to live with, for a time."""

from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints, model_validator

from pytest_gpuaccept.core.settings import Table


def _as_date(typed: Any) -> date:
    if isinstance(typed, date):
        return typed.date() if isinstance(typed, datetime) else typed
    with suppress(TypeError, ValueError):
        return datetime.strptime(typed, "%Y-%m-%d").date()
    raise ValueError(f"{typed!r} is not a date, such as 2027-03-31")


def _in_quotes(typed: Any) -> Any:
    # As a number, a serial would lose its leading zeros.
    if isinstance(typed, int | float):
        raise ValueError(f"{typed!r} must be written in quotes")
    return typed


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), BeforeValidator(_in_quotes)]


class Waiver(Table):
    # As test_gemm, test_gemm[bf16] or test_gemm[gpu3-bf16].
    check: Text | None = None
    # Or a key of [expect]; * stands for any text.
    metric: Text | None = None
    # A card's serial or UUID, or the chassis' serial.
    serial: Text | None = None
    reason: Text
    # The last day on which it holds.
    expires: Annotated[date, BeforeValidator(_as_date)]

    @model_validator(mode="after")
    def _names_something(self) -> "Waiver":
        if not (self.check or self.metric):
            raise ValueError("needs a check or a metric")
        return self

    def holds_at(self, time: datetime) -> bool:
        return time.date() <= self.expires

    @property
    def scope(self) -> str:
        return ", ".join(filter(None, (self.check, self.metric, self.serial)))
