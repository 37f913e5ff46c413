from dataclasses import replace

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.record import Measurement
from pytest_gpuaccept.core.record_file import decode_run, encode_run
from pytest_gpuaccept.evaluation.comparison import compare, match_cards
from pytest_gpuaccept.evaluation.verdict import evaluate
from records import accepted_run, set_value


@pytest.fixture
def printed(tmp_path, capsys):
    def printed(*runs):
        for number, run in enumerate(runs):
            (tmp_path / f"{number}.json").write_bytes(encode_run(evaluate(run)))
        assert main(["compare", str(tmp_path / "0.json"), str(tmp_path / "1.json")]) == 0
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return printed


def card(index, serial, slot, uuid=None):
    return Card(f"gpu{index}", index, "nvidia", serial=serial, slot=slot, uuid=uuid, bus_id=f"0000:{slot}:00.0")


def test_cards_are_matched_by_serial_or_uuid_and_a_replacement_by_its_slot():
    before = [card(0, "A", "1"), card(1, "B", "2"), card(2, None, "3", "U"), card(3, "D", "4"), card(4, "E", "5")]
    after = [card(0, "B", "1"), card(1, "A", "2"), card(2, "N", "4"), card(3, None, "6", "U")]
    assert [
        (one.before.name, one.after and one.after.name, one.by, one.replaced) for one in match_cards(before, after)
    ] == [
        ("gpu1", "gpu0", "serial", False),
        ("gpu0", "gpu1", "serial", False),
        ("gpu3", "gpu2", "slot", True),
        ("gpu2", "gpu3", "uuid", False),
        ("gpu4", None, "", False),
    ]


def test_a_serial_that_all_cards_share_matches_none():
    before, after = [card(0, "0", "1"), card(1, "0", "2")], [card(0, "0", "2"), card(1, "0", "1")]
    assert [(one.before.name, one.by) for one in match_cards(before, after)] == [("gpu1", "slot"), ("gpu0", "slot")]


def test_a_repair_shows_and_noise_does_not(printed):
    before = set_value(set_value(accepted_run(), "gemm.bf16", 512), "gemm.fp16", 670)
    after = set_value(set_value(accepted_run(), "gemm.bf16", 704), "gemm.fp16", 680)
    after.cards[0] = replace(after.cards[0], serial="NEW", uuid="GPU-new")
    lines = printed(before, set_value(after, "ecc.corrected_lifetime", 1))
    assert "gpu0 gemm.bf16 512 TFLOPS 704 TFLOPS +37.5% better failed -> passed" in lines
    assert "gpu0 ecc.corrected_lifetime 0 1 worse recorded" in lines
    assert any("replaced" in line and "by serial NEW" in line for line in lines)
    assert lines[-1].startswith("Beyond their noise: 2 of")
    assert not any(line.startswith("Warning") for line in lines)


def test_a_subtest_of_an_outside_tool_is_named(printed):
    before, after = accepted_run(), accepted_run()
    for run, value in ((before, 0.0), (after, 1.0)):
        case = next(case for case in run.cases if case.check == "test_dcgm" and case.cards == ["gpu0"])
        case.selected, case.finished, case.unavailable, case.problems = True, True, None, []
        subtest = {"metric": "dcgm.failed", "subject": case.subject, "card": "gpu0", "method": "memory", "unit": ""}
        run.measurements.append(Measurement(**subtest, value=value, check=case.id))
    assert "gpu0 dcgm.failed in memory 0 1 worse passed -> failed" in printed(before, after)


def test_a_card_that_was_renumbered_is_compared_with_itself():
    before = accepted_run()
    after = decode_run(encode_run(before).decode().replace("gpu0", "gpu5"))
    found = compare(before, after)
    assert (found.changes, found.unchanged) == ([], len(before.measurements))


def test_what_else_differs_is_warned_of(printed):
    before = accepted_run()
    shape = next(m.detail for m in before.measurements if m.metric == "gemm.bf16")
    text = encode_run(before).decode().replace(shape, "64x64x64 nt").replace(before.versions["driver"], "600.1")
    lines = printed(before, decode_run(text).replace(level="standard"))
    assert "the level was quick, and is standard" in lines
    assert f"the shape of test_gemm[bf16] was {shape}, and is 64x64x64 nt" in lines
    assert f"driver was {before.versions['driver']}, and is 600.1" in lines
