"""One card and its worker: start it, call it, and name what went wrong."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_gpuaccept.core import MIB, Action, Fault, Message, NotApplicable, Problem, Unavailable, advise, msg
from pytest_gpuaccept.core.device import Card, Health, Link, TorchDevice, TorchView
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.runtime.monitor import Monitor
from pytest_gpuaccept.runtime.sensors import Sensors
from pytest_gpuaccept.runtime.torch_errors import is_fatal, known_problem, problem_of_the_card, why_torch_sees_no_card
from pytest_gpuaccept.runtime.vendor import vendor_of
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.workers.call import Call, R, RemoteModule
from pytest_gpuaccept.workers.worker import SHORTEST_START_UP, Listeners, Worker, WorkerError, WorkerHung, WorkerRaised

if TYPE_CHECKING:
    from pytest_gpuaccept.workloads import opening as opening
else:
    opening = RemoteModule("pytest_gpuaccept.workloads.opening")

_START_UP = msg("its start-up")
AFTER_A_HANG = advise(
    Action.RESET, "Look for driver errors in the kernel log. Reset the card, and replace it if it hangs again."
)


class Device:
    survey: Callable[[bool], TorchView] = staticmethod(opening.survey)

    def __init__(self, card: Card, profile: Profile, monitor: Monitor | None, bus: PciBus, evidence: Path) -> None:
        self.card, self.name, self.vendor, self.profile, self._bus = card, card.name, vendor_of(card), profile, bus
        self.sensors = Sensors(monitor, profile.workload, evidence, self.fail)
        self._log = evidence / f"worker-{card.name}.log"
        # Once set, the card is not loaded again.
        self.broken: Problem | None = card.problem
        self.after_a_crash = advise(
            Action.INSPECT,
            "Look at evidence/{log}, and in the kernel log for the OOM killer or a driver error.",
            log=self._log.name,
        )
        self.on_own_numa_node = False
        # Whether the present worker has joined a process group.
        self.is_rank = False
        self._worker: Worker | None = None
        self._view: TorchView | None = None
        self._starting = threading.Lock()
        self._is_open, self._why_no_kernels = False, ""
        self.stopped = False

    def health(self) -> Health:
        if self.sensors.health:
            return self.sensors.health
        if not self.card.is_gpu:
            raise NotApplicable(msg("a CPU worker has no sensors"))
        self._raise_if_broken()
        unexplained = Problem("evidence", "no_sensors", msg("no evidence: the card has no sensors"))
        raise Fault(self.card.no_sensors or unexplained)

    def users(self) -> frozenset[int] | None:
        """The processes on the card, to be asked before it is opened; None if that is not known."""
        return self.sensors.read(lambda monitor: monitor.users())

    def links(self) -> list[Link]:
        """The card's own link, then each bridge's up to the root."""
        if not self.card.is_gpu:
            return []
        own, *bridges = self._bus.links(self.card.bus_id) if self.card.bus_id else [Link("", None, None)]
        reported = self.sensors.read(lambda monitor: monitor.link()) or own
        return [Link(own.bus_id, reported.generation or own.generation, reported.width or own.width), *bridges]

    def start_worker(self, *also: str) -> None:
        """Import torch in the background, and then those modules, while the checks that need none run."""

        def start() -> None:
            # The first load meets the same error, and names it.
            with suppress(Fault, WorkerError):
                self.torch_view()
                if also:
                    self.attempt(Call(opening.import_ahead, also), SHORTEST_START_UP)

        threading.Thread(target=start, daemon=True).start()

    def torch_view(self) -> TorchView:
        with self._starting:
            if self._view is None:
                self._raise_if_broken()
                try:
                    self._worker = Worker(self._log, self._environment())
                except OSError as error:
                    message = msg("the worker could not start: {error}", error=error)
                    raise self._broke(Problem("evidence", "crash", message)) from None
                self._view = self._start_up(Call(self.survey, self.card.is_gpu))
                self._log_line(f"{self._view}\n")
            return self._view

    def torch_device(self) -> TorchDevice:
        view = self.torch_view()
        if (found := self.vendor.find_in_torch(self.card, view.devices)) is None:
            raise self._broke(why_torch_sees_no_card(view))
        return found

    def open(self) -> set[int]:
        """Give the worker its context. Returns its process ids as the driver sees them, which differ in a container."""
        self._raise_if_broken()
        self.torch_view()
        if self._is_open or self._worker is None:
            return set()
        before = self.sensors.take_pids()
        if not self._give_context():
            return (self.sensors.take_pids() - before) | self.open()
        self._is_open = True
        arrived = self.sensors.take_pids() - before
        return {self._worker.pid} if self._worker.pid in arrived or len(arrived) != 1 else arrived

    def call(self, phase: str, call: Call[R], timeout: float, listeners: Listeners | None = None) -> R:
        """Work of this card alone, so that whatever goes wrong is attributed to it."""
        try:
            return self.attempt(call, timeout, listeners)
        except WorkerError as error:
            self._raise_if_unsupported(error)
            if isinstance(error, WorkerRaised):
                raise self._explain(error, phase) from None
            problem = self.lost_worker(error, phase)
            message = msg("{problem}; the card was not loaded again", problem=problem.message)
            raise self._broke(replace(problem, message=message)) from None

    def attempt(self, call: Call[R], timeout: float, listeners: Listeners | None = None) -> R:
        """Raises the worker's own errors, and leaves the blame to the caller."""
        assert self._worker is not None
        # Either may have come while the worker was being started, too soon to kill it.
        if self.stopped or self.broken:
            self._worker.kill()
        self._raise_if_broken()
        try:
            return self._worker.call(call, timeout=timeout, listeners=listeners)
        except WorkerRaised as error:
            self._log_line(error.trace)
            raise

    def lost_worker(self, error: WorkerError, phase: str) -> Problem:
        """For one that hung or died."""
        if isinstance(error, WorkerHung):
            message = msg("the worker hung during {phase} ({why})", phase=phase, why=error.reason)
            return Problem("evidence" if phase == _START_UP else "hardware", "hung", message, AFTER_A_HANG)
        message = msg("the worker {ended} during {phase}", ended=error.reason, phase=phase)
        return Problem("evidence", "crash", message, self.after_a_crash)

    def release_memory(self) -> None:
        """torch keeps what it has freed, where no other process can have it."""
        self._raise_if_broken()
        if self._is_open:
            self.call(msg("a release of memory"), Call(opening.release_memory), self.profile.workload.deadline)

    def retire_worker(self) -> None:
        """The card is not at fault, and its next load gets a fresh worker."""
        with self._starting:
            if self._worker:
                self._worker.close()
            self._view, self._is_open, self.is_rank = None, False, False

    def worker_is_suspended(self) -> bool:
        return self._worker is not None and self._worker.is_suspended()

    def kill_worker(self) -> None:
        if self._worker:
            self._worker.kill()

    def fail(self, problem: Problem) -> None:
        """Safe from any thread; stops a load under way."""
        if self.broken is None or (problem.kind, self.broken.kind) == ("hardware", "evidence"):
            self.broken = problem
        self.kill_worker()

    def stop(self) -> None:
        self.stopped = True
        self.sensors.stop()
        self.kill_worker()

    def close(self) -> None:
        self.stop()
        if self._worker:
            self._worker.close()
        self.sensors.close()

    def _environment(self) -> Mapping[str, str]:
        return self.profile.site.env

    def _give_context(self) -> bool:
        """False if the worker did not survive that, and a fresh one is to try without our kernels."""
        if not self.card.is_gpu:
            self._start_up(Call(opening.open_cpu, int(self.profile.workload.cpu_memory * MIB)))
            return True
        cpus = self._bus.local_cpus(self.card.bus_id or "") if self.card.numa_node is not None else set()
        self.on_own_numa_node = self._start_up(Call(opening.open_gpu, self.torch_device().index, cpus))
        try:
            self._start_up(Call(opening.try_own_kernels, self._why_no_kernels))
        except Unavailable as crashed:
            self._why_no_kernels = str(crashed.reason)
            return False
        return True

    def _start_up(self, call: Call[R]) -> R:
        return self.call(_START_UP, call, max(self.profile.workload.deadline, SHORTEST_START_UP))

    def _log_line(self, text: str) -> None:
        with suppress(OSError), self._log.open("a") as log:
            log.write(text)

    def _raise_if_unsupported(self, error: WorkerError) -> None:
        """An operation that this torch lacks can crash the process, or corrupt its context, on a healthy card."""
        if not (self._worker and self._view and (operation := self._worker.trying)) or self.broken or self.stopped:
            return
        if error.crashed:
            why = msg("the worker {ended}", ended=error.reason)
        elif isinstance(error, WorkerRaised) and not problem_of_the_card(str(error)):
            why = Message(str(error).splitlines()[0][:200])
        else:
            return
        torch = self._view.version
        self.retire_worker()
        reason = msg("torch {torch} cannot run {operation} here ({why})", torch=torch, operation=operation, why=why)
        raise Unavailable(reason) from None

    def _explain(self, error: WorkerRaised, phase: str) -> Fault:
        text = "\n".join([str(error), *error.trace.rstrip().splitlines()[-12:]])
        if error.kind == "AssertionError" and phase != _START_UP:
            return Fault(Problem("hardware", "assertion", Message(text)))
        unknown = Problem("evidence", "error", msg("the worker raised {error}", error=text))
        problem = known_problem(str(error)) or unknown
        return self._broke(problem) if is_fatal(problem) or phase == _START_UP else Fault(problem)

    def _broke(self, problem: Problem) -> Fault:
        """The first problem stands: a worker killed for a hot card did not crash."""
        # Nor did one that the end of the run killed.
        if not self.stopped:
            self.fail(problem)
        return Fault(self.broken or problem)

    def _raise_if_broken(self) -> None:
        if self.broken:
            raise Fault(self.broken)
