"""Only a vendor's own package knows its name. All other code asks the card's vendor object."""

import ast

import pytest

from pytest_gpuaccept.installed import VENDORS
from running import ROOT

SOURCE = ROOT / "src/pytest_gpuaccept"
# Also a device of torch's, a profile and a cgroup controller, so it counts only beside a vendor.
AMBIGUOUS = {"cpu"}


def names_in(tree):
    return {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node.value in VENDORS}


def names_a_vendor(node):
    if isinstance(node, ast.Compare | ast.Match):
        return bool(names_in(node)) and "vendor" in ast.unparse(node)
    return isinstance(node, ast.Constant) and bool(names_in(node) - AMBIGUOUS)


def offending_lines(source):
    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if names_a_vendor(node)})


@pytest.mark.parametrize(
    ("source", "offends"),
    [
        ('card.vendor == "nvidia"', True),
        ('device.vendor.name in ("cpu",)', True),
        ('{"hygon": "hy-smi"}[maker]', True),
        ('match card.vendor:\n  case "cpu": pass', True),
        ('profile.device == "cpu"', False),
        ("rule.vendor == card.vendor", False),
    ],
)
def test_a_vendors_name_is_recognised(source, offends):
    assert bool(offending_lines(source)) == offends


def test_no_file_outside_vendors_names_a_vendor():
    files = {*SOURCE.rglob("*.py")} - {*SOURCE.glob("vendors/**/*.py"), SOURCE / "installed.py"}
    assert len(files) > 100
    assert [f"{file}:{line}" for file in sorted(files) for line in offending_lines(file.read_text())] == []
