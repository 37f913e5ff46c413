"""A saved run is evidence for a profile only where it ran that profile's loads."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from pytest_gpuaccept.core import HOST, LEVELS, Level, Message, msg, registry
from pytest_gpuaccept.core.profile import Profile, Workload
from pytest_gpuaccept.core.record import Case, Run
from pytest_gpuaccept.core.settings import Table

_UNSET = msg("unset")


def other_settings(run: Run, case: Case) -> list[Message]:
    """Each setting that shaped the case's load, and that the profile wants otherwise."""
    if not run.rejudged or case.site or case.group not in registry().groups:
        return []
    check = registry().checks.get(case.check)
    if (patterns := check.settings if check else None) is None:
        patterns = tuple(f"workload.{table}.*" for table in registry().groups[case.group].settings)
    found = (
        msg("{key} was {was}, not {wanted}", key=key, was=was, wanted=wanted)
        for card in case.cards or [HOST]
        for key, (was, wanted) in changed_settings(run, card).items()
        if any(fnmatchcase(key, pattern.format(variant=case.variant)) for pattern in patterns)
    )
    return list(dict.fromkeys(found))


def changed_settings(run: Run, card: str) -> dict[str, tuple[str, str]]:
    """By key, the value with which the card ran, and the profile's. A contract need not repeat the site's keys."""
    profile = run.profile_of(card)
    changed = dict(differences("workload", run.workload_of(card), profile.workload, run.level))
    if run.rejudged and (site := run.rejudged.site) and site != profile.site:
        # A tool that the run did not name differs as a whole, and from the defaults with which it ran.
        with_defaults = site.model_copy(update={"tools": {name: site.tool(name) for name in profile.site.tools}})
        for ran in (site, with_defaults):
            of_site = differences("site", ran, profile.site, run.level)
            changed |= {key: values for key, values in of_site if values[1] and values[1] is not _UNSET}
    return changed


def with_former_defaults(profile: Profile, saved: Run, card: str = HOST) -> Profile:
    """A default that has been shortened since does not make `saved` a run with other settings."""
    return profile.model_copy(update={"workload": _with_former_defaults(profile.workload, saved.workload_of(card))})


def comparable_workload(run: Run, card: str | None) -> Workload:
    """The same whether it ran with today's defaults or the longer ones before them, whose figures agree."""
    return _with_former_defaults(run.workload_of(card), None)


def _with_former_defaults(workload: Workload, ran: Workload | None) -> Workload:
    tables = {
        key: table.with_former_defaults(ran and getattr(ran, key))
        for key, table in workload
        if isinstance(table, Table) and table.former_defaults
    }
    return workload.model_copy(update=tables)


def differences(key: str, one: Any, other: Any, level: Level) -> Iterator[tuple[str, tuple[str, str]]]:
    """Of two tables, at one level: each key that differs, with its two values."""
    if one == other:
        return
    one, other = _at(one, level), _at(other, level)
    if isinstance(one, dict) and isinstance(other, dict):
        for inner in one | other:
            yield from differences(f"{key}.{inner}", one.get(inner), other.get(inner), level)
    elif one != other:
        yield key, (_shown(one), _shown(other))


def _at(value: Any, level: Level) -> Any:
    value = value.model_dump(by_alias=True) if isinstance(value, Table) else value
    return value[level] if isinstance(value, dict) and value.keys() == set(LEVELS) else value


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return " ".join(filter(None, map(_shown, value.values() if isinstance(value, dict) else value)))
    return _UNSET if value is None else f"{value:g}" if isinstance(value, float) else str(value)
