"""What the catalogue knows about one metric."""

from dataclasses import dataclass
from typing import Literal

from pytest_gpuaccept.model.names import Kind

EVERY_LOAD = "every load"

# zero: a maximum of 0 unless the profile says otherwise; warn-zero: the same, as a warning;
# always-zero: a maximum of 0 that no profile lifts; reference: no worse than what the card says of itself.
BuiltInLimit = Literal["zero", "warn-zero", "always-zero", "reference"]


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    meaning: str
    group: str = ""
    # The check that owes the measurement, and for which of its variants (any, if empty).
    check: str = ""
    variant: str = ""
    advice: str = ""
    better: Literal["higher", "lower"] | None = None
    # The kind of failure that a broken limit is, and what the diagnosis takes it for.
    kind: Kind = "hardware"
    symptom: str = ""
    built_in: BuiltInLimit | None = None
    # Shown in the summary tables even when it has no limit.
    headline: bool = False
    # For calibration: the share by which a good card may fall short of the usual value. None is not calibrated.
    margin: float | None = None
    # The value depends on the software path, so a limit holds for one method only.
    by_method: bool = False
    # Likewise for the count of cards.
    by_count: bool = False
