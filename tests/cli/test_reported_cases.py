"""Tool output after public bug reports, with the reading that each must get."""

import csv
import json

import pytest

from pytest_gpuaccept.cli.main import main


def events(read):
    return [(event["severity"], event["bus_id"]) for event in read["events"]]


def cards(*keys):
    return lambda read: [tuple(card[key] for key in keys) for card in read["cards"]]


def beginnings(read):
    return [problem.partition(": ")[0] for problem in read["problems"]]


READINGS = {
    "host-hardware-error.txt": (events, [("host_notice", ""), ("aer_uncorrected", "0000:9a:00.0"), ("host_uncorrected", "")]),
    "nvrm-without-xid.txt": (events, [("xid_driver", "0000:c7:00.0"), ("xid_hardware", "")]),
    "amdgpu-aca.txt": (events, [("xid_notice", "0000:26:00.0"), ("xid_hardware", "0000:a6:00.0")]),
    "no-log-at-all.txt": (beginnings, ["no evidence"]),
    "amd-smi-ecc-blocks.txt": (cards("ecc_corrected", "ecc_uncorrected"), [(6, 0), (0, 3)]),
    "amd-smi-default-table.txt": (
        cards("index", "bus_id", "temp_junction", "power", "power_limit", "memory_bytes", "ecc_uncorrected"),
        [(0, "0000:26:00.0", 43, 137, 750, 196592 << 20, 0), (1, "0000:46:00.0", 39, 131, 750, 196592 << 20, 0)],
    ),
    "smi-card-dropped.txt": (cards("power"), [(94,), (None,), (89,), (None,)]),
    "dcgm-pass-with-error.txt": (
        lambda read: [(one["gpu"], one["finding"], one["message"][:17]) for one in read["results"] if one["finding"] != "passed"],
        [(1, "no evidence", "Couldn't allocate")],
    ),
    "dcgm-own-trouble.txt": (beginnings, ["no evidence"] * 2),
    "dcgm-table-fragment.txt": (lambda read: beginnings(read)[:2], ["GPU Memory failed on GPU 5", "the table is not whole"]),
    "nccl-rank-prefix.txt": (
        lambda read: [(run["ranks"], len(run["rows"]), run["rows"][-1]["in_place"]["bus_bandwidth"]) for run in read["runs"]],
        [(4, 3, 86.4)],
    ),
    "line-prefixes.txt": (lambda read: read["links"], {"0": {"up": 18, "down": 0}, "1": {"up": 16, "down": 2}}),
}  # fmt: skip


@pytest.mark.parametrize("name", READINGS)
def test_a_case(samples, capsys, name):
    with (samples.parent / "cases/index.tsv").open() as index:
        (case,) = (row for row in csv.DictReader(index, delimiter="\t") if row["file"] == name)
    assert main(["parse", case["tool"], str(samples.parent / "cases" / name)]) == int(case["exit wanted"])
    reading, expected = READINGS[name]
    assert reading(json.loads(capsys.readouterr().out)) == expected
