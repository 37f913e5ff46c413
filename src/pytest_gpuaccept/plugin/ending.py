"""Close the record, write the reports, and make the exit code the verdict's."""

import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from datetime import datetime
from html import escape
from typing import Any, Literal

import pytest

from pytest_gpuaccept.evaluation.verdict import exit_code, judge_run
from pytest_gpuaccept.core.errors import Problem
from pytest_gpuaccept.core.record import Case, Run
from pytest_gpuaccept.plugin.running import Running
from pytest_gpuaccept.reports.terminal import summary_lines

_PYTEST_FAILED = (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)


class Ending:
    def __init__(self, config: pytest.Config, running: Running) -> None:
        self._running, self._recorder, self._folder = running, running.recorder, running.recorder.folder
        self._language: str = config.option.hw_lang
        self._judged: Run = self._recorder.run
        # pytest-html writes its page here, and the report then takes that page in.
        self._theirs = self._folder.page if hasattr(config.option, "htmlpath") else None
        if self._theirs:
            config.option.htmlpath, config.option.self_contained_html = str(self._theirs), True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._running.rig.stop()
        # pytest also ends this way after a collection error, or for --stepwise.
        self._recorder.run.interrupted = not isinstance(excinfo.value, pytest.Session.Interrupted)

    # Innermost: the verdict is known before pytest-html writes, and final before the terminal prints.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None, None, None]:
        with _undisturbed():
            cut_short = self._close_record(exitstatus)
            self._judged = judge_run(self._recorder.run)
            for case in self._judged.cases:
                if case.outcome == "failed" and case.id in (cut_short, self._recorder.whole.id):
                    _report_failure(session, case)
            their_page = ""
            with self._folder.writing(self._folder.page):
                yield
                their_page = self._theirs.read_text(encoding="utf-8") if self._theirs else ""
            self._judged = self._folder.finish(self._judged, self._language, their_page)
            if exitstatus not in _PYTEST_FAILED:
                session.exitstatus = exit_code(self._judged)

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_report_title(self, report: Any) -> None:
        report.title = "pytest"

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_html_results_table_row(self, report: pytest.TestReport, cells: list[str]) -> None:
        """It puts an id in as markup, and an id can hold a device's name or a site's parameter."""
        cells[:] = [
            cell.replace(report.nodeid, escape(report.nodeid)) if "col-testId" in cell else cell for cell in cells
        ]

    # Outermost, so that the verdict comes after pytest's own summaries.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        terminalreporter.section("GPU acceptance")
        for line, markup in summary_lines(self._judged):
            terminalreporter.line(line, **markup)
        terminalreporter.line(f"Report: {self._folder.page}")

    def _close_record(self, exitstatus: int) -> str:
        """Returns the id of the case that was cut short, if any."""
        recorder, rig = self._recorder, self._running.rig
        running = recorder.case
        if running is not recorder.whole:
            recorder.add_problem(Problem("evidence", "unfinished", "the check was interrupted"))
        recorder.case = recorder.whole
        rig.stop()
        self._folder.free_reserve()
        self._running.loads.record_leftovers()
        for line in rig.events.lines:
            self._folder.keep_evidence("kernel-events.log", f"{line}\n")
        for line in rig.events.amdgpu_lines:
            self._folder.keep_evidence("kernel-driver.log", f"{line}\n")
        for doubt, cards in rig.doubts().items():
            recorder.note(f"{', '.join(cards)}: {doubt}.")
        # Now, so that no worker's log grows once it has been summed.
        rig.close()
        if exitstatus in _PYTEST_FAILED:
            recorder.add_problem(Problem("evidence", "error", "pytest stopped with an error of its own"))
        if self._folder.trouble:
            recorder.add_problem(self._folder.trouble)
        recorder.run.ended = datetime.now().astimezone()
        return running.id


def _report_failure(session: pytest.Session, case: Case) -> None:
    """Show a failure that no test call raised, so that the terminal and the HTML count it as JUnit does."""
    path, _, name = case.id.partition("::")
    session.testscollected += all(item.nodeid != case.id for item in session.items)
    phases: tuple[Literal["setup", "call", "teardown"], ...] = ("setup", "call", "teardown")
    for phase in phases:
        failed = phase == "call"
        report = pytest.TestReport(
            case.id,
            (path, None, name),
            {},
            "failed" if failed else "passed",
            case.message if failed else None,
            phase,
        )
        report.extras = []  # type: ignore[attr-defined]
        session.config.hook.pytest_runtest_logreport(report=report)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """An impatient second Ctrl-C must not cost the reports. Every wait in here is bounded."""
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if in_main else ()
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
