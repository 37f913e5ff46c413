"""Whatever a parser is given, it ends with plain JSON; and neither a cut nor an absence of evidence is a pass."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as some

from fuzzing import EVERYTHING, LONG, damaged, no_hang, seeded, stretched, tokens
from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.cli.parse import parsers
from running import TESTS
from tool_output import NOT_SOUND, OUTPUTS, SOUND

BENCHMARKS = ["nccl-tests", "perftest", "ibping", "hpcg", "dcgmi"]
NO_EVIDENCE = [
    "",
    "\n \n",
    "\0" * 100,
    "dmesg: read kernel buffer failed: Operation not permitted\n",
    "dmesg: 读取内核缓冲区失败: 不允许的操作\n",
    "[12.5] dmesg: klogctl: Operation not permitted\n",
    "-- No entries --\n",
    "-- Logs begin at Mon 2026-01-05 08:00:01 UTC, end at Mon 2026-01-05 09:00:01 UTC. --\n-- No entries --\n",
    "Hint: You are currently not seeing messages from other users and the system.\nNo journal files were found.\n",
    "cat: /dev/kmsg: Permission denied\n",
    "bash: line 1: dmesg: command not found\n",
    "sudo: a password is required\n",
    "ssh: connect to host node7 port 22: Connection refused\n",
    "Jan  5 08:00:01 node7 systemd[1]: Started Session 4 of User root.\n",
    "<html><body>403 Forbidden</body></html>\n",
    "|   0  NVIDIA H100 80GB HBM3   On  | 00000000:18:00.0 Off |   0 |\n",
    "{}",
]
KERNEL_LINES = [
    "6,1,1000,-;Freeing unused memory",
    "node7: [    1.250000] Freeing unused memory",
    "[  +0.000003] Freeing unused memory",
    "[    1.250000 <    0.000003>] Freeing unused memory",
    "[Mon Jan  5 08:00:01 2026] Freeing unused memory",
    "[一 1月  5 08:00:01 2026] Freeing unused memory",
    "2026-01-05T08:00:01,283302+00:00 Freeing unused memory",
    "\x1b[32m[    1.250000] \x1b[0mFreeing unused memory",
    "kern  :info  : Freeing unused memory",
    "<6>Freeing unused memory",
    "Jan  5 08:00:01 node7 kernel: Freeing unused memory",
    '{"_TRANSPORT":"kernel","MESSAGE":"Freeing unused memory"}',
    "Linux version 6.8.0",
    "pci 0000:18:00.0: enabling device",
    "NVRM: loading NVIDIA UNIX Open Kernel Module",
]
# A text, and the part of it that is then repeated. Each of these once took quadratic time.
RUNS = [
    ("hy-smi", "\n"),
    ("hy-smi", "0 ", " ", "x"),
    ("hy-smi", '"card0": {"', '\\"'),
    ("hy-smi", "Link Type between "),
    ("hy-smi", "GPU[0] : sclk: ", "1"),
    ("dcgmi", "\n"),
    ("hpcg", "is VALID with a GFLOP/s rating of", " "),
    ("nccl-tests", "a"),
    ("nccl-tests", "1 1 a", " ", "b"),
    ("nccl-tests", "# size count type time", " ", "b"),
    ("perftest", "#bytes ", "1"),
    ("perftest", "#bytes ", "BW "),
    ("kernel-log", "0000:01:00.0: AER: ", "a"),
    ("kernel-log", "Xid (0000:01:00 "),
]


def parsed(tool, text):
    with no_hang():
        read, sound = parsers()[tool](text)
    return json.loads(json.dumps(read, allow_nan=False)), sound


def test_the_examples_cover_every_parser_and_are_what_they_are_called():
    assert {parsers()[tool] for tool in SOUND} == set(parsers().values())
    assert [text for tool, text in OUTPUTS if parsed(tool, text)[1] != (text in SOUND[tool])] == []


@pytest.mark.parametrize("tool", parsers())
def test_what_is_no_evidence_exits_1_and_says_so(tool, tmp_path, capsys):
    for text in NO_EVIDENCE:
        (tmp_path / "out").write_text(text, encoding="utf-8")
        assert main(["parse", tool, str(tmp_path / "out")]) == 1, text
        assert json.loads(capsys.readouterr().out)["problems"], text


@pytest.mark.parametrize("tool", [*BENCHMARKS, "kernel-log"])
def test_another_tools_output_is_no_pass(tool):
    assert [text for other, text in OUTPUTS if other != tool and parsed(tool, text)[1]] == []


def test_a_kernel_log_without_faults_passes_in_every_form():
    assert [line for line in KERNEL_LINES if not parsed("kernel-log", f"-- Boot 1 --\n{line}\n")[1]] == []


@pytest.mark.parametrize("log", ["dmesg: read kernel buffer failed: Operation not permitted\n", "-- No entries --\n"])
def test_a_live_run_takes_no_refusal_for_a_log(server, accept, log):
    server.write("dev/kmsg", log)
    run = accept(server, "--hw-gpus=0", "-k", "test_kernel_log")
    assert "holds no line of one" in run.output
    assert not [one for one in run.record["measurements"] if "xid" in one["metric"] and one["outcome"] == "passed"]


@pytest.mark.parametrize("tool", SOUND)
@seeded(150, 1500)
@given(data=some.data())
def test_damaged_output_gives_json_and_passes_only_with_no_problem(tool, data):
    text = data.draw(some.sampled_from(SOUND[tool] + NOT_SOUND.get(tool, [])).flatmap(damaged))
    read, sound = parsed(tool, text)
    assert sound == (not read.get("problems") and not read.get("faults"))


@pytest.mark.parametrize("run", RUNS, ids=repr)
def test_a_long_run_of_one_thing_is_no_hang(run):
    tool, before, repeated, after = (*run, "")[:4] if len(run) > 2 else (run[0], "", run[1], "")
    assert not parsed(tool, before + repeated * (LONG // len(repeated)) + after)[1]


@pytest.mark.parametrize("tool", SOUND)
@seeded(4, 60)
@given(data=some.data())
def test_any_part_may_be_repeated_without_a_hang(tool, data):
    text = data.draw(some.sampled_from(SOUND[tool] + NOT_SOUND.get(tool, [])))
    spans = tokens(text)
    first = data.draw(some.sampled_from(range(len(spans))))
    last = min(first + data.draw(some.sampled_from([0, 1, 2, 8, 30])), len(spans) - 1)
    read, sound = parsed(tool, stretched(text, spans[first][0], spans[last][1]))
    assert sound == (not read.get("problems") and not read.get("faults"))


def check_cuts(tool, text, ends):
    """What still passes says all that the whole says, and the whole passes too."""
    whole, sound = parsers()[tool](text)
    for end in ends:
        read, passes = parsers()[tool](text[:end])
        if passes and tool == "nccl-tests" and len(whole["runs"]) > len(read["runs"]):
            # A file of several runs can be cut between two, and the first is then all that there is to see.
            assert read["runs"] == whole["runs"][: len(read["runs"])], text[:end][-200:]
        elif passes and tool == "perftest":
            # Likewise between the two ends, which print the same row.
            assert (sound, read["rows"][-1]) == (True, whole["rows"][-1]), text[:end][-200:]
        elif passes:
            assert (sound, read) == (True, whole), text[:end][-200:]


@pytest.mark.parametrize("tool", BENCHMARKS)
def test_no_prefix_of_our_own_outputs_is_a_false_pass(tool):
    recorded = [file.read_text() for file in (TESTS / "data").glob(f"{tool}-*.txt")]
    for text in SOUND[tool] + NOT_SOUND[tool] + recorded:
        check_cuts(tool, text, range(len(text)))


@pytest.mark.parametrize("tool", BENCHMARKS)
def test_no_prefix_of_real_output_is_a_false_pass(samples, tool):
    """Every prefix under GPUACCEPT_TEST_ALL; otherwise a seeded sample, and all those that cut only the last lines."""
    for file in sorted((samples / tool).iterdir()):
        ends = range(len(text := file.read_text()))
        check_cuts(tool, text, ends if EVERYTHING else [*random.Random(6).sample(ends, 40), *ends[-100:]])
