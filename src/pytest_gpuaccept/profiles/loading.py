"""Load a profile with its ancestors and overrides, and write one back as TOML."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import tomli_w

from pytest_gpuaccept.core import BadInput
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.profiles.files import SHIPPED, locate, read_table, shipped_names
from pytest_gpuaccept.profiles.layers import Layers
from pytest_gpuaccept.profiles.resolving import resolve


def load_profile(
    reference: str, overrides: Sequence[str] = (), folder: Path = Path(), *, any_count: bool = False
) -> Profile:
    """With `any_count`, the files' expect.gpu_count is dropped; an override can still set one."""
    path = locate(reference, folder)
    layers = Layers()
    for origin, table in _ancestry(path).items():
        layers.add_file(table, str(origin), shipped=origin.parent == SHIPPED)
    if any_count:
        layers.table.get("expect", {}).pop("gpu_count", None)
    for override in overrides:
        layers.add_override(override)
    profile = resolve(layers, path.stem)
    if layers.shipped:
        return profile
    inherited = _copied_from_a_shipped_profile(profile) - set(layers.table.get("binding", ()))
    return profile.model_copy(update={"binding": [name for name in profile.binding if name not in inherited]})


@cache
def shipped_profiles() -> dict[str, Profile]:
    """Shared, so not to be changed."""
    return {name: load_profile(name) for name in shipped_names()}


def as_toml(profile: Profile) -> str:
    """A file that loads as the same profile, with nothing left to inherit."""
    table = profile.model_dump(by_alias=True, exclude_none=True, exclude={"name", "limits"})
    limits = table["limits"] = {}
    for metric, stated in profile.limits.items():
        entries = [limit.model_dump(exclude_defaults=True) for limit in stated]
        limits[metric] = entries[0] if len(entries) == 1 else entries or False
    return tomli_w.dumps(table)


def _copied_from_a_shipped_profile(profile: Profile) -> set[str]:
    """What `as_toml` wrote of a shipped profile is still inherited, for as long as it is unchanged, source and all."""
    stated = profile.stated.items()
    alike = (
        {name for name, value in stated if shipped.get(name) == value}
        for shipped in (one.stated for one in shipped_profiles().values())
    )
    # A key of [expect] has no source, and can agree by chance.
    return max((names for names in alike if names & profile.limits.keys()), key=len, default=set())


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
