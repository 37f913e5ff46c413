"""Open the record of an earlier run."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from pytest_gpuaccept.model.facts import FACTS
from pytest_gpuaccept.model.faults import BadInput
from pytest_gpuaccept.model.names import HOST
from pytest_gpuaccept.model.record import RECORD_FORMAT, Run
from pytest_gpuaccept.model.text import decode_text

_DAMAGED = "the record is damaged, or from a newer version"


def record_path(given: Path) -> Path:
    """`given` is a run folder, or its run.json."""
    return given / "run.json" if given.is_dir() else given


def load_run(given: Path) -> Run:
    path = record_path(given)
    try:
        table = json.loads(decode_text(path.read_bytes()))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; give a run folder, such as gpuaccept-reports/latest") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: this is cut off, or is not JSON ({error})") from None
    if not (isinstance(table, dict) and table.keys() >= {"format", "verdict", "measurements"}):
        raise BadInput(f"{path}: this is not the record of an acceptance")
    if isinstance(table["format"], int) and table["format"] > RECORD_FORMAT:
        raise BadInput(f"{path}: format {table['format']} is newer than this version reads; upgrade it")
    try:
        run = Run.model_validate(table)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BadInput(f"{path}: {_DAMAGED}: {where}: {first['msg']}") from None
    if flaw := next(_flaws(run), None):
        raise BadInput(f"{path}: {_DAMAGED}: {flaw}")
    return run


def _flaws(run: Run) -> Iterator[str]:
    """What the schema cannot see, and judging would stumble over or pass in silence."""
    cases = {case.id for case in run.cases}
    for measured in run.measurements:
        if measured.metric not in run.profile_of(measured.card).catalogue:
            yield f"it holds the unknown metric {measured.metric}"
        elif measured.check not in cases:
            yield f"{measured.metric} belongs to no case"
        elif not all(math.isfinite(one or 0) for one in (measured.value, measured.reference, *(measured.others or ()))):
            yield f"{measured.metric} is not a finite number"
    yield from (f"it holds the unknown fact {seen.fact}" for seen in run.observations if seen.fact not in FACTS)
    for profile in (run.profile, *run.card_profiles.values()):
        yield from (f"it limits the unknown metric {name}" for name in profile.limits if name not in profile.catalogue)
    if run.rejudged and HOST not in run.rejudged.workloads:
        yield "it does not say what ran"
