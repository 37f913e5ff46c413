"""The cards' workers import what training needs while the host is measured."""

import os
from types import SimpleNamespace

import pytest

from pytest_gpuaccept.core.record import Case
from pytest_gpuaccept.groups.training.plugin import pytest_gpuaccept_start
from pytest_gpuaccept.system.processors import Allowance
from running import needs_torch

SITE_CHECK = """
import time

def has(module):
    import sys
    return module in sys.modules

def test_ahead(gpu, judge):
    assert not gpu.run(has, "wave")
    gpu.device.start_worker("torch.no_such_part", "wave")
    assert any(time.sleep(0.1) or gpu.run(has, "wave") for _ in range(600))
"""


@pytest.mark.parametrize(
    ("cpus", "quota", "check", "count"),
    [(16, None, "test_training", 2), (15, None, "test_training", 0), (64, 15, "test_training", 0), (16, None, "", 0)],
)
def test_only_for_training_and_with_processors_to_spare(monkeypatch, cpus, quota, check, count):
    asked = []
    monkeypatch.setattr(Allowance, "cpus", lambda _: quota)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cpus)))
    node = SimpleNamespace(devices=dict.fromkeys("ab", SimpleNamespace(start_worker=asked.append)))
    pytest_gpuaccept_start(node, [Case(id="one", check=check)])
    assert asked == ["torch._dynamo"] * count


@needs_torch
def test_a_part_that_this_torch_lacks_is_passed_over(server, accept, site):
    assert accept(server, "--hw-gpus=0", site(SITE_CHECK), "-k", "test_ahead").verdict == "PARTIAL"
