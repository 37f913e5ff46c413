"""Run each peer from the path that the user gave, on the one visible card, and read its figure."""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_gpuaccept.vendors.nvidia import nvml


def _output(*command: object) -> str:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def mamf_finder(script: Path) -> dict[str, tuple[float, str]]:
    """TFLOPS and shape, for its best median and for its best single product.

    The grid holds the best H100 shape that its author publishes, and the shapes that the product tries there.
    """
    grid = ["--m", 1536, 2048, 2816, 4224, "--n", 2048, 2816, 3072, 8192, "--k", 13312, 16384, 65536]
    text = _output(sys.executable, script, *grid, "--output_file", "mamf.txt")
    return {
        name: (float(rate), shape) for name, rate, shape in re.findall(r"(median|max): +([\d.]+) TFLOPS @ (\S+)", text)
    }


def nvbandwidth(program: Path) -> dict[str, float]:
    """GB/s, counted as the product counts them."""
    ways = ("host_to_device", "device_to_host")
    cases = [f"{way}{both}_memcpy_ce" for both in ("", "_bidirectional") for way in ways] + ["device_local_copy"]
    sums = dict(re.findall(r"SUM (\w+) ([\d.]+)", _output(program, "-t", *cases)))
    up, down, up_of_both, down_of_both, on_card = (float(sums[case]) for case in cases)
    # It prints each direction of a two-way copy apart, and counts an on-card copy's bytes once.
    return {"h2d": up, "d2h": down, "bidirectional": up_of_both + down_of_both, "device": 2 * on_card}


def cuda_memtest(program: Path) -> tuple[float, int]:
    """Seconds and bytes of its own-address test, by its own timer, which leaves allocation out as ours does."""
    text = _output(program, "--disable_all", "--enable_test", 1, "--num_passes", 1)
    seconds, megabytes = re.search(r"Test1 finished in ([\d.]+)", text), re.search(r"Allocated (\d+) MB", text)
    if not (seconds and megabytes):
        sys.exit(f"cuda_memtest printed no result:\n{text}")
    return float(seconds[1]), int(megabytes[1]) * 2**20


def gpu_burn(program: Path, index: int, seconds: int) -> float:
    """Mean watts of `gpu_burn -tc`, from the product's sensor, less the first fifth as the product leaves it out."""
    idle = nvml.read_sample(index).power
    powers = []
    # Its clock starts before its load does.
    command = [program, "-tc", "-stts", "1", str(seconds + 5)]
    with subprocess.Popen(command, cwd=program.parent, stdout=subprocess.DEVNULL) as burn:
        while burn.poll() is None:
            powers.append(nvml.read_sample(index).power)
            time.sleep(0.05)
    loaded = [n for n, power in enumerate(powers) if power > (idle + max(powers)) / 2]
    if burn.returncode or len(loaded) < 10 * seconds:
        sys.exit("gpu_burn did not load the card")
    first, last = loaded[0], loaded[-1] - 10
    return statistics.fmean(powers[first + (last - first) // 5 : last])
