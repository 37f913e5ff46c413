"""SHA256SUMS, as `sha256sum -c` reads it."""

import hashlib
import re
from pathlib import Path

from pytest_gpuaccept.core import MIB

SUMS = "SHA256SUMS"


def files_of(folder: Path) -> list[str]:
    """Plain files only, by their paths from the folder."""
    found = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def digest(path: Path) -> str:
    summed = hashlib.sha256()
    with path.open("rb") as file:
        while part := file.read(MIB):
            summed.update(part)
    return summed.hexdigest()


def listing(folder: Path) -> str:
    return "".join(_line(digest(folder / name), name) for name in files_of(folder) if name != SUMS)


def changed_files(folder: Path) -> list[str]:
    """Those that the folder's sums list, and that are gone or no longer match."""
    if not (folder / SUMS).is_file():
        return []
    listed = re.findall(r"^([0-9a-f]{64}) [ *](.+?)\r?$", (folder / SUMS).read_text(errors="replace"), re.MULTILINE)
    present = set(files_of(folder))
    return [name for summed, name in listed if name not in present or digest(folder / name) != summed]


def _line(summed: str, name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n")
    return "\\" * (escaped != name) + f"{summed}  {escaped}\n"
