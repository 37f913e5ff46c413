"""Open the record of an earlier run."""

import json
from pathlib import Path

from pydantic import ValidationError

from pytest_gpuaccept.model.faults import BadInput
from pytest_gpuaccept.model.record import RECORD_FORMAT, Run
from pytest_gpuaccept.model.text import decode_text


def load_run(given: Path) -> Run:
    """`given` is a run folder, or its run.json."""
    path = given / "run.json" if given.is_dir() else given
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
        return Run.model_validate(table)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BadInput(f"{path}: the record is damaged, or from a newer version: {where}: {first['msg']}") from None
