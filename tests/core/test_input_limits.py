"""Input beyond a limit exits 4 with the limit's name, and input just within it is read."""

import json
import os
import re
import resource
import subprocess
import sys

import pytest

from fuzzing import LONG, no_hang
from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core import GIB, MIB, BadInput, input_limits
from pytest_gpuaccept.core.input_limits import FileLimit
from pytest_gpuaccept.core.record_file import load_run, message_from_data
from pytest_gpuaccept.groups.rdma import lobby
from pytest_gpuaccept.profiles.loading import load_profile
from records import REAL_H100, released
from running import ROOT, user_environment

COMMANDS = {
    "judge": "256 MiB, the limit for a run's record",
    f"compare {REAL_H100}": "256 MiB, the limit for a run's record",
    "parse kernel-log": "256 MiB, the limit for a log or a tool's output",
    "profiles": "1 MiB, the limit for a profile",
}


@pytest.fixture
def refusal(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def refusal(*arguments):
        with no_hang():
            assert main(list(map(str, arguments))) == 4
        return capsys.readouterr().err

    return refusal


def in_one_gibibyte(*arguments, **how):
    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))

    command = [sys.executable, "-m", "pytest_gpuaccept.cli", *arguments]
    return subprocess.run(command, preexec_fn=confine, env=user_environment(), capture_output=True, text=True, **how)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_of_3_gb_is_refused_unread(refusal, tmp_path, command, monkeypatch):
    with (tmp_path / "run.json").open("wb") as file:
        file.truncate(3 * 10**9)
    read_stream = input_limits.read_stream

    def never_that_file(stream, name, limit):
        assert name != tmp_path / "run.json"
        return read_stream(stream, name, limit)

    monkeypatch.setattr(input_limits, "read_stream", never_that_file)
    assert COMMANDS[command] in refusal(*command.split(), tmp_path / "run.json")


@pytest.mark.parametrize("command", ["judge", "parse kernel-log", "profiles"])
def test_a_device_with_no_end(command, tmp_path):
    ran = in_one_gibibyte(*command.split(), "/dev/zero", cwd=tmp_path)
    assert (ran.returncode, COMMANDS[command] in ran.stderr) == (4, True)


def test_a_pipe_with_no_end():
    with subprocess.Popen(["yes", "[ 1.5] all is well"], stdout=subprocess.PIPE) as endless:
        ran = in_one_gibibyte("parse", "kernel-log", "-", stdin=endless.stdout)
    assert (ran.returncode, "standard input: this is over 256 MiB" in ran.stderr) == (4, True)


def test_a_live_log_with_no_end(server, accept):
    (server.root / "dev/kmsg").unlink()
    (server.root / "dev/kmsg").symlink_to("/dev/zero")
    run = accept(server, "--hw-gpus=0", "-k", "test_kernel_log")
    assert (run.exit_code, COMMANDS["parse kernel-log"] in run.output) == (4, True)


def test_a_pipe_in_a_run_folder_is_not_waited_for_but_one_with_a_writer_is_read(refusal, tmp_path):
    os.mkfifo(tmp_path / "run.json")
    assert "run.json" in refusal("judge", tmp_path)
    with subprocess.Popen(["cat", REAL_H100 / "run.json"], stdout=subprocess.PIPE) as writer:
        assert load_run(ROOT / f"/dev/fd/{writer.stdout.fileno()}").cards


def test_a_file_of_exactly_the_limit_is_read(tmp_path):
    (tmp_path / "file").write_bytes(raw := bytes(2 * MIB))
    assert input_limits.read_bytes(tmp_path / "file", FileLimit("a test", len(raw))) == raw
    with pytest.raises(BadInput, match="the limit for a test"):
        input_limits.read_bytes(tmp_path / "file", FileLimit("a test", len(raw) - 1))


def test_too_many_lines(refusal, tmp_path):
    (tmp_path / "log").write_bytes(b"\n" * (input_limits.MOST_LINES + 1))
    assert "limit of 4,000,000 lines" in refusal("parse", "kernel-log", "log")


PROFILES = {
    "lists": (lambda: "notes = " + "[" * 100_000, "limit of 64 levels"),
    "closed lists": (lambda: "notes = " + "[" * 65 + "1" + "]" * 65, "limit of 64 levels"),
    "inline tables": (lambda: "site = " + "{a = " * 100_000, "limit of 64 levels"),
    "a dotted key": (lambda: "a." * 100_000 + "a = 1", "limit of 64 levels"),
    "a quoted heading": (lambda: "[" + '"a" . ' * 100_000 + "a]", "limit of 64 levels"),
    "keys": (lambda: "".join(f"site.env.A{n} = ''\n" for n in range(20_001)), "limit of 20,000 values"),
    "a number": (lambda: "workload.deadline = " + "9" * 400, "limit of 64 bits"),
    "a longer number": (lambda: "workload.deadline = " + "9" * 5000, "limit of 64 bits"),
    "a pattern": (lambda: f"expect.model = '{'[' * LONG}'", "limit of 1,000 characters"),
    "a quantity": (lambda: f"workload.deadline = '{'1' * LONG},'", "holds a comma"),
    "parents": (lambda: f"extends = {['cpu'] * 65}", "limit of 64 files"),
    "a device": (lambda: "extends = '/dev/zero'", "1 MiB, the limit for a profile"),
}


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_beyond_a_limit(refusal, tmp_path, name):
    text, says = PROFILES[name]
    (tmp_path / "ours.toml").write_text(text())
    assert says in refusal("profiles", "ours.toml")


def test_an_override_beyond_a_limit(refusal):
    assert "limit of 64 levels" in refusal("profiles", "cpu", "--hw-set=notes=" + "[" * 5000)
    assert "limit of 64 levels" in refusal("profiles", "cpu", "--hw-set=" + "site." * 5000 + "a=1")


def test_a_chain_of_profiles_may_be_64_long_however_they_share_parents(refusal, tmp_path):
    for number in range(2000):
        parents = [f"{earlier}.toml" for earlier in range(max(0, number - 2), number)]
        (tmp_path / f"{number}.toml").write_text(f"extends = {parents}\ndescription = 'number {number}'")
    with no_hang():
        assert load_profile("63.toml").description == "number 63"
    assert all("limit of 64 files" in refusal("profiles", name) for name in ("64.toml", "1999.toml"))


def nested(levels, template="{a}"):
    message = "x"
    for _ in range(levels):
        message = {"template": template, "params": {"a": message}}
    return message


RECORDS = {
    "lists": (lambda run: '{"other": ' + "[" * 100_000 + "]" * 100_000 + "}", "limit of 64 levels"),
    "empty lists": (lambda run: '{"other": [' + "[]," * 4_000_000 + "0]}", "limit of 4,000,000 tables and lists"),
    "numbers": (lambda run: '{"other": [' + "0," * 20_000_001 + "0]}", "limit of 20,000,000 values"),
    "a deep message": (lambda run: json.dumps(run | {"messages": {"x": nested(200)}}), "limit of 64 levels"),
    "a doubling message": (lambda run: json.dumps(run | {"messages": {"x": nested(28, "{a}{a}")}}), "of 16 times"),
    "cards": (lambda run: json.dumps(run | {"cards": run["cards"][:1] * 1025}), "limit of 1,024 cards"),
}


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_beyond_a_limit(refusal, tmp_path, name):
    text, says = RECORDS[name]
    (tmp_path / "run.json").write_text(text(json.loads(released("cpu"))))
    assert says in refusal("judge", "run.json")


def test_a_saved_message_cannot_ask_for_endless_digits():
    with no_hang():
        data = {"template": "{value:unit}", "params": {"value": 1.23456, "unit": "W", "digits": 10**12}}
        assert message_from_data(data) == "1.235 W"


def test_the_manual_states_each_limit_as_it_is():
    page = (ROOT / "docs/reference/input-limits.md").read_text()
    stated = " ".join(row.split("|")[2] for row in page.splitlines() if row.startswith("| "))
    limits = vars(input_limits) | vars(lobby)
    figures = [str(limit).partition(",")[0] for limit in limits.values() if isinstance(limit, FileLimit)]
    figures += [f"{limit:,}" for name, limit in limits.items() if name.startswith(("MOST_", "LONGEST_", "REQUEST_"))]
    assert [figure for figure in figures if not re.search(rf" {figure}\b(?!,)", stated)] == []
