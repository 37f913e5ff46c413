import json

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.groups.nccl.nccl_tests import read_nccl_tests
from running import TESTS

MIB_256 = 2**28
# Rows in each run; a size, with its bus bandwidth out of place and in place; whether results were checked.
SAMPLES = {
    "a100x16-debug-info-interleaved": ([31], MIB_256, 167.02, 167.52, True),
    "a100x8-all_gather-old-error-column": ([34], MIB_256, 197.01, 206.76, False),
    "a100x8-all_reduce-old-error-column": ([34], MIB_256, 222.40, 222.45, False),
    "a100x8-alltoall-old-error-column": ([34], MIB_256, 197.53, 201.13, False),
    "a100x8-reduce-old-error-column": ([34], MIB_256, 214.52, 211.68, False),
    "a100x8-reduce_scatter-old-error-column": ([34], MIB_256, 211.84, 211.11, False),
    "gb200x72-all_reduce": ([5], 2**33, 834.57, 846.82, True),
    "h100-2nodes-slow-exponent-times": ([10, 10], 2**34, 0.90, 0.84, True),
    "h100x8-all_gather-v2.17.8": ([10], MIB_256, 325.65, 328.51, True),
    "h100x8-all_reduce-v2.17.8": ([10], MIB_256, 434.51, 434.40, True),
    "h100x8-alltoall-v2.17.8": ([10], MIB_256, 301.95, 313.84, True),
    "h100x8-reduce_scatter-v2.17.8": ([10], MIB_256, 326.37, 326.74, True),
    "h100x8-sendrecv-v2.17.8": ([10], MIB_256, 299.46, 295.87, True),
    "rccl-mi350x8-all_reduce-docs-respaced": ([31], MIB_256, 241.16, 356.33, True),
    "rccl-mi350x8-all_reduce-elided": ([2], 2**33, 360.97, 367.51, True),
}
FAILED = {"fail-alltoall-remote-process-exited": "remote process exited", "fail-second-run-stops-after-header": "run 2"}
OURS = """\
# nThread 1 nGpus 2
#  Rank  0 Group  0 Pid 7 on a device  0 [0000:1b:00] Card
#  Rank  1 Group  0 Pid 7 on a device  1 [0000:43:00] Card
#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong
   1024    256  float   sum    -1  10.0   0.10   0.20       0  11.0   0.09   0.18       0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 0.19
"""


@pytest.fixture
def parse(tmp_path, capsys):
    def parse(text):
        (tmp_path / "out").write_text(text)
        return main(["parse", "nccl-tests", str(tmp_path / "out")]), json.loads(capsys.readouterr().out)

    return parse


@pytest.mark.parametrize("name", SAMPLES)
def test_real_output(samples, parse, name):
    status, read = parse((samples / f"nccl-tests/{name}.txt").read_text())
    rows, size, *expected = SAMPLES[name]
    assert (status, [len(run["rows"]) for run in read["runs"]]) == (0, rows)
    (row,) = (row for row in read["runs"][0]["rows"] if row["size"] == size)
    assert [
        row["out_of_place"]["bus_bandwidth"],
        row["in_place"]["bus_bandwidth"],
        read["runs"][0]["checked"],
    ] == expected


@pytest.mark.parametrize("name", FAILED)
def test_real_failures(samples, parse, name):
    status, read = parse((samples / f"nccl-tests/{name}.txt").read_text())
    assert (status, FAILED[name] in read["problems"][0]) == (1, True)


def test_no_sample_is_left_out_and_none_is_whole_before_its_closing_lines(samples):
    assert {file.stem for file in (samples / "nccl-tests").iterdir()} == {*SAMPLES, *FAILED}
    for file in (samples / "nccl-tests").iterdir():
        lines = file.read_text().partition("# Avg bus")[0].splitlines(keepends=True)
        for count in range(len(lines) + 1):
            assert all(sweep.why_incomplete() for sweep in read_nccl_tests("".join(lines[:count])))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("-1  10.0", "-1  node7:12:13 [1] NCCL INFO Connected all rings\n 10.0"),
        ("0.18       0\n", "0.18       0  2026-01-05 08:00:01\n"),
        ("sum    -1", ""),
        ("\n", "\r\n"),
    ],
)
def test_other_forms_of_a_row(parse, old, new):
    assert parse(OURS.replace(old, new)) == (0, parse(OURS)[1])


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("0.20       0", "0.20   1e+06", "1000000 wrong results"),
        ("0.18       0", "0.18       2", "2 wrong results"),
        ("0 OK", "1 FAILED", "1 wrong results"),
        ("0.19\n", "0.19 FAILED\n", "FAILED"),
        ("0.19\n", "0.19\na: Test CUDA failure common.cu:1 'unspecified launch failure'\n", "launch failure"),
        ("   0.18       0", "", "a row cannot be read"),
        ("0.20", "nan", "a row cannot be read"),
        ("0.19\n", "0.19\n# nThread 1 nGpus 2\n", "run 2: no result table found"),
        (OURS, "", "no result table found"),
    ],
)
def test_a_wrong_or_damaged_run_never_passes(parse, old, new, says):
    status, read = parse(OURS.replace(old, new))
    assert (status, says in read["problems"][0]) == (1, True)


def test_three_cycles_of_version_2_19_on_two_ranks(parse):
    status, read = parse((TESTS / "data/nccl-tests-two-ranks.txt").read_text())
    (run,) = read["runs"]
    assert (status, run["collective"], run["ranks"]) == (0, "all_reduce", 2)
    assert [row["size"] for row in run["rows"]] == [2**20, 2**26] * 3
    assert min(row["out_of_place"]["bus_bandwidth"] for row in run["rows"][1::2]) == 1.86
