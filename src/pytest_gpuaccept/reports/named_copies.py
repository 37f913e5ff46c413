"""The files that --junitxml and --html name, found before the command line is known to be valid.

Every pytest run imports this, so it stays free of dependencies.
"""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_OUR_MARK = re.compile(rb'name="gpuaccept"|#gpuaccept')


class NamedCopies(NamedTuple):
    junit: Path | None
    page: Path | None

    def are_of_an_acceptance(self) -> bool:
        for path in filter(None, self):
            with path.open("rb") as file:
                if _OUR_MARK.search(file.read(4096)):
                    return True
        return False


def copy_path(typed: str) -> Path:
    """As pytest reads these options."""
    return Path(os.path.expandvars(typed)).expanduser().absolute()


def earlier_copies(arguments: Sequence[str]) -> NamedCopies:
    """Those that exist already, and are no part of a saved run."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--junitxml", "--junit-xml", nargs="?")
    parser.add_argument("--html", nargs="?")
    named, others = parser.parse_known_args(arguments)

    def earlier(typed: str | None) -> Path | None:
        try:
            return path if typed and (path := copy_path(typed)).is_file() and not _is_saved(path, others) else None
        except (OSError, RuntimeError):
            # The command itself says what is wrong with the path.
            return None

    return NamedCopies(earlier(named.junitxml), earlier(named.html))


def _is_saved(file: Path, arguments: Sequence[str]) -> bool:
    """Whether it is an input of the command, or lies in a run's own folder."""
    file, given = file.resolve(), {Path(argument).resolve() for argument in arguments}
    with_a_record = (folder for folder in file.parents if (folder / "run.json").is_file())
    return file in given or any(
        folder in given or (folder / "evidence").is_dir() or (folder / "SHA256SUMS").is_file()
        for folder in with_a_record
    )
