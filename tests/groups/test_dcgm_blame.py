"""Whose fault a DCGM result is, by its error and not by its status."""

import json

import pytest

from pytest_gpuaccept.groups.dcgm.dcgmi import parse_dcgmi, read_dcgmi
from tool_output import DCGM_TABLE


def as_json(category, *results):
    keys = ("warning", "error_id", "error_category", "error_severity")
    listed = [
        {"entity_id": gpu, "status": status, "warnings": [dict(zip(keys, error, strict=False)) for error in errors]}
        for gpu, (status, *errors) in enumerate(results)
    ]
    tests = [{"name": "one", "results": listed}]
    return json.dumps({"DCGM Diagnostic": {"test_categories": [{"category": category, "tests": tests}]}})


def findings(text):
    return [one.finding for one in read_dcgmi(text).results]


@pytest.mark.parametrize(
    ("category", "status", "error", "finding"),
    [
        *(("Hardware", "Fail", ("x", number), "no evidence") for number in (44, 51, 56, 72, *range(89, 95))),
        *(("Hardware", "Fail", ("x", number, 5, 2), "failed") for number in (81, 95, 109)),
        ("Hardware", "Fail", ("x", 46, 13, 5), "failed"),
        ("Deployment", "Fail", ("x", 52, 10, 2), "failed"),
        ("Deployment", "Fail", ("x", 96, 3, 5), "warned"),
        ("Deployment", "Pass", ("x", 96, 3, 5), "warned"),
        ("Hardware", "Pass", ("x", 58, 10, 2), "failed"),
        ("Hardware", "Pass", ("x", 43, 15, 1), "no evidence"),
        ("Hardware", "Fail", ("an id of a later version", 999, 10, 4), "failed"),
        ("Hardware", "Fail", ("an id of a later version", 999, 16, 4), "no evidence"),
        ("Hardware", "Fail", ("an id of a later version", 999, 14, 5), "no evidence"),
        ("Hardware", "Fail", ("Could not query field ecc_dbe_volatile_total", 27), "no evidence"),
        ("Hardware", "Fail", ("Error using CUDA API cudaMemcpy: uncorrectable ECC error encountered", 51), "failed"),
        ("Hardware", "Fail", ("Thermal violations totaling 0.0 seconds", 41, 9, 1), "no evidence"),
        ("Hardware", "Fail", ("Thermal violations totaling 10.0 seconds", 41, 9, 1), "failed"),
        ("Hardware", "Fail", ("Detected XID 79 for GPU 0", 101, 5, 4), "failed"),
        ("Hardware", "Fail", ("Detected XID 31 for GPU 0", 101, 5, 4), "no evidence"),
    ],
)
def test_in_json(category, status, error, finding):
    assert findings(text := as_json(category, (status, error))) == [finding]
    assert parse_dcgmi(text)[1] == (finding == "warned")


def test_a_fault_outweighs_dcgms_own_trouble_and_marks_no_other_card():
    assert findings(as_json("Hardware", ("Fail", ("x", 44), ("y", 58)))) == ["failed"]
    assert findings(as_json("Deployment", ("Fail",), ("Fail", ("x", 52)))) == ["no evidence", "failed"]
    assert findings(as_json("Hardware", ("Fail",), ("Fail", ("x", 44)))) == ["no evidence"] * 2


@pytest.mark.parametrize(
    ("status", "message", "finding"),
    [
        ("Fail", "There was an internal error during the test: 'x'", "no evidence"),
        ("Fail", "Cannot open library libcublas.so.13: 'x'", "no evidence"),
        ("Fail", "Something that this version has never heard of", "failed"),
        ("Pass", "Something that this version has never heard of", "no evidence"),
        ("Pass", "Found 3 faulty memory elements on GPU 1", "failed"),
    ],
)
def test_in_a_table_by_its_words(status, message, finding):
    results = read_dcgmi(DCGM_TABLE.format(status, f"| Warning: GPU1 | {message} |\n")).results
    assert [(one.gpu, one.finding, one.message) for one in results[2:]] == [(0, "passed", ""), (1, finding, message)]


@pytest.mark.parametrize(
    ("rows", "first"),
    [
        (
            "| Error | GPU 3 had uncorrectable memory errors and row remapping failed. |\n",
            "a subtest failed on GPU 3: GPU 3 had",
        ),
        (
            "|   | GPU2: Fail |\n| Warning: GPU2 | Detected a miscompare failure |\n",
            "a subtest failed on GPU 2: Detected",
        ),
        ("| PCIe | Pass - All |\n+--+--+\n", "the table is not whole"),
    ],
)
def test_a_fragment_names_its_failure_and_never_passes(rows, first):
    read, sound = parse_dcgmi(rows)
    assert (sound, read["problems"][0][: len(first)]) == (False, first)


def test_an_older_table_charges_each_message_to_the_card_that_it_names():
    rows = "| Memory | Fail - All |\n| Warning | Found 2 faulty memory elements on GPU 4 |\n| Warning | Error using CUDA API on GPU 5 |\n"
    assert [(one.gpu, one.finding) for one in read_dcgmi(rows).results] == [(4, "failed"), (5, "no evidence")]
