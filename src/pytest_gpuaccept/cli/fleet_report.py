"""`gpuaccept fleet report RUN...`"""

import argparse
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pytest_gpuaccept.cli import options
from pytest_gpuaccept.fleet.dispatcher import print_line
from pytest_gpuaccept.fleet.locate import FoundRun, find_runs
from pytest_gpuaccept.fleet.reporting import exit_code, fleet_lines, write_fleet_reports
from pytest_gpuaccept.reports.files import new_folder, point_latest_at, refusing
from pytest_gpuaccept.reports.folder import Copies


def add_to(parser: argparse.ArgumentParser) -> None:
    options.add_runs(parser)
    options.add_reporting(parser)
    parser.set_defaults(command=run)


def run(arguments: argparse.Namespace) -> int:
    Copies(arguments.junitxml).claim()
    found = find_runs(arguments.runs)
    with refusing("--hw-report-dir", arguments.hw_report_dir):
        folder = new_folder(arguments.hw_report_dir, "fleet-report", datetime.now())
    point_latest_at(folder)
    return report(found, folder, arguments)


def report(found: Sequence[FoundRun], folder: Path, arguments: argparse.Namespace) -> int:
    with refusing("--hw-report-dir", folder):
        fleet = write_fleet_reports(
            found, folder, arguments.hw_lang, strict=arguments.hw_strict, junit_copy=arguments.junitxml
        )
    for line in (*fleet_lines(fleet), f"Report: {folder / 'report.html'}"):
        print_line(line)
    return exit_code(fleet, strict=arguments.hw_strict)
