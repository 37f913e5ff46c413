import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.groups.scaling.hpcg import HpcgResult, read_hpcg

VALID = "Final Summary::HPCG result is VALID with a GFLOP/s rating of=512.5\n"


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("reference-3.1-result", HpcgResult(1.94783, True, 2, 0.0686362, [])),
        ("nvidia-2017-stdout-k80x8", HpcgResult(202.6, None, 8, 71.26716, [])),
    ],
)
def test_real_output_whole_and_cut_at_every_character_of_its_end(samples, name, result):
    text = (samples / f"hpcg/{name}.txt").read_text()
    assert read_hpcg(text) == result
    assert {read_hpcg(text[:-cut]).gflops for cut in range(1, 1500)} == {None, result.gflops}


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (VALID, 0),
        ("  HPCG result is VALID with a GFLOP/s rating of: 512.5\n", 0),
        ("Final Summary::HPCG result is=INVALID.\n", 1),
        (f"Spectral Convergence Tests::Result=FAILED\n{VALID}", 1),
        (VALID.replace("512.5", "nan"), 1),
        (VALID.replace("512.5", "0"), 1),
        ("", 1),
    ],
)
def test_parse(tmp_path, text, status):
    (tmp_path / "out").write_text(text)
    assert main(["parse", "hpcg", str(tmp_path / "out")]) == status
