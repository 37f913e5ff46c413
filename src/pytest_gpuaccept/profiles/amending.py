"""Change part of an inherited limit, and notice where a new one forgets what the old one was written for."""

from typing import Any

AMEND = "amend"


def entries(typed: Any) -> list[Any]:
    return typed if isinstance(typed, list) else [typed]


def asks_to_amend(typed: Any) -> bool:
    return any(isinstance(entry, dict) and AMEND in entry for entry in entries(typed))


def amended(old: Any, typed: Any, source: str, *, shipped: bool) -> list[Any]:
    """Each entry of `typed` changes the one old entry that its `when` picks."""
    if not old:
        raise ValueError("there is no inherited limit to amend")
    limits = [*entries(old)]
    for entry in entries(typed):
        if not isinstance(entry, dict) or entry.get(AMEND) is not True:
            raise ValueError("write amend = true in every entry, or in none")
        picks = _when(entry)
        found = [at for at, one in enumerate(limits) if all(_when(one).get(key) == picks[key] for key in picks)]
        found = [at for at in found if _when(limits[at]) == picks and "when" in entry] or found
        if len(found) != 1:
            choices = " or ".join(f"when = {_inline(_when(one))}" for one in limits)
            raise ValueError(f"say which inherited entry to amend: {choices}")
        members = {key: value for key, value in entry.items() if key not in (AMEND, "when")}
        limits[found[0]] = patched(limits[found[0]], members, source, shipped=shipped)
    return limits


def patched(old: Any, members: dict[str, Any], source: str, *, shipped: bool) -> Any:
    if isinstance(old, list):
        return [patched(limit, members, source, shipped=shipped) for limit in old]
    kept = old if isinstance(old, dict) else {}
    if members.keys() & {"min", "max"}:
        # The old source vouches for the old figure only, and a user's figure binds unless the user says otherwise.
        kept = {key: value for key, value in kept.items() if not (shipped and key == "optional")} | {"source": source}
    return kept | members


def methods(typed: Any) -> list[str]:
    return list(dict.fromkeys(str(method) for entry in entries(typed) if (method := _when(entry).get("method"))))


def drops_methods(old: Any, typed: Any) -> bool:
    """`when = {}` says that every method is meant."""
    for_any_method = any(isinstance(entry, dict) and entry.get("when") == {} for entry in entries(typed))
    return bool(methods(old)) and typed is not False and not methods(typed) and not for_any_method


def _when(entry: Any) -> dict[str, Any]:
    return entry["when"] if isinstance(entry, dict) and isinstance(entry.get("when"), dict) else {}


def _inline(when: dict[str, Any]) -> str:
    members = (f'{key} = "{value}"' if isinstance(value, str) else f"{key} = {value}" for key, value in when.items())
    return f"{{ {', '.join(members)} }}" if when else "{}"
