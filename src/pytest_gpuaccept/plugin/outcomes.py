"""Run each test as a case of the record, and make pytest's outcome the record's."""

import time
import traceback
from collections.abc import Generator

import pytest

from pytest_gpuaccept.core import SITE_GROUP, Fault, Message, NotApplicable, Problem, Unavailable, join, msg
from pytest_gpuaccept.core.record import Case
from pytest_gpuaccept.plugin.collection import Collection
from pytest_gpuaccept.reports.folder import RunFolder
from pytest_gpuaccept.runtime.session import Session


class CaseRecorder:
    def __init__(self, session: Session, folder: RunFolder, collection: Collection) -> None:
        self._session, self._recorder, self._folder, self._collection = session, session.recorder, folder, collection

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            last_line = report.longreprtext.strip().splitlines()[-1].removeprefix("E").strip()
            self._add_error(msg("{module} could not be collected: {error}", module=report.nodeid, error=last_line))
        elif report.skipped:
            skipped = Case(id=f"{report.nodeid}::all", group=SITE_GROUP, site=True, selected=False)
            self._recorder.run.cases.append(skipped)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        node, selected = self._session.node, list(map(self._collection.case_of, session.items))
        self._recorder.run.cases += self._collection.plan(selected)
        for item, case in zip(session.items, selected, strict=True):
            for card in case.cards if _starts_torch(item, case) else ():
                node.devices[card].start_worker()
        session.config.hook.pytest_gpuaccept_start(config=session.config, node=node, cases=selected)
        self._recorder.save()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        case = self._recorder.case = self._collection.case_of(item)
        began = time.monotonic()
        # On an interruption the case stays current, and is failed when the session finishes.
        result = yield
        case.seconds, self._recorder.case = time.monotonic() - began, self._recorder.whole
        self._recorder.save_if_due()
        if self._folder.trouble:
            item.session.shouldfail = self._folder.trouble.message
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        unexpected = None
        try:
            yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException as error:
            unexpected = None if self._record(error) else error
        case = self._session.finish_case()
        # A plain assert, or a bug, keeps pytest's own traceback.
        if unexpected and len(case.findings) == 1 and not case.waived:
            raise unexpected
        if case.outcome == "failed":
            pytest.fail(str(case.message), pytrace=False)
        if case.outcome == "skipped":
            pytest.skip(str(case.message))
        if case.outcome == "waived":
            pytest.xfail(str(case.message))

    # Outermost, so that it has the last word over xfail and other plugins.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        case = self._recorder.case
        if call.when != "call" and call.excinfo:
            if report.skipped and not case.site:
                # Another plugin's skip, which is a deselection by other means.
                case.selected = False
            else:
                self._record(call.excinfo.value, in_the_test=False)
            self._session.finish_case()
        elif report.failed and case.outcome != "failed":
            self._add_error(Message(report.longreprtext))
            self._session.finish_case()
        if case.outcome == "failed" and (call.when == "call" or call.excinfo) and not report.failed:
            report.outcome, report.longrepr = "failed", str(case.message)
            vars(report).pop("wasxfail", None)
        elif case.outcome == "skipped" and not report.passed and not hasattr(report, "wasxfail"):
            # At the check, where pytest would give this file's path.
            place = (case.id.partition("::")[0], (report.location[1] or 0) + 1)
            report.outcome, report.longrepr = "skipped", (*place, str(case.message))
        return report

    def _record(self, error: BaseException, *, in_the_test: bool = True) -> bool:
        """Whether the exception is one of the ways in which a check is meant to end."""
        case = self._recorder.case
        if isinstance(error, Fault):
            self._recorder.add_problem(error.problem)
        elif isinstance(error, NotApplicable):
            case.not_applicable = error.reason
        elif isinstance(error, pytest.skip.Exception):
            case.not_applicable = Message(error) or msg("skipped")
        elif isinstance(error, Unavailable):
            case.unavailable = error.reason
        elif in_the_test and case.site and isinstance(error, AssertionError | pytest.fail.Exception):
            self._recorder.add_problem(Problem("hardware", "assertion", Message(error) or msg("an assertion failed")))
            return False
        else:
            raised = msg("the check raised {type}: {error}", type=type(error).__name__, error=error)
            trace = "".join(traceback.format_tb(error.__traceback__, limit=-3)).rstrip()
            self._add_error(join([raised, trace], "lines"))
            return False
        return True

    def _add_error(self, message: Message) -> None:
        self._recorder.add_problem(Problem("evidence", "error", message))


def _starts_torch(item: pytest.Item, case: Case) -> bool:
    if mark := item.get_closest_marker("starts_torch"):
        return all((*mark.args, *mark.kwargs.values()))
    return case.site or "loads" in getattr(item, "fixturenames", ())
