"""Unpack what a host sent. Only plain files with plain names are written, so nothing can land outside the folder."""

import re
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import IO

from pytest_gpuaccept.core import GIB
from pytest_gpuaccept.reports.checksums import changed_files

MAX_BYTES = 8 * GIB
_MAX_FILES = 10_000
_NAME = re.compile(r"run((?:/\w[\w.:+=-]*){1,4})")


def unpack(archive: IO[bytes], folder: Path) -> None:
    """`folder` is new. If the archive is refused, it is removed, and a ValueError says why."""
    try:
        _unpack(archive, folder)
        if changed := changed_files(folder):
            raise ValueError(f"{changed[0]} does not match its checksum")
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise ValueError(str(error)) from None


def _unpack(archive: IO[bytes], folder: Path) -> None:
    size = 0
    with tarfile.open(fileobj=archive, mode="r|gz") as members:
        for count, member in enumerate(members):
            # A killed run can leave the draft of a file, whose name begins with a dot.
            if member.isdir() or re.fullmatch(r"run/\.\w[\w.]*", member.name):
                continue
            if not (member.isreg() and (name := _NAME.fullmatch(member.name))):
                raise ValueError(f"{member.name!r} is not a plain file of a run")
            if (size := size + member.size) > MAX_BYTES or count > _MAX_FILES:
                raise ValueError("too large for a run folder")
            path, content = folder / name[1].lstrip("/"), members.extractfile(member)
            assert content
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                shutil.copyfileobj(content, file)
