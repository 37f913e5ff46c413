import json
import os
import re
import resource
import subprocess
import sys
from datetime import datetime

import pytest
from ClusterShell.NodeSet import NodeSet, NodeSetException, set_std_group_resolver, std_group_resolver
from ClusterShell.NodeUtils import GroupResolver, GroupSource
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core import BadInput
from pytest_gpuaccept.fleet import host_lists
from pytest_gpuaccept.fleet.fleet_run import FleetRun
from pytest_gpuaccept.fleet.host_lists import expand, parts, read_hosts_file
from pytest_gpuaccept.fleet.manifest import HostState, Manifest, load_manifest

EXAMPLES = 20_000 if os.environ.get("GPUACCEPT_TEST_ALL") else 300
fuzz = settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)


@pytest.fixture(autouse=True, scope="module")
def groups():
    """In place of this machine's own, which can run programs."""
    usual = std_group_resolver()
    set_std_group_resolver(GroupResolver(GroupSource("ours", {"a": "n[1-3]"}, "n[1-9]")))
    yield
    set_std_group_resolver(usual)


@pytest.fixture
def fleet_run(tmp_path, monkeypatch, capsys):
    """Up to the moment at which the hosts would be asked."""

    def stop(self):
        raise SystemExit(len(self.manifest.hosts))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(FleetRun, "run_each_host", stop)
    return lambda *options: (main(["fleet", "run", *options]), capsys.readouterr().err)


def test_a_range_of_a_hundred_million_is_refused_within_a_gigabyte(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "pytest_gpuaccept.cli", "fleet", "run", "--hosts=node[1-99999999]"],
        cwd=tmp_path, env=os.environ | {"PATH": ""}, capture_output=True, text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
    )  # fmt: skip
    assert (done.returncode, done.stderr) == (
        4,
        "gpuaccept: 'node[1-99999999]': this is over the limit of 500,000 hosts\n",
    )


@pytest.mark.parametrize(
    ("hosts", "says"),
    [
        ("r[1-9999]n[1-9999]", "500,000 hosts"),
        ("n[1-400000],m[1-400000]", "500,000 hosts"),
        ("n[1-400000,1-400000]", "500,000 hosts"),
        ("n1!n[1-99999999]", "500,000 hosts"),
        ("n[1-99999999]&n1", "500,000 hosts"),
        ("n[1-999999999999/7]", "500,000 hosts"),
        ("@rack[1-99999999]", "500,000 hosts"),
        ("n[0-9]" * 20, "500,000 hosts"),
        ("n[ 1 - 99999999 ]", "500,000 hosts"),
        ("n[1-99_999_999]", "not a number"),
        ("n[1-９９９９９９９９]", "not a number"),
        ("n[-99999999-1]", "not a number"),
        ("n[[1-99999999]]", "brackets do not match"),
        pytest.param(f"n[1-{'9' * 5000}]", "not a number", id="long number"),
        pytest.param("n" * 9999 + "[1-400000]", "200 characters", id="long name"),
    ],
)
@pytest.mark.parametrize("how", ["--hosts", "--hosts-file", "--slurm"])
def test_too_many_hosts_are_refused_before_one_is_built(hosts, says, how, fleet_run, tmp_path, monkeypatch):
    monkeypatch.setattr(host_lists, "_names", None)
    monkeypatch.setattr("shutil.which", str)
    (tmp_path / "hosts").write_text(hosts.replace(" ", ""), encoding="utf-8")
    status, printed = fleet_run(
        *{"--hosts-file": [how, "hosts"], "--slurm": [how, "--hosts", hosts]}.get(how, [how, hosts])
    )
    assert (status, says in printed, len(printed) < 300) == (4, True, True)
    assert not (tmp_path / "gpuaccept-reports").exists()


def test_a_hosts_file_without_end_is_refused(fleet_run):
    status, printed = fleet_run("--hosts-file=/dev/zero")
    assert (status, "over 32 MiB" in printed) == (4, True)


def test_a_hundred_thousand_hosts_are_taken(fleet_run, tmp_path):
    with pytest.raises(SystemExit, match="100000"):
        fleet_run("--hosts=rack[1-250]-node[001-400]")
    assert list(load_manifest(tmp_path / "gpuaccept-reports/latest").hosts)[-1] == "rack250-node400"


def test_they_are_taken_from_a_file_too_and_given_to_slurm_in_parts(tmp_path):
    names = [f"10.{n // 62500}.{n // 250 % 250}.{n % 250}" for n in range(100_000)]
    (tmp_path / "hosts").write_text("".join(f"{name}  # ours\n" for name in names))
    node_set = read_hosts_file(tmp_path / "hosts")
    assert expand(node_set) == names
    pieces = list(parts(node_set))
    assert (",".join(pieces), max(map(len, pieces)) < 2**17) == (node_set, True)


def test_a_group_counts_for_its_members(monkeypatch):
    assert expand("@a,m1!n2") == ["m1", "n1", "n3"]
    monkeypatch.setattr(host_lists, "MOST_HOSTS", 3)
    with pytest.raises(BadInput, match="limit of 3 hosts"):
        expand("@a,m1")


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda path: os.truncate(path, 3 * 2**30), "over 256 MiB"),
        (lambda path: path.write_text("[" * 100_000), "nested too deeply"),
        (lambda path: path.write_text(json.dumps({"hosts": [0] * 500_001})), "500,000 hosts"),
        (lambda path: path.write_text("[]"), "damaged"),
    ],
)
def test_a_manifest_beyond_the_limits_is_refused(spoil, says, tmp_path, capsys):
    Manifest(started=datetime.now(), profile=None, arguments=[], level="quick", hosts={"a": HostState()}).save(tmp_path)
    spoil(tmp_path / "fleet.json")
    assert main(["fleet", "report", str(tmp_path), f"--hw-report-dir={tmp_path / 'out'}"]) == 4
    assert says in capsys.readouterr().err


PIECES = [*"[],!&^-/ \n.%@*:_019n٣²", "99999999", "[1-3]", "[01-12/5]", "node", "@a"]


@fuzz
@example("[1-3]099999999")
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text(max_size=20))
def test_any_text_gives_hosts_or_a_clear_refusal(text):
    try:
        hosts = expand(text)
    except BadInput as error:
        refusal = str(error)
    else:
        assert len(set(hosts)) == len(hosts) <= host_lists.MOST_HOSTS
        return
    assert re.search("is not a node set|over the limit", refusal)


ranges = st.builds("{0}-{1}{2}".format, st.integers(0, 9), st.integers(9, 14), st.sampled_from(["", "/2", "/5"]))
brackets = st.lists(ranges | st.sampled_from(["7", "08-11", "001"]), min_size=1, max_size=3).map(",".join)
terms = st.lists(
    st.builds("{}[{}]".format, st.sampled_from(["n", "-r"]), brackets) | st.just("n7"), min_size=1, max_size=2
)


@settings(fuzz, max_examples=EXAMPLES // 5)
@given(st.lists(st.tuples(st.sampled_from(",,!&^"), terms.map("".join)), min_size=1, max_size=4))
def test_a_node_set_means_what_it_does_to_clustershell(operations):
    text = "".join(operator + term for operator, term in operations)[1:]
    try:
        theirs = set(NodeSet(text))
    except NodeSetException:
        with pytest.raises(BadInput):
            expand(text)
    else:
        assert set(expand(text)) == theirs
