"""Turn merged layers into a valid profile, or an error that names the file and the key."""

import fnmatch
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from pytest_gpuaccept.core import LEVELS, nearest_hint, registry
from pytest_gpuaccept.core.metric import EVERY_LOAD, Metric
from pytest_gpuaccept.core.profile import (
    CUSTOM_PREFIX,
    EXPECT_PREFIX,
    REQUIRE,
    WARNING_PREFIX,
    Extensible,
    Limit,
    Profile,
    complete,
)
from pytest_gpuaccept.core.units import PERCENT, format_quantity, parse_quantity, split_quantity
from pytest_gpuaccept.core.waiver import Waiver
from pytest_gpuaccept.evaluation.waivers import can_be_waived, is_evidence
from pytest_gpuaccept.profiles.layers import Key, Layers

Model = TypeVar("Model", bound=BaseModel)


def resolve(layers: Layers, name: str) -> Profile:
    unlimited = _validate(Profile, layers.table | {"name": name, "peak": {}, "limits": {}}, layers, ())
    catalogue = unlimited.catalogue
    warnings = [*layers.warnings.values()]
    for waiver in unlimited.waivers:
        warnings += _check_waiver(layers, waiver, catalogue)
    typed_peaks, typed_limits = layers.table["peak"].items(), layers.table["limits"].items()
    peaks = {key: _peak(layers, catalogue[key], typed) for key, typed in typed_peaks if typed is not False}
    limits = {key: _limits(layers, catalogue[key], typed, peaks.get(key)) for key, typed in typed_limits}
    notes = list(dict.fromkeys([*unlimited.notes, *(WARNING_PREFIX + warning for warning in warnings)]))
    profile = unlimited.model_copy(update={"peak": peaks, "limits": limits, "notes": notes})
    return profile.model_copy(update={"binding": _binding(layers, profile)})


def _binding(layers: Layers, profile: Profile) -> list[str]:
    known = [REQUIRE, *profile.catalogue, *(EXPECT_PREFIX + key for key in registry().expect_keys)]
    for name in (name for name in profile.binding if name not in known):
        raise layers.error(("binding",), f"'{name}' is no metric or key of [expect]{nearest_hint(name, known)}")

    def is_own(name: str) -> bool:
        return layers.is_own(tuple(name.split(".")) if name.startswith(EXPECT_PREFIX) else ("limits", name))

    names = [name for name in profile.stated if name in profile.binding or is_own(name)]
    names_a_later_group = any(
        group.since != "0" and name in profile.require for name, group in registry().groups.items()
    )
    if REQUIRE in profile.binding or (names_a_later_group and layers.is_own((REQUIRE,))):
        names.append(REQUIRE)
    return sorted(names)


def _check_waiver(layers: Layers, waiver: Waiver, catalogue: dict[str, Metric]) -> list[str]:
    """A check's name is not looked up, since it may be a site's; the report lists a waiver that matched nothing."""
    if waiver.metric is None:
        return []
    known, key = [*catalogue, *registry().facts], ("waivers", "metric")
    if not (named := fnmatch.filter(known, waiver.metric)):
        raise layers.error(key, f"unknown metric{nearest_hint(waiver.metric, known)}")
    if not any(map(can_be_waived, named)):
        raise layers.error(key, f"{waiver.metric} counts wrong results or cards, and cannot be waived")
    # No error, since profiles with such a waiver were valid when they were written.
    if all(map(is_evidence, named)):
        return [
            f"the waiver of {waiver.metric} has no effect: that is evidence of the run, and no hardware's shortfall."
        ]
    return []


def _peak(layers: Layers, metric: Metric, typed: Any) -> float:
    try:
        if (peak := parse_quantity(typed, metric.unit)) <= 0:
            raise ValueError("must be above zero")
    except ValueError as error:
        raise layers.error(("peak", metric.name), str(error)) from None
    return peak


def _limits(layers: Layers, metric: Metric, typed: Any, peak: float | None) -> list[Limit]:
    key = ("limits", metric.name)
    if metric.built_in == "always-zero" and typed not in ({"max": 0}, [{"max": 0}]):
        raise layers.error(key, "counts wrong results; its limit is zero, and no profile can change that")
    if metric.expect and metric.expect.exclusive:
        raise layers.error(key, f"is set by expect.{metric.expect.key}")
    if typed is False:
        return []
    if typed == []:
        raise layers.error(key, "is an empty list; write false to remove a limit")
    limits = [_limit(layers, metric, one, peak) for one in (typed if isinstance(typed, list) else [typed])]
    for position, limit in enumerate(limits):
        if any(earlier.when.covers(limit.when) for earlier in limits[:position]):
            raise layers.error(key, f"is given twice: an earlier entry always matches before entry {position + 1}")
    return limits


def _limit(layers: Layers, metric: Metric, typed: Any, peak: float | None) -> Limit:
    key = ("limits", metric.name)
    if not isinstance(typed, dict):
        if metric.better is None:
            raise layers.error(key, "needs a table that says which bound it is, such as { min = 600 }")
        typed = {"min" if metric.better == "higher" else "max": typed}
    bounds = {}
    for side in typed.keys() & {"min", "max"}:
        try:
            bounds[side] = _bound(typed[side], metric, peak)
        except ValueError as error:
            raise layers.error((*key, side), str(error)) from None
    limit = _validate(Limit, typed | bounds, layers, key)
    phase = limit.when.phase
    if phase is not None and not metric.name.startswith(CUSTOM_PREFIX) and phase not in _phases():
        raise layers.error((*key, "when", "phase"), f"unknown phase{nearest_hint(phase, _phases())}")
    if not bounds:
        raise layers.error(key, "has neither min nor max")
    for ceiling, what in ((limit.max, "its maximum"), (peak, "the peak")):
        if limit.min is not None and ceiling is not None and limit.min > ceiling:
            low, high = (format_quantity(value, metric.unit) for value in (limit.min, ceiling))
            raise layers.error(key, f"the minimum of {low} is above {what} of {high}")
    return limit


def _phases() -> set[str]:
    pairs = {(one.check, one.variant) for one in registry().metrics.values() if one.check not in ("", EVERY_LOAD)}
    varied = {check for check, variant in pairs if variant}
    return {f"{check}[{variant}]" if variant else check for check, variant in pairs if variant or check not in varied}


def _bound(typed: Any, metric: Metric, peak: float | None) -> float:
    number, unit = split_quantity(typed)
    if number < 0 and (metric.check or metric.group) and metric.better == "higher":
        raise ValueError(f"{typed!r} is negative")
    if unit != PERCENT or metric.unit == PERCENT:
        return parse_quantity(typed, metric.unit)
    if peak is None:
        raise ValueError(f'{typed!r} is a percent of the peak, but [peak] has no "{metric.name}"')
    return peak * number / 100


def _validate(model: type[Model], table: dict[str, Any], layers: Layers, above: Key) -> Model:
    try:
        return model.model_validate(table)
    except ValidationError as invalid:
        # A misspelt key also makes the right one look missing; the misspelling is the cause.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    # Parts with a bracket are pydantic's names for the members of a union.
    key = tuple(part for part in error["loc"][:-1] if isinstance(part, str) and "[" not in part)
    last = error["loc"][-1] if error["loc"] else 0
    if isinstance(last, str) and ("[" not in last or error["type"] == "extra_forbidden"):
        key += (last,)
    if error["type"] == "extra_forbidden":
        message = f"unknown key{nearest_hint(key[-1], _keys_at(model, key[:-1]))}"
    elif key == ("waivers",) and error["type"] == "list_type":
        message = "is a list of tables; head each waiver [[waivers]]"
    elif key == ("format",):
        message = "should be the number 1, without quotes"
    elif error["type"] == "literal_error" and isinstance(error["input"], str):
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        message = f"'{error['input']}' is not valid here{nearest_hint(error['input'], choices)}"
    else:
        message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if key[-1:] == ("quick",) and not isinstance(_typed_at(table, key[:-1]), dict):
        key = key[:-1]
    raise layers.error((*above, *key), message)


def _typed_at(table: Any, key: Key) -> Any:
    for part in key:
        table = table.get(part) if isinstance(table, dict) else None
    return table


def _keys_at(model: type[BaseModel], key: Key) -> list[str]:
    for part in key:
        # A part that is no field is the key of a dict, whose value type we already hold.
        if part in model.model_fields and part not in LEVELS:
            annotation = model.model_fields[part].annotation
            options = (annotation, *get_args(annotation))
            model = next(one for one in options if isinstance(one, type) and hasattr(one, "model_fields"))
            model = complete(model) if issubclass(model, Extensible) else model
    keys = [field.alias or name for name, field in model.model_fields.items()]
    return [*keys, "extends"] if model is Profile else keys
