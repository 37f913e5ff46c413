"""Measure the product's STREAM beside stream.c, in turns. Needs no GPU. See docs/design/benchmarks.md."""

import argparse
import os
import re
import statistics
import subprocess
from pathlib import Path

from product import run_product
from pytest_gpuaccept.groups.host.spec import STREAM_KERNELS
from rows import print_table, ratio

_TURNS = 9


def stream_c(path: Path, threads: str) -> dict[str, float]:
    env = os.environ | {"OMP_NUM_THREADS": threads, "OMP_PLACES": "cores", "OMP_PROC_BIND": "spread"}
    printed = subprocess.run([path], env=env, capture_output=True, text=True, check=True).stdout
    if "Solution Validates" not in printed:
        raise SystemExit(printed)
    return {
        name.lower(): float(rate) / 1e3 for name, rate in re.findall(r"^(\w+):\s+([\d.]+)\s", printed, re.MULTILINE)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stream", type=lambda path: Path(path).resolve(strict=True), required=True, help="its path")
    given, turns = parser.parse_args(), []
    for _ in range(_TURNS):
        # The cpu profile would make the arrays small.
        run = run_product("0", "-k", "test_stream", profile='device = "cpu"')
        turns.append((run.values, stream_c(given.stream, run.methods["stream.copy"].split()[1])))
    print(f"{run.methods['stream.copy']}\n")
    print_table(
        ratio(
            f"{kernel} against stream.c, GB/s",
            statistics.median(values[f"stream.{kernel}"] for values, _ in turns),
            statistics.median(peer[kernel] for _, peer in turns),
            0.95,
        )
        for kernel in STREAM_KERNELS
    )


if __name__ == "__main__":
    main()
