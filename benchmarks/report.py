"""Time the reports of an eight-card run with a day's telemetry. Needs no GPU. See docs/design/benchmarks.md."""

import argparse
import random
import tempfile
import time
from pathlib import Path

from pytest_gpuaccept.core.device import Sample
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.core.record_file import load_run
from pytest_gpuaccept.reports.csv_files import telemetry_line
from pytest_gpuaccept.reports.folder import Copies, RunFolder
from rows import ceiling, print_table

_DAY = 24 * 3600


def write_a_day(run: Run, path: Path) -> None:
    """At the burn-in level's rate, with every reading changing from one sample to the next."""
    chance, period = random.Random(1), 0.25
    samples = [
        Sample(
            0, round(chance.gauss(690, 9), 3), chance.randrange(55, 70), None, chance.randrange(50, 65),
            chance.randrange(1200, 1500, 15), 2619, 100, 30, frozenset({"sw_power_cap"}),
        )
        for _ in range(997)
    ]  # fmt: skip
    tails = [[telemetry_line("test_stress", card, one).partition(",")[2] for one in samples] for card in run.cards]
    with path.open("a") as file:
        for tick in range(round(_DAY / period)):
            stamp = f"{run.started.timestamp() + tick * period:.3f},"
            file.writelines(stamp + chance.choice(of_card) for of_card in tails)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the folder of a whole run on eight cards")
    run = load_run(parser.parse_args().run)
    with tempfile.TemporaryDirectory() as parent:
        folder = RunFolder(Path(parent), run.host, run.started, Copies())
        write_a_day(run, folder.path / "telemetry.csv")
        began = time.monotonic()
        folder.finish(run, "en")
        seconds = time.monotonic() - began
        size = (folder.path / "telemetry.csv").stat().st_size
        print(f"{len(run.cards)} cards, {len(run.measurements)} measurements, {size / 1e6:.0f} MB of telemetry\n")
        print_table(
            [
                ceiling("every report and the sums, s", seconds, 10),
                ceiling("report.html, MB", folder.page.stat().st_size / 1e6, 5),
            ]
        )


if __name__ == "__main__":
    main()
