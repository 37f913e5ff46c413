"""SHA256SUMS, as `sha256sum -c` reads it."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_gpuaccept.core import MIB, BadInput, Message, msg
from pytest_gpuaccept.core.input_limits import CHECKSUMS, TELEMETRY, check_size, read_bytes
from pytest_gpuaccept.core.text import decode_text

SUMS = "SHA256SUMS"
_LINE = re.compile(r"(\\?)([0-9a-fA-F]{64}) [ *](.+)")
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "\r"}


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


def has_sums(folder: Path) -> bool:
    return os.path.lexists(folder / SUMS)


def changed_files(folder: Path) -> list[Message]:
    """Why the folder does not match its sums, if it has any."""
    return Sums(folder).failures() if has_sums(folder) else []


class Sums:
    """The list in a folder, which may be damaged, or have passed through an editor."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._listed, self._damaged = folder, dict[str, set[str]](), False
        try:
            lines = decode_text(read_bytes(folder / SUMS, CHECKSUMS), errors="replace").split("\n")
        except BadInput:
            lines, self._damaged = [], True
        for line in (line for line in lines if line.strip() and not line.startswith("#")):
            if found := _LINE.fullmatch(line):
                name = re.sub(r"\\[\\nr]", lambda escape: _ESCAPES[escape[0]], found[3]) if found[1] else found[3]
                self._listed.setdefault(posixpath.normpath(name), set()).add(found[2].lower())
            else:
                self._damaged = True

    def __contains__(self, name: str) -> bool:
        return name in self._listed

    def failures(self) -> list[Message]:
        damage = [msg("{file} cannot be read whole", file=SUMS)] * self._damaged
        return damage + [why for name in self._listed for why in self.check(name, self._folder / name)]

    def check(self, name: str, path: Path) -> Iterator[Message]:
        """Yields why the file is not the one listed under that name, if it is not."""
        try:
            check_size(path, TELEMETRY)
            if name not in self:
                yield msg("{file} is not listed", file=name)
            # Nothing outside the folder is opened, wherever a listed name may point.
            elif name.startswith(("/", "../")) or not path.is_file():
                yield msg("{file} is missing", file=name)
            elif self._listed[name] != {digest(path)}:
                yield msg("{file} was changed", file=path.relative_to(self._folder).as_posix())
        except (OSError, BadInput):
            yield msg("{file} cannot be read whole", file=name)


def _line(summed: str, name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return "\\" * (escaped != name) + f"{summed}  {escaped}\n"
