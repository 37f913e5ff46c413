"""Every tool's output reads the same behind whatever a launcher or a log collector put before its lines."""

import pytest

from pytest_gpuaccept.cli.parse import parse
from pytest_gpuaccept.core.line_prefixes import plain_output
from tool_output import DCGM_LINKS, NCCL, OUTPUTS, PERFTEST

PREFIXES = [
    "2026-01-05T08:00:01.1234567Z ", "[2026-01-05T08:00:01.123Z] ", "08:00:01 ", "2026-01-05 08:00:01,123 ",
    "Jan  5 08:00:01 node7 accept.sh[812]: ", "2026-01-05T08:00:01.123456789+08:00 stdout F ", " 3: ", "12: ", "[0] ",
    "[1,0]<stdout>:", "[prterun-node7-812@1,0]<stdout>: ", "[rank0]:", "[pod/accept-7x/main] ", "node-07.dc: ",
    "GPU07: ", "10.0.0.7: ", "accept-1  | ", "[pod/accept-7x/main] 2026-01-05T08:00:01Z ", "08:00:01 node7:  3: ",
]  # fmt: skip


def behind(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


@pytest.mark.parametrize("prefix", PREFIXES)
def test_our_own_outputs(prefix):
    for tool, text in OUTPUTS:
        if tool == "kernel-log":
            assert parse(tool, behind(prefix, text))[1] == parse(tool, text)[1], text
        # One line cannot show that its first word is a host's name.
        elif text.count("\n") > 1 or not prefix.endswith((": ", "| ")):
            assert parse(tool, behind(prefix, text)) == parse(tool, text), text


@pytest.mark.parametrize("tool", ["amd-smi", "rocm-smi", "hy-smi", "dcgmi", "nccl-tests", "perftest", "hpcg", "ibping"])
def test_real_outputs(samples, tool):
    for file in (samples / tool).iterdir():
        text = file.read_text()
        for prefix in PREFIXES[::3] if text.count("\n") > 1 else ():
            assert parse(tool, behind(prefix, text)) == parse(tool, text), (file.name, prefix)


def test_a_tools_own_labels_are_no_prefixes():
    for text in ("GPU: 0\nBDF: 0000:23:00.0\nGPU: 1\nBDF: 0000:26:00.0\n", "Error: one\nError: two\n", "GPU[0] : x\n"):
        assert plain_output(text) == text


def test_a_sound_host_does_not_hide_a_faulty_one():
    outputs = (behind(f"n{number}: ", DCGM_LINKS.format(state)).splitlines(True) for number, state in enumerate("DU"))
    read, sound = parse("dcgmi", "".join(line for lines in zip(*outputs, strict=True) for line in lines))
    assert (sound, list(read["sources"]), read["problems"]) == (False, ["n0", "n1"], ["n0: GPU 1 has 1 NVLinks down"])


@pytest.mark.parametrize("tag", ["[{}] ", "[1,{}]<stdout>:"])
def test_a_row_that_another_rank_broke_into_comes_together(tag):
    own, other = tag.format(0), tag.format(1)
    broken = behind(own, NCCL.format("")).replace("-1  10.0", f"-1{other}connected\n{own}  10.0") + f"{other}done\n"
    assert parse("nccl-tests", broken) == parse("nccl-tests", NCCL.format(""))


def test_the_ranks_of_one_job_give_one_result():
    assert parse("perftest", behind("0: ", "* Waiting for client *\n\n") + behind("1: ", PERFTEST))[1]
    assert not parse("nccl-tests", behind("0: ", NCCL.format("")) + behind("1: ", "Test NCCL failure x\n"))[1]
