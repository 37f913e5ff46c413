"""Load a profile with its ancestors and overrides, and write one back as TOML."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w

from pytest_gpuaccept.core import BadInput
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.profiles.files import locate, read_table
from pytest_gpuaccept.profiles.layers import Layers
from pytest_gpuaccept.profiles.resolving import resolve


def load_profile(
    reference: str, overrides: Sequence[str] = (), folder: Path = Path(), *, any_count: bool = False
) -> Profile:
    """With `any_count`, the files' expect.gpu_count is dropped; an override can still set one."""
    path = locate(reference, folder)
    layers = Layers()
    for origin, table in _ancestry(path).items():
        layers.add_file(table, str(origin))
    if any_count:
        layers.table.get("expect", {}).pop("gpu_count", None)
    for override in overrides:
        layers.add_override(override)
    return resolve(layers, path.stem)


def as_toml(profile: Profile) -> str:
    """A file that loads as the same profile, with nothing left to inherit."""
    table = profile.model_dump(by_alias=True, exclude_none=True, exclude={"name", "limits"})
    limits = table["limits"] = {}
    for metric, stated in profile.limits.items():
        entries = [limit.model_dump(exclude_defaults=True) for limit in stated]
        limits[metric] = entries[0] if len(entries) == 1 else entries or False
    return tomli_w.dumps(table)


def _ancestry(path: Path, children: tuple[Path, ...] = ()) -> dict[Path, dict[str, Any]]:
    """Each file's table, ancestors first. One that two parents share comes once, before both."""
    table = read_table(path)
    typed = table.pop("extends", [])
    tables: dict[Path, dict[str, Any]] = {}
    for parent in typed if isinstance(typed, list) else [typed]:
        if not isinstance(parent, str):
            raise BadInput(f"{path}: extends: must be one name or path, in quotes, or a list of them")
        try:
            found = locate(parent, path.parent)
        except BadInput as error:
            raise BadInput(f"{path}: extends: {error}") from None
        if found in (*children, path):
            cycle = " -> ".join(file.name for file in (*children, path, found))
            raise BadInput(f"{path}: extends: the profiles form a cycle: {cycle}")
        tables |= _ancestry(found, (*children, path))
    return tables | {path: table}
