"""Lay one file, or one `--hw-set`, over the profile so far, remembering where each key came from."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_gpuaccept.core import LEVELS, BadInput, nearest_hint, registry
from pytest_gpuaccept.core import profile as schema
from pytest_gpuaccept.core.input_limits import check_values
from pytest_gpuaccept.profiles import amending
from pytest_gpuaccept.profiles.files import parse_value

Key = tuple[str, ...]
_BY_METRIC = ("metrics", "peak", "limits")
_MEMBERS = {
    "metrics": set(schema.CustomMetric.model_fields),
    "peak": set(),
    "limits": {*schema.Limit.model_fields, amending.AMEND},
}
_CUSTOM_NAME = re.compile(r"custom(\.(?!(min|max)(\.|$))[\w-]+)+")


class Layers:
    def __init__(self) -> None:
        defaults = schema.complete(schema.Workload)()
        self.table: dict[str, Any] = {"workload": defaults.model_dump(by_alias=True, exclude_none=True)}
        self.origins: dict[Key, str] = {}
        # The origins that are shipped profiles.
        self.shipped: set[str] = set()
        # By metric, so that a later layer can put one right.
        self.warnings: dict[str, str] = {}

    def add_file(self, table: dict[str, Any], origin: str, *, shipped: bool = False) -> None:
        self.origins[()] = origin
        if shipped:
            self.shipped.add(origin)
        if isinstance(table.get("format"), int) and table["format"] > schema.PROFILE_FORMAT:
            raise BadInput(f"{origin}: format: {table['format']} is newer than this version reads; upgrade it")
        # A rule that picks the parent for a card must not pick the child too.
        self.table.pop("match", None)
        self._add(table, origin, patch_limits=False)

    def add_override(self, override: str) -> None:
        origin = f"--hw-set={override}"
        key, equals, text = override.partition("=")
        path = schema.override_key(override)
        if not equals or not all(path):
            raise BadInput(f"{origin}: write it as KEY=VALUE, such as expect.gpu_count=8")
        if path[0] in ("extends", "name"):
            raise BadInput(f"{origin}: {key} cannot be overridden; name another profile with --hw-profile")
        if path[0] == "waivers":
            raise BadInput(f"{origin}: only a profile can hold a waiver")
        try:
            table = parse_value(text.strip())
            for segment in reversed(path):
                table = {segment: table}
            check_values(table)
        except ValueError as error:
            raise BadInput(f"{origin}: {error}") from None
        names_a_member = any(segment in _MEMBERS["limits"] for segment in path[2:])
        self._add(table, origin, patch_limits=names_a_member)

    def error(self, key: Key, message: str) -> BadInput:
        origin = next(self.origins[key[:n]] for n in range(len(key), -1, -1) if key[:n] in self.origins)
        return BadInput(f"{origin}: {'.'.join(key)}: {message}")

    def is_own(self, key: Key) -> bool:
        """Whether the last word on it came from the user."""
        return key in self.origins and self.origins[key] not in self.shipped

    def _add(self, table: dict[str, Any], origin: str, *, patch_limits: bool) -> None:
        self._merge(self.table, {k: v for k, v in table.items() if k not in _BY_METRIC}, (), origin)
        for section in _BY_METRIC:
            merged = self.table.setdefault(section, {})
            for name, value in self._by_metric(section, table.get(section, {}), origin).items():
                old = merged.get(name)
                if section == "metrics" and isinstance(old, dict) and isinstance(value, dict):
                    value = old | value
                elif section == "limits":
                    value = self._limit(name, old, value, origin, patch=patch_limits)
                merged[name], self.origins[section, name] = value, origin

    def _limit(self, name: str, old: Any, typed: Any, origin: str, *, patch: bool) -> Any:
        """What becomes of the limit so far."""
        where, methods, shipped = f"{origin}: limits.{name}", amending.methods(old), not self.is_own(("limits", name))
        source = "--hw-set" if origin.startswith("--hw-set=") else Path(origin).name
        if amending.asks_to_amend(typed):
            try:
                return amending.amended(old, typed, source, shipped=shipped)
            except ValueError as error:
                raise BadInput(f"{where}: {error}") from None
        if patch and old:
            limit = amending.patched(old, typed, source, shipped=shipped)
            one_figure = isinstance(old, list) and len(old) > 1 and bool(methods and typed.keys() & {"min", "max"})
        else:
            limit, one_figure = typed, amending.drops_methods(old, typed) and origin not in self.shipped
            self.warnings.pop(name, None)
        if one_figure:
            self.warnings[name] = (
                f"{source}: limits.{name} now holds one figure against every method, where the limit before it was "
                f"written for {' and '.join(methods)}. To change only a figure, write "
                f'{{ min = ..., amend = true, when.method = "{methods[0]}" }}; `when = {{}}` says that all are meant.'
            )
        return limit

    def _merge(self, into: dict[str, Any], table: dict[str, Any], above: Key, origin: str) -> None:
        for name, value in table.items():
            key = (*above, name)
            self.origins[key] = origin
            if not isinstance(value, dict):
                if isinstance(into.get(name), dict):
                    self.origins = {k: o for k, o in self.origins.items() if k == key or k[: len(key)] != key}
                into[name] = None if value is False and above == ("expect",) else value
                continue
            if not isinstance(into.get(name), dict):
                by_level = name in into and value.keys() <= set(LEVELS)
                into[name] = dict.fromkeys(LEVELS, into[name]) if by_level else {}
            self._merge(into[name], value, key, origin)

    def _by_metric(self, section: str, table: Any, origin: str) -> dict[str, Any]:
        """Key a section by whole metric name, however its dotted keys were quoted."""
        if not isinstance(table, dict):
            raise BadInput(f"{origin}: {section}: must be a table, such as [{section}]")
        known = {*registry().metrics, *self.table["metrics"]}
        found: dict[str, Any] = {}
        for name, value, is_member in _walk(table, "", _MEMBERS[section], set() if section == "metrics" else known):
            where = f"{origin}: {section}.{name}"
            if section == "metrics":
                _check_custom_name(name, known | set(found), where)
            elif name not in known:
                declare = "; declare it under [metrics]" if name.startswith(schema.CUSTOM_PREFIX) else ""
                raise BadInput(f"{where}: unknown metric{declare or nearest_hint(name, known)}")
            if name not in found:
                found[name] = value
            elif is_member and isinstance(found[name], dict) and not found[name].keys() & value.keys():
                found[name] = found[name] | value
            else:
                raise BadInput(f"{where}: is given twice")
        return found


def _walk(table: dict[str, Any], prefix: str, members: set[str], known: set[str]) -> Iterator[tuple[str, Any, bool]]:
    for key, value in table.items():
        name = prefix + key
        metric, _, last = name.rpartition(".")
        is_branch = isinstance(value, dict) and value and not value.keys() & members
        if name in known:
            yield name, value, False
        elif last in members or metric in known:
            yield metric, {last: value}, True
        elif is_branch and (known or any(isinstance(inner, dict) for inner in value.values())):
            yield from _walk(value, f"{name}.", members, known)
        else:
            yield name, value, False


def _check_custom_name(name: str, known: set[str], where: str) -> None:
    if not _CUSTOM_NAME.fullmatch(name):
        raise BadInput(f"{where}: a site's metric is named like custom.name, with no segment min or max")
    for other in known:
        if other.startswith(f"{name}.") or name.startswith(f"{other}."):
            raise BadInput(f"{where}: conflicts with {other}, since one name begins the other")
