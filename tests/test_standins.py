"""The stand-ins replace the outer edge, so that the tests run all of the product's own code."""

import ast

import pytest

from running import TESTS

SOURCES = sorted((TESTS / "standins").rglob("*.py"))
# They name modules, to import them ahead of time and to recognise a command line.
FORK_SERVER = {"fork_server.py", "fork_client.py", "sitecustomize.py"}

LOOKS_FOR_PATCHES = """
import sys
import time

def look():
    from pytest_gpuaccept.workloads.device import current

    modules = [module for name, module in sys.modules.items() if name.startswith("pytest_gpuaccept")]
    values = [value for module in modules for value in vars(module).values()]
    classes = [value for value in values if isinstance(value, type) and value.__module__.startswith("pytest_gpuaccept")]
    values += [value for owner in classes for value in vars(owner).values()]
    foreign = [one for one in values if callable(one) and str(getattr(one, "__module__", "")).startswith("standins")]
    return type(current()).__name__, [repr(value) for value in foreign if value is not time.perf_counter]

def test_patches(gpu):
    assert gpu.run(look) == ("CudaDevice", [])
"""


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_no_stand_in_imports_or_names_the_product(source):
    text = source.read_text()
    imports = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not [line for line in map(ast.unparse, imports) if "pytest_gpuaccept" in line]
    assert source.name in FORK_SERVER or "pytest_gpuaccept" not in text


def test_a_worker_runs_the_products_own_cuda_device_and_nothing_of_it_is_patched(server, accept, site):
    run = accept(server, site(LOOKS_FOR_PATCHES), "--hw-gpus=0", "-k", "test_patches")
    assert (run.verdict, run.failures()) == ("PARTIAL", {})
    assert [case.get("name") for case in run.junit_cases()] == ["test_patches[gpu0]"]
