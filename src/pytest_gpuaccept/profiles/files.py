"""Find a profile's file and read its TOML."""

import re
import sys
from pathlib import Path
from typing import Any

from pytest_gpuaccept.core import BadInput, input_limits, nearest_hint
from pytest_gpuaccept.core.text import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PACKAGE = Path(__file__).resolve().parents[1]
# In the wheel the profiles lie inside the package; in a checkout, beside src/.
SHIPPED = (_PACKAGE if (_PACKAGE / "hwprofiles").is_dir() else _PACKAGE.parents[1]) / "hwprofiles"
# Looked for first, since tomllib's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*"""
_DEEP_KEY = re.compile(rf"(?:{_KEY_PART}){{{input_limits.MOST_NESTING}}}")


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def locate(reference: str, folder: Path) -> Path:
    """The file that a shipped profile's name, or a path from `folder`, stands for."""
    name = reference.strip().lower().replace("_", "-")
    if name in shipped_names():
        return SHIPPED / f"{name}.toml"
    try:
        path = folder / Path(reference).expanduser()
        for candidate in (path, Path(f"{path}.toml")):
            if candidate.is_file():
                return candidate.resolve()
        input_limits.check_size(path, input_limits.PROFILE)
    except (OSError, RuntimeError, ValueError) as error:
        raise BadInput(f"cannot look for the profile '{reference}': {error}") from None
    if "/" in reference or name.endswith(".toml"):
        raise BadInput(f"there is no profile file {path}")
    raise BadInput(f"there is no profile named '{reference}'{nearest_hint(name, shipped_names())}")


def read_ancestry(path: Path) -> dict[Path, dict[str, Any]]:
    """Each file's table, ancestors first. One that two parents share is read once, and comes before both."""
    tables: dict[Path, dict[str, Any]] = {}
    sizes: list[int] = []

    def add(file: Path, children: tuple[Path, ...]) -> None:
        sizes.append(input_limits.check_values(table := read_table(file)))
        input_limits.check_count(f"{path}: extends", len(sizes), input_limits.MOST_PROFILE_FILES, "files")
        input_limits.check_count(f"{path}: extends", sum(sizes), input_limits.MOST_PROFILE_VALUES, "values")
        for parent in _parents(file, table.pop("extends", [])):
            if parent in (*children, file):
                cycle = " -> ".join(one.name for one in (*children, file, parent))
                raise BadInput(f"{file}: extends: the profiles form a cycle: {cycle}")
            if parent not in tables:
                add(parent, (*children, file))
        tables[file] = table

    add(path, ())
    return tables


def _parents(path: Path, typed: object) -> list[Path]:
    names: list[Any] = typed if isinstance(typed, list) else [typed]
    if not all(isinstance(name, str) for name in names):
        raise BadInput(f"{path}: extends: must be one name or path, in quotes, or a list of them")
    input_limits.check_count(f"{path}: extends", len(names), input_limits.MOST_PROFILE_FILES, "files")
    try:
        return [locate(name, path.parent) for name in dict.fromkeys(names)]
    except BadInput as error:
        raise BadInput(f"{path}: extends: {error}") from None


def read_table(path: Path) -> dict[str, Any]:
    try:
        table = _load(text := decode_text(input_limits.read_bytes(path, input_limits.PROFILE)))
    except UnicodeError:
        raise BadInput(f"{path}: the file's encoding is not known; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path}: {_explain(error, text)}") from None
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None
    if not table:
        raise BadInput(f"{path}: the file has no settings")
    return table


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself."""
    try:
        table = _load(f"value = {text}")
    except tomllib.TOMLDecodeError:
        if text.startswith(("{", "[")):
            raise ValueError(f'{text} is not valid TOML; text needs quotes, as in {{ min = "70%" }}') from None
        return text
    return table["value"] if len(table) == 1 else text


def _load(text: str) -> dict[str, Any]:
    if _DEEP_KEY.search(text):
        raise ValueError(input_limits.TOO_DEEP)
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise ValueError(input_limits.TOO_DEEP) from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:
        # Python itself refuses an integer of thousands of digits.
        raise ValueError(input_limits.TOO_LARGE) from None
    input_limits.check_values(table, input_limits.MOST_PROFILE_VALUES)
    return table


def _explain(error: ValueError, text: str) -> str:
    lines = text.rstrip().split("\n")
    position = re.search(r"line (\d+)", str(error))
    number = min(int(position[1]), len(lines)) if position else len(lines)
    repeated = re.search("overwrite|twice|Duplicate|redefine|mutate", str(error))
    what = "a key is given twice" if repeated else f"not valid TOML ({error})"
    return f"line {number}: {what}: {lines[number - 1].strip()[:200]}"
