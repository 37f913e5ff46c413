"""One call of `gpuaccept check`: the check within its time, and then the answer, printed and exported."""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_gpuaccept.check.answer import Status, as_line, json_of, line_of, status_of
from pytest_gpuaccept.check.checking import Checking, Request, within
from pytest_gpuaccept.check.state import usual_folder
from pytest_gpuaccept.core import BadInput, Message, Problem, msg
from pytest_gpuaccept.core.errors import raised
from pytest_gpuaccept.core.record import Run
from pytest_gpuaccept.reports.files import as_bad_input, replace_file
from pytest_gpuaccept.reports.prometheus import check_exposition
from pytest_gpuaccept.reports.text import print_data
from pytest_gpuaccept.runtime.beginning import sysroot_of
from pytest_gpuaccept.runtime.recorder import NoLog

if TYPE_CHECKING:
    from pytest_gpuaccept.reports.folder import RunFolder

# Of --timeout, for what was found to be written down, and then for the process to end.
_SECONDS_TO_CONCLUDE, _SECONDS_TO_EXIT = 1.0, 0.3


class Command:
    def __init__(self, arguments: argparse.Namespace, clean_up: ExitStack) -> None:
        self._arguments, self._clean_up = arguments, clean_up
        # The imports count too.
        self._began = time.monotonic() - time.process_time()
        self._end = self._began + arguments.timeout - _SECONDS_TO_EXIT
        self._checking: Checking | None = None
        self._folder: RunFolder | None = None
        self.is_stuck = False

    def answer(self) -> Status:
        try:
            run = self._check()
        except Exception as error:
            # Python's own exit code for a crash would read as a warning.
            print(as_line(Status.UNKNOWN, str(error) if isinstance(error, BadInput) else raised(error).message))
            with suppress(BadInput):
                self.is_stuck |= not within(self._end, lambda: self._export(None))
            if isinstance(error, BadInput):
                raise
            return Status.UNKNOWN
        if self._arguments.json:
            print_data(json_of(run, time.monotonic() - self._began))
        else:
            print(line_of(run))
        return status_of(run)

    def _check(self) -> Run:
        self.is_stuck = not within(self._end - _SECONDS_TO_CONCLUDE, self._perform)
        if not (checking := self._checking):
            raise TimeoutError("the profile and the host could not be read in time")
        if self.is_stuck:
            checking.give_up(time.monotonic() - self._began)
        if not within(self._end, lambda: self._conclude(checking)):
            self.is_stuck = True
            checking.add_to_the_answer(Problem("evidence", "timeout", msg("its results could not be written in time")))
        return checking.run

    def _perform(self) -> None:
        typed = self._arguments
        if typed.prometheus:
            with as_bad_input("--prometheus", typed.prometheus):
                typed.prometheus.parent.mkdir(parents=True, exist_ok=True)
        request = Request(
            ["gpuaccept", *sys.argv[1:]], typed.hw_profile, typed.hw_set, typed.hw_gpus, sysroot_of(typed.hw_sysroot),
            typed.state_dir or usual_folder(), typed.passive, typed.timeout,
        )  # fmt: skip
        checking = self._checking = Checking(request)
        if typed.hw_report_dir:
            # Here, since the templates' engine is slow to import.
            from pytest_gpuaccept.reports.folder import Copies, RunFolder

            self._folder = RunFolder(typed.hw_report_dir, checking.run.host, checking.run.started, Copies())
        scratch = tempfile.TemporaryDirectory(prefix="gpuaccept-check-", ignore_cleanup_errors=True)
        checking.perform(self._folder or NoLog(Path(self._clean_up.enter_context(scratch))))

    def _conclude(self, checking: Checking) -> None:
        checking.conclude()
        if self._folder:
            checking.run = self._folder.finish(checking.run, "en")
        try:
            self._export(checking.run)
        except BadInput as error:
            # A fault that was found must still be the answer.
            checking.add_to_the_answer(Problem("evidence", "disk", Message(error)))

    def _export(self, run: Run | None) -> None:
        if file := self._arguments.prometheus:
            status = status_of(run) if run else Status.UNKNOWN
            with as_bad_input("--prometheus", file):
                replace_file(file, check_exposition(run, {one.name.lower(): one == status for one in Status}))
