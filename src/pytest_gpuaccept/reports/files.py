"""Make folders and write files so that no result overwrites another, and none is ever half there."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TextIO

from pytest_gpuaccept.core import BadInput, cannot_write


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A reader, or a power cut, finds the old file or the new, never a part of one."""
    if path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8") as device:
            yield device
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_file(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def new_folder(parent: Path, owner: str, time: datetime, files: Mapping[str, str] | None = None) -> Path:
    """It appears with all of `files` in it, so that no kill leaves it without them."""
    name = f"{re.sub(r'[^A-Za-z0-9_.-]', '_', owner)}-{time:%Y%m%d-%H%M%S}"
    parent.mkdir(parents=True, exist_ok=True)
    if not files:
        return _take_free_name(parent, name, Path.mkdir)
    draft = _take_free_name(parent, f".{name}", Path.mkdir)
    try:
        for file, text in files.items():
            replace_file(draft / file, text)
        return _take_free_name(parent, name, draft.rename)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        raise


def _take_free_name(parent: Path, name: str, take: Callable[[Path], object]) -> Path:
    for number in count(1):
        path = parent / (name if number == 1 else f"{name}-{number}")
        try:
            if not os.path.lexists(path):
                take(path)
                break
        except OSError:
            # Another run may have taken it just now.
            if not os.path.lexists(path):
                raise
    return path


def point_latest_at(folder: Path) -> None:
    # Some file systems, such as a USB stick's, have no links.
    with suppress(OSError):
        link = folder.with_name(f".latest.{os.getpid()}")
        link.symlink_to(folder.name)
        link.replace(folder.with_name("latest"))


@contextmanager
def as_bad_input(option: str, path: Path) -> Iterator[None]:
    """A place that cannot be written to is the fault of the option that named it."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"{option}: {cannot_write(path, error).message}") from None
