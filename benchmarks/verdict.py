"""Time to a verdict where there is no GPU: the cpu profile, and eight cards against one. See docs/benchmarks.md."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rows import Row, ceiling, print_table
from watching import watched

_TESTS = Path(__file__).resolve().parents[1] / "tests"
_PER_CARD = "inventory or health or bandwidth or memory or compute or stress"
_PYTEST = (sys.executable, "-m", "pytest")


def cpu_profile(folder: Path) -> Iterator[Row]:
    run = watched([*_PYTEST, "--hw-profile=cpu"], folder)
    yield ceiling(f"the cpu profile on {len(os.sched_getaffinity(0))} cores, s", run.seconds, 60)
    yield ceiling("  all its processes' memory, GB", run.bytes / 1e9, 3)


def eight_against_one(folder: Path, level: str) -> Iterator[Row]:
    """On the tests' stand-in server, whose workloads only wait."""
    sys.path.append(str(_TESTS))
    from standins.server import Server

    (folder / "waiting.toml").write_text(f'level = "{level}"')
    for number, (what, selection) in enumerate(
        (("all", ""), ("but for PCIe, a card at a time", "together or not test_host_copy"))
    ):
        seconds = {}
        for cards in (1, 8):
            server = Server(folder / f"{number}-{cards}", cards)
            server.spec["only_waits"] = True
            env = os.environ | {
                "GPUACCEPT_STANDIN": str(server.save()),
                "PYTHONPATH": f"{_TESTS}/standins/boot:{_TESTS}",
            }
            options = ("--hw-profile=waiting.toml", f"--hw-sysroot={server.root}", "-m", _PER_CARD, "-k", selection)
            seconds[cards] = watched([*_PYTEST, *options], folder, env).seconds
        times = f"{seconds[8]:.1f} s over {seconds[1]:.1f} s"
        yield ceiling(f"per-card groups at {level}, {what}: 8 cards over 1 ({times})", seconds[8] / seconds[1], 1.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", default="quick", help="of the eight cards and the one")
    with tempfile.TemporaryDirectory() as name:
        print_table([*cpu_profile(Path(name)), *eight_against_one(Path(name), parser.parse_args().level)])


if __name__ == "__main__":
    main()
