"""Each way of installing, into an environment whose torch is a vendor's and has to stay."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from running import ROOT, Acceptance, user_environment

VENDORS_TORCH = "Metadata-Version: 2.1\nName: torch\nVersion: 2.1.0a0+das.opt1.dtk2404\n"
OPTIONS = ("--hw-profile=cpu", "-k", "test_processors", "--hw-lang=zh")


def run(*command, **how):
    subprocess.run(list(map(str, command)), check=True, env=user_environment(), **how)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheelhouse")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def ids(tmp_path_factory, preloaded):
    """As the checkout gives them."""
    in_checkout = Acceptance(tmp_path_factory.mktemp("checkout"), *OPTIONS, env=preloaded).wait()
    assert in_checkout.verdict == "PARTIAL"
    return [case["id"] for case in in_checkout.record["cases"]]


@pytest.fixture
def vendors_image(tmp_path):
    """Has the other dependencies already, from this environment, so that no test needs a network."""
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "image")
    packages = next(tmp_path.glob("image/lib/*/site-packages"))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "gpuaccept" not in entry.name and not entry.name.startswith(("torch", "__pycache__")):
            (packages / entry.name).symlink_to(entry)
    (packages / "torch-2.1.0a0.dist-info").mkdir()
    (packages / "torch-2.1.0a0.dist-info/METADATA").write_text(VENDORS_TORCH)
    return tmp_path / "image/bin/python", packages


def git_url(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    copy = tmp_path / "repository"
    for name in ("src", "hwprofiles"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    for words in (["init", "-q"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "all"]):
        run("git", *words, cwd=copy)
    return f"git+{copy.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "wheelhouse", "git"])
def test_it_installs_beside_a_vendors_torch_with_the_same_ids(source, wheel, ids, vendors_image, tmp_path, dock):
    python, packages = vendors_image
    wanted = {"wheel": [wheel], "wheelhouse": ["--find-links", wheel.parent, "pytest-gpuaccept"]}.get(source)
    run(
        python,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-index",
        "--no-compile",
        *wanted or ["--no-build-isolation", git_url(tmp_path)],
    )

    installed = Acceptance(dock, *OPTIONS, python=python).wait()
    assert installed.verdict == "PARTIAL"
    assert installed.record["software"]["torch"] == "2.1.0a0+das.opt1.dtk2404"
    assert [path.name for path in packages.glob("torch*")] == ["torch-2.1.0a0.dist-info"]
    assert (packages / "pytest_gpuaccept/groups/host/__pycache__").is_dir()
    # This image's torch cannot run a workload, so the files that only workers import are looked for.
    sources = (path for path in (ROOT / "src").rglob("*.*") if path.is_file() and "__pycache__" not in path.parts)
    assert [path for path in sources if not (packages / path.relative_to(ROOT / "src")).is_file()] == []
    assert [case["id"] for case in installed.record["cases"]] == ids
    run(python.with_name("gpuaccept"), "profiles", "z100", stdout=subprocess.DEVNULL)


def test_a_user_who_is_not_root_learns_what_needed_it(server, accept, tmp_path):
    """Root without its capabilities is refused these files as any user is, and can still read the checkout."""
    for name in ("sys/class/dmi/id/chassis_serial", "dev/kmsg"):
        (server.root / name).chmod(0)
    launcher = tmp_path / "unprivileged"
    dropping = "setpriv --bounding-set=-all --inh-caps=-all" * (os.geteuid() == 0)
    if dropping and (not shutil.which("setpriv") or subprocess.run([*dropping.split(), "true"]).returncode):
        pytest.skip("root cannot give up its capabilities here")
    launcher.write_text(f'#!/bin/sh\nexec {dropping} {sys.executable} "$@"\n')
    launcher.chmod(0o755)
    ended = accept(server, "--hw-gpus=3", "-k", "health or test_chassis", python=launcher, own_processes=True)

    assert ended.verdict == "PARTIAL"
    assert "Only root can read the chassis serial" in ended.output
    assert "Permission denied). Run as root" in ended.output
