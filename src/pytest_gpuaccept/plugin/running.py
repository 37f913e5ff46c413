"""Run each test as a case of the record, and make pytest's outcome the record's."""

import time
import traceback
from collections import Counter
from collections.abc import Generator
from contextlib import nullcontext

import pytest

from pytest_gpuaccept.core.errors import Fault, NotApplicable, Problem, Unavailable
from pytest_gpuaccept.core.names import HOST
from pytest_gpuaccept.core.record import GPU_COUNT, Case
from pytest_gpuaccept.plugin.collection import Collection
from pytest_gpuaccept.runtime.loads import Loads
from pytest_gpuaccept.runtime.recorder import Recorder
from pytest_gpuaccept.runtime.ranks import Together
from pytest_gpuaccept.profiles.matching import Profiles
from pytest_gpuaccept.runtime.node import Rig


class Running:
    def __init__(
        self, config: pytest.Config, recorder: Recorder, rig: Rig, profiles: Profiles, collection: Collection
    ) -> None:
        self.recorder, self.rig, self.profiles = recorder, rig, profiles
        self.loads = Loads(rig, recorder)
        self.together = Together(rig, recorder, self.loads)
        self._config, self._collection = config, collection
        self._cases: dict[str, Case] = {}
        rig.on_progress = self._show_progress
        if recorder.run.profile.device == "cpu":
            recorder.note("No GPU is tested: the workloads run small, on two CPU workers.")

    def pytest_report_header(self) -> list[str]:
        run = self.recorder.run
        models = Counter(card.model or card.pci_id or "unknown card" for card in run.cards)
        cards = ", ".join(f"{count} x {model}" for model, count in models.items()) or "no GPU found"
        return [f"gpuaccept: profile {run.profile.name}, level {run.level}; {cards}", *run.notes]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            last_line = report.longreprtext.strip().splitlines()[-1].removeprefix("E").strip()
            self.recorder.add_problem(
                Problem("evidence", "error", f"{report.nodeid} could not be collected: {last_line}")
            )
        elif report.skipped:
            self.recorder.run.cases.append(Case(id=f"{report.nodeid}::all", group="site", site=True, selected=False))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        run = self.recorder.run
        self._cases = {case.id: case for case in self._collection.plan(session.items)}
        run.cases += self._cases.values()
        selected = [case for case in self._cases.values() if case.selected]
        # What [expect] promises always applies: seven cards of eight is no pass, whatever was selected.
        if run.profile.expect.gpu_count and all(case.id != GPU_COUNT for case in selected):
            self.recorder.measure("inventory.gpu_count", len(run.cards), HOST)
        loading = {item.nodeid for item in session.items if "loads" in getattr(item, "fixturenames", ())}
        need_torch = [
            case for case in selected if case.site or (case.id in loading and case.group not in ("health", "dcgm"))
        ]
        for name in {card for case in need_torch for card in case.cards}:
            self.rig.stations[name].start_worker()
        if any(case.group == "host" and case.check != "test_processors" and not case.site for case in selected):
            self.rig.host_memory.start_worker()
        if any(case.port for case in selected):
            self.rig.port_counters.start(self.rig.ports)
        self.recorder.save()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        case = self.recorder.case = self._cases[item.nodeid]
        began = time.monotonic()
        # On an interruption the case stays current, and the ending fails it.
        result = yield
        case.seconds, self.recorder.case = time.monotonic() - began, self.recorder.whole
        self.recorder.save_if_due()
        if self.recorder.folder.trouble:
            item.session.shouldfail = self.recorder.folder.trouble.message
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
        case = self._finish()
        # A plain assert, or a bug, keeps pytest's own traceback.
        if unexpected and len(case.findings) == 1 and not case.waived:
            raise unexpected
        if case.outcome == "failed":
            pytest.fail(case.message, pytrace=False)
        if case.outcome == "skipped":
            pytest.skip(case.message)
        if case.outcome == "waived":
            pytest.xfail(case.message)

    # Outermost, so that it has the last word over xfail and other plugins.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        case = self.recorder.case
        if call.when != "call" and call.excinfo:
            if report.skipped and not case.site:
                # Another plugin's skip, which is a deselection by other means.
                case.selected = False
            else:
                self._record(call.excinfo.value, in_the_test=False)
            self._finish()
        elif report.failed and case.outcome != "failed":
            self.recorder.add_problem(Problem("evidence", "error", report.longreprtext))
            self._finish()
        if case.outcome == "failed" and (call.when == "call" or call.excinfo) and not report.failed:
            report.outcome, report.longrepr = "failed", case.message
            vars(report).pop("wasxfail", None)
        elif case.outcome == "skipped" and not report.passed and not hasattr(report, "wasxfail"):
            # At the check, where pytest would give this file's path.
            place = (case.id.partition("::")[0], (report.location[1] or 0) + 1)
            report.outcome, report.longrepr = "skipped", (*place, case.message)
        return report

    def _record(self, error: BaseException, *, in_the_test: bool = True) -> bool:
        """Whether the exception is one of the ways in which a check is meant to end."""
        case = self.recorder.case
        if isinstance(error, Fault):
            self.recorder.add_problem(error.problem)
        elif isinstance(error, NotApplicable | pytest.skip.Exception):
            case.not_applicable = str(error) or "skipped"
        elif isinstance(error, Unavailable):
            case.unavailable = str(error)
        elif in_the_test and case.site and isinstance(error, AssertionError | pytest.fail.Exception):
            self.recorder.add_problem(Problem("hardware", "assertion", str(error) or "an assertion failed"))
            return False
        else:
            trace = "".join(traceback.format_tb(error.__traceback__, limit=-3)).rstrip()
            self.recorder.add_problem(
                Problem("evidence", "error", f"the check raised {type(error).__name__}: {error}\n{trace}")
            )
            return False
        return True

    def _finish(self) -> Case:
        self.loads.record_claimed()
        self.recorder.case.finished = True
        return self.recorder.judge_case()

    def _show_progress(self, text: str) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        if terminal:
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                terminal.write(f"\n  {text} ", flush=True)
