"""`gpuaccept check [--passive] [--json] [--timeout S] [--prometheus FILE]`"""

import argparse
import gc
import math
import os
import signal
from contextlib import ExitStack, suppress

from pytest_gpuaccept.cli import options
from pytest_gpuaccept.workers.call import uncollected
from pytest_gpuaccept.workers.worker import spare_worker

_SHORTEST_TIMEOUT = 3


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 if sound, 1 with a warning, 2 if faulty, 3 if unknown."
    add = parser.add_argument
    add("--passive", action="store_true", help="only read; load no card")
    add("--json", action="store_true", help="print data in place of the line")
    add("--timeout", metavar="S", type=_seconds, default=25, help="end within so many seconds (%(default)s)")
    add("--prometheus", "--hw-prometheus", metavar="FILE", type=options.path, help="also write for node_exporter")
    add("--state-dir", metavar="DIR", type=options.path, help="where counters and faults are kept between calls")
    add("--hw-profile", metavar="NAME|PATH|auto", default="auto", help="the limits (%(default)s)")
    options.add_overrides(parser)
    add("--hw-gpus", metavar="LIST", help="only these cards, by index, UUID or bus id")
    add("--hw-sysroot", metavar="DIR", default="/", help="where the host's /sys, /proc and /dev are")
    add("--hw-report-dir", metavar="DIR", type=options.path, help="also write a run folder there, with the evidence")
    parser.set_defaults(command=run)


def run(arguments: argparse.Namespace) -> int:
    with ExitStack() as clean_up, uncollected():
        # A run folder keeps each worker's output, and a spare one's is lost.
        if not arguments.hw_report_dir:
            clean_up.enter_context(spare_worker())
        # Here, so that the worker starts meanwhile.
        from pytest_gpuaccept.check.command import Command

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        command = Command(arguments, clean_up)
        status = command.answer()
        # Else Python would go through every object as it exits.
        gc.freeze()
    if command.is_stuck:
        # Python would wait for some of the threads.
        print(end="", flush=True)
        os._exit(status)
    return status


def _seconds(typed: str) -> float:
    with suppress(ValueError):
        if _SHORTEST_TIMEOUT <= float(typed) < math.inf:
            return float(typed)
    raise argparse.ArgumentTypeError(f"'{typed}' is not a number of seconds, of at least {_SHORTEST_TIMEOUT}")
