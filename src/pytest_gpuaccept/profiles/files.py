"""Find a profile's file and read its TOML."""

import re
import sys
from pathlib import Path
from typing import Any

from pytest_gpuaccept.core import MIB, BadInput, nearest_hint
from pytest_gpuaccept.core.text import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PACKAGE = Path(__file__).resolve().parents[1]
# In the wheel the profiles lie inside the package; in a checkout, beside src/.
SHIPPED = (_PACKAGE if (_PACKAGE / "hwprofiles").is_dir() else _PACKAGE.parents[1]) / "hwprofiles"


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
    except (OSError, RuntimeError, ValueError) as error:
        raise BadInput(f"cannot look for the profile '{reference}': {error}") from None
    if "/" in reference or name.endswith(".toml"):
        raise BadInput(f"there is no profile file {path}")
    raise BadInput(f"there is no profile named '{reference}'{nearest_hint(name, shipped_names())}")


def read_table(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(MIB + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if len(raw) > MIB:
        raise BadInput(f"{path}: the file is over 1 MiB, too large for a profile")
    try:
        table = tomllib.loads(text := decode_text(raw))
    except UnicodeError:
        raise BadInput(f"{path}: the file's encoding is not known; save it as UTF-8") from None
    except RecursionError:
        raise BadInput(f"{path}: the tables are nested too deeply") from None
    except ValueError as error:
        raise BadInput(f"{path}: {_explain(error, text)}") from None
    if not table:
        raise BadInput(f"{path}: the file has no settings")
    return table


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself."""
    try:
        table = tomllib.loads(f"value = {text}")
    except (ValueError, RecursionError):
        if text.startswith(("{", "[")):
            raise ValueError(f'{text} is not valid TOML; text needs quotes, as in {{ min = "70%" }}') from None
        return text
    return table["value"] if len(table) == 1 else text


def _explain(error: ValueError, text: str) -> str:
    lines = text.rstrip().split("\n")
    position = re.search(r"line (\d+)", str(error))
    number = min(int(position[1]), len(lines)) if position else len(lines)
    repeated = re.search("overwrite|twice|Duplicate|redefine|mutate", str(error))
    what = "a key is given twice" if repeated else f"not valid TOML ({error})"
    return f"line {number}: {what}: {lines[number - 1].strip()[:200]}"
