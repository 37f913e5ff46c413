"""`gpuaccept profiles [NAME|PATH]`"""

import argparse
import sys

from pytest_gpuaccept.cli import options
from pytest_gpuaccept.profiles.files import shipped_names
from pytest_gpuaccept.profiles.loading import as_toml, load_profile
from pytest_gpuaccept.reports.text import print_data


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("profile", nargs="?", metavar="NAME|PATH")
    options.add_overrides(parser)
    parser.set_defaults(command=run)


def run(arguments: argparse.Namespace) -> int:
    if arguments.profile is not None:
        profile = load_profile(arguments.profile, arguments.hw_set)
        print_data(as_toml(profile))
        for warning in profile.warnings:
            print(f"gpuaccept: {warning}", file=sys.stderr)
        return 0
    width = max(map(len, shipped_names()))
    for name in shipped_names():
        print(f"{name:{width}}  {load_profile(name).description}")
    return 0
