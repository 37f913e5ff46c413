"""The pipeline's shell step, in the environment that Jenkins' documentation says that it gets."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from running import ROOT, TESTS, python_path, user_environment

PIPELINE = (ROOT / "Jenkinsfile").read_text().replace("${env.BUILD_NUMBER}", "7")
DEFAULTS = dict(re.findall(r"string\(name: '(\w+)', defaultValue: '(.*?)'", PIPELINE))


@pytest.fixture
def build(server, dock, preloaded):
    def build(selected, **parameters):
        """Only the `environment` block exports a parameter, as on a first build. Jenkins drops an empty variable."""
        params = DEFAULTS | parameters
        exported = {
            name: params[key] for name, key in re.findall(r'(\w+) = "\$\{params\.(\w+)\}"', PIPELINE) if params[key]
        }
        env = user_environment() | preloaded | server.env | exported | {"BUILD_NUMBER": "7"}
        env |= {"PYTHONPATH": python_path(TESTS / "standins/boot", TESTS), "GPUACCEPT_STANDIN": str(server.save())}
        env["PYTEST_ADDOPTS"] = f"--hw-sysroot={server.root} {selected}"
        command = shlex.quote(sys.executable) + re.search(r"sh 'python3(.*)'", PIPELINE)[1]
        status = subprocess.run(["sh", "-e", "-c", command], cwd=dock, env=env, check=False).returncode
        return status, json.loads((dock / "acceptance/7/latest/run.json").read_text())

    return build


def test_a_first_build_runs_the_default_profile_and_fails_where_it_is_only_partial(build, dock):
    status, record = build("-k test_gpu_count")
    assert (status, record["verdict"], record["profile"]["name"]) == (1, "PARTIAL", "h100-sxm-x8")
    assert record["profile"]["site"]["rdma_peer"] is None
    assert len(list(dock.glob(re.search(r'testResults: "(.*?)"', PIPELINE)[1]))) == 1
    assert list(dock.glob(re.search(r'artifacts: "(.*?)"', PIPELINE)[1] + "/report.html"))


def test_the_peer_reaches_the_run(build, dock):
    (dock / "our site.toml").write_text('extends = "h100-sxm"\nrequire = ["inventory"]\nexpect.gpu_count = 8')
    status, record = build("-m inventory", PROFILE="our site.toml", RDMA_PEER="node08")
    assert record["profile"]["site"]["rdma_peer"] == "node08"
    # Naming the peer is no change to the profile, so only the selection keeps this run from passing.
    assert (status, [line.partition(":")[0] for line in record["not_covered"]]) == (1, ["deselected cases"])
