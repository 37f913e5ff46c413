"""Saved runs for tests that need no live one."""

import lzma
import os
import pickle
import shutil

import pytest
import xmlschema

from pytest_gpuaccept.core.record_file import decode_run, load_run
from pytest_gpuaccept.evaluation.verdict import evaluate
from pytest_gpuaccept.profiles.loading import as_toml
from pytest_gpuaccept.reports.folder import Copies, RunFolder
from running import ROOT

# The folder of a run by 0.2.0, less its pages.
REAL_H100 = ROOT / "tests/data/real-h100"


def accepted_run():
    """A whole acceptance of a real H100."""
    run = load_run(REAL_H100)
    # Records that are opened share equal profiles, and the tests change theirs.
    run.profile = pickle.loads(pickle.dumps(run.profile))
    run.card_profiles = {name: pickle.loads(pickle.dumps(one)) for name, one in run.card_profiles.items()}
    return run.replace(strict=False)


def released(name):
    """The text of a record that a released version saved."""
    return lzma.decompress((ROOT / f"tests/data/released/{name}.json.xz").read_bytes())


def released_run(name):
    return decode_run(released(name))


def set_value(run, metric, value, subject="gpu0"):
    for measured in run.measurements:
        if (measured.metric, measured.subject) == (metric, subject):
            measured.value = value
            return run
    raise LookupError(metric)


def save(run, parent, language="en"):
    """As a live run leaves it."""
    folder = RunFolder(parent, run.host, run.started, Copies())
    shutil.copyfile(REAL_H100 / "telemetry.csv", folder.path / "telemetry.csv")
    folder.keep_evidence("dcgmi.txt", "raw output\n")
    folder.finish(evaluate(run), language)
    return folder.path


def validate_junit(text):
    if not (schema := os.environ.get("JUNIT_XSD")):
        pytest.skip("JUNIT_XSD does not name junit-10.xsd, which is in pytest's source distribution")
    xmlschema.XMLSchema(schema).validate(text)


def profile_like(run, folder, more=""):
    """The option for the run's own profile, with more keys on top."""
    (folder / "as-run.toml").write_text(as_toml(run.profile))
    (folder / "other.toml").write_text(f'extends = "as-run.toml"\n{more}\n')
    return f"--hw-profile={folder / 'other.toml'}"
