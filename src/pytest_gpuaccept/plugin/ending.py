"""Close the record, write the reports, and make the exit code the verdict's."""

import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from datetime import datetime
from html import escape
from pathlib import Path
from typing import Any, Literal

import pytest

from pytest_gpuaccept.judging.verdict import exit_code, judge_run
from pytest_gpuaccept.model.faults import Problem
from pytest_gpuaccept.model.record import Case, Run
from pytest_gpuaccept.plugin.running import Running
from pytest_gpuaccept.reports.folder import claim_file
from pytest_gpuaccept.reports.pages import html_summary
from pytest_gpuaccept.reports.terminal import summary_lines
from pytest_gpuaccept.reports.words import translator

_PYTEST_FAILED = (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
_UNFINISHED_PAGE = "<!DOCTYPE html><title>INCOMPLETE</title><h1>INCOMPLETE</h1><p>The run did not finish.</p>\n"


class Ending:
    def __init__(self, config: pytest.Config, running: Running) -> None:
        self._running, self._recorder, self._folder = running, running.recorder, running.recorder.folder
        self._language: str = config.option.hw_lang
        self._judged: Run = self._recorder.run
        self._page = self._html = self._folder.path / "report.html"
        self._has_pytest_html = hasattr(config.option, "htmlpath")
        if self._has_pytest_html:
            self._html = Path(config.option.htmlpath or self._page).expanduser().absolute()
            config.option.htmlpath, config.option.self_contained_html = str(self._html), True
        for page in {self._page, self._html}:
            claim_file(page, _UNFINISHED_PAGE, "--html")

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
            trouble = self._folder.trouble
            with self._folder.writing(self._html):
                yield
            self._write_reports()
            if self._folder.trouble and not trouble:
                self._recorder.add_problem(self._folder.trouble)
                self._judged, self._has_pytest_html = judge_run(self._recorder.run), False
                self._write_reports()
            if exitstatus not in _PYTEST_FAILED:
                session.exitstatus = exit_code(self._judged)

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_report_title(self, report: Any) -> None:
        report.title = escape(f"{translator(self._language)('GPU acceptance')}: {self._recorder.run.host}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        prefix.append(html_summary(self._judged, self._language))

    # Outermost, so that the verdict comes after pytest's own summaries.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        terminalreporter.section("GPU acceptance")
        for line, markup in summary_lines(self._judged):
            terminalreporter.line(line, **markup)
        terminalreporter.line(f"Report: {self._page}")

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
        if exitstatus in _PYTEST_FAILED:
            recorder.add_problem(Problem("evidence", "error", "pytest stopped with an error of its own"))
        if self._folder.trouble:
            recorder.add_problem(self._folder.trouble)
        recorder.run.ended = datetime.now().astimezone()
        return running.id

    def _write_reports(self) -> None:
        if not self._has_pytest_html:
            page = f'<!DOCTYPE html>\n<meta charset="utf-8">\n{html_summary(self._judged, self._language)}'
            for path in {self._page, self._html}:
                self._folder.write(path, page)
        elif self._html != self._page:
            with self._folder.writing(self._page):
                self._folder.write(self._page, self._html.read_text(encoding="utf-8"))
        self._folder.write_reports(self._judged, self._language)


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
