"""A pytest plugin that tells a test, by files in the working folder, how far a run has come."""

import os
from pathlib import Path

import pytest


def pytest_load_initial_conftests():
    Path("pid.new").write_text(str(os.getpid()))
    Path("pid.new").rename("pid")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish():
    Path("ending").touch()
    return (yield)
