"""Find the runs that some paths stand for."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_gpuaccept.core import NO_MESSAGE, BadInput, Message, msg
from pytest_gpuaccept.fleet.manifest import MANIFEST, load_manifest

_MAX_DEPTH = 4


class FoundRun(NamedTuple):
    record: Path | None
    # From fleet.json; otherwise the record has it.
    name: str | None = None
    trouble: Message = NO_MESSAGE
    # What the host printed, where it left no run.
    console: Path | None = None


def find_runs(paths: Sequence[Path]) -> list[FoundRun]:
    """Each path is a run folder, its run.json, a fleet's folder, or a folder of any of these."""
    found: dict[object, FoundRun] = {}
    for path in paths:
        if not (below := list(_below(path.resolve(), _MAX_DEPTH)) if path.exists() else []):
            why = "there is no run.json in it" if path.exists() else "No such file or directory"
            raise BadInput(f"{path}: {why}; give a run folder, such as gpuaccept-reports/latest")
        for one in below:
            # `latest` points at a folder that a wildcard has matched too.
            found.setdefault(one.record or one, one)
    return list(found.values())


def _below(path: Path, depth: int) -> Iterator[FoundRun]:
    if path.is_file():
        yield from _fleet_runs(path.parent) if path.name == MANIFEST else [FoundRun(path)]
    elif (path / MANIFEST).is_file():
        yield from _fleet_runs(path)
    elif (path / "run.json").is_file() or (path / "telemetry.csv").is_file():
        yield FoundRun(path / "run.json")
    elif depth and path.is_dir():
        for child in sorted(child.resolve() for child in path.iterdir() if child.is_dir()):
            yield from _below(child, depth - 1)


def _fleet_runs(folder: Path) -> Iterator[FoundRun]:
    manifest = load_manifest(folder)
    for name, state in manifest.hosts.items():
        run, trouble = state.amended or state.run, state.trouble
        if state.finished and not manifest.tested_between:
            trouble = msg("the tests between hosts did not finish")
        yield FoundRun(folder / run / "run.json" if run else None, name, trouble, folder / f"hosts/{name}/console.txt")
