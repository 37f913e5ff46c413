"""One card and its worker: start it, call it, and name what went wrong."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_gpuaccept.hardware.errors import known_problem, why_torch_sees_no_card
from pytest_gpuaccept.hardware.monitor import Monitor
from pytest_gpuaccept.hardware.pci import PciBus
from pytest_gpuaccept.model.device import Card, Health, TorchDevice, TorchView
from pytest_gpuaccept.model.faults import Fault, NotApplicable, Problem, Unavailable
from pytest_gpuaccept.model.names import Kind
from pytest_gpuaccept.model.profile import Profile
from pytest_gpuaccept.model.units import MIB
from pytest_gpuaccept.rig.discovery import SURVEY
from pytest_gpuaccept.rig.sensors import Sensors
from pytest_gpuaccept.workers.wire import Target
from pytest_gpuaccept.workers.worker import Worker, WorkerDied, WorkerHung, WorkerRaised

OPENING = SURVEY.module
_START_UP = "its start-up"
# Importing torch from a cold disk is slow, however short a deadline the loads are given.
_SHORTEST_START_UP_DEADLINE = 120
# After these, the process that holds the card is of no more use.
_FATAL_CAUSES = ("crash", "memory", "torch_mismatch", "fabric_manager")


class Station:
    def __init__(self, card: Card, profile: Profile, monitor: Monitor | None, bus: PciBus, evidence: Path) -> None:
        self.card, self.profile, self._bus = card, profile, bus
        self.sensors = Sensors(card, profile.workload, monitor, bus, evidence, self.fail)
        self._log = evidence / f"worker-{card.name}.log"
        # Once set, the card is not loaded again.
        self.broken: Problem | None = card.problem
        self.on_own_numa_node = False
        self._worker: Worker | None = None
        self._view: TorchView | None = None
        self._starting = threading.Lock()
        self._is_open = False
        self._stopped = False

    def health(self) -> Health:
        if self.sensors.health:
            return self.sensors.health
        if self.card.vendor == "cpu":
            raise NotApplicable("a CPU worker has no sensors")
        self._raise_if_broken()
        raise Fault(self.card.no_sensors or Problem("evidence", "no_sensors", "no evidence: the card has no sensors"))

    def start_worker(self) -> None:
        """Import torch in the background, while the checks that need none run."""

        def start() -> None:
            with suppress(Fault):
                self.torch_view()

        threading.Thread(target=start, daemon=True).start()

    def torch_view(self) -> TorchView:
        with self._starting:
            if self._view is None:
                self._raise_if_broken()
                try:
                    self._worker = Worker(self._log, self.profile.site.env)
                except OSError as error:
                    raise self._broke(Problem("evidence", "crash", f"the worker could not start: {error}")) from None
                self._view = self._start_up(SURVEY, self.card.vendor != "cpu")
                self._log_line(f"{self._view}\n")
            return self._view

    def torch_device(self) -> TorchDevice:
        view = self.torch_view()
        if (device := view.device_of(self.card)) is None:
            raise self._broke(why_torch_sees_no_card(view))
        return device

    def open(self) -> set[int]:
        """Give the worker its context. Returns the ids by which NVML knows it, which in a container are not ours."""
        self._raise_if_broken()
        self.torch_view()
        if self._is_open or self._worker is None:
            return set()
        before = self.sensors.take_pids()
        if self.card.vendor == "cpu":
            self._start_up(Target(OPENING, "open_cpu"), int(self.profile.workload.cpu_memory * MIB))
        else:
            cpus = self._bus.local_cpus(self.card.bus_id or "") if self.card.numa_node is not None else set()
            self.on_own_numa_node = self._start_up(Target(OPENING, "open_gpu"), self.torch_device().index, cpus)
        self._is_open = True
        arrived = self.sensors.take_pids() - before
        return {self._worker.pid} if self._worker.pid in arrived or len(arrived) != 1 else arrived

    def call(self, phase: str, target: Target, args: Sequence[Any], timeout: float, **listeners: Any) -> Any:
        assert self._worker is not None
        # Either may have come while the worker was being started, too soon to kill it.
        if self._stopped or self.broken:
            self._worker.kill()
        self._raise_if_broken()
        try:
            return self._worker.call(target, args, timeout=timeout, **listeners)
        except WorkerHung as error:
            kind: Kind = "evidence" if phase == _START_UP else "hardware"
            remedy = "Look for Xids in the kernel log. Reset the card, and replace it if it hangs again."
            message = f"the worker hung during {phase} ({error}); the card was not loaded again"
            raise self._broke(Problem(kind, "hung", message, remedy)) from None
        except WorkerDied as error:
            if not self._worker.was_killed:
                self._excuse_an_attempt(f"the worker {error}")
            message = f"the worker {error} during {phase}; the card was not loaded again"
            remedy = f"Look at evidence/{self._log.name}, and in the kernel log for the OOM killer or an Xid."
            raise self._broke(Problem("evidence", "crash", message, remedy)) from None
        except WorkerRaised as error:
            self._log_line(error.trace)
            known = known_problem(str(error))
            if not known or (known.kind == "evidence" and known.cause != "out_of_memory"):
                self._excuse_an_attempt(str(error).splitlines()[0][:200])
            raise self._explain(error, phase) from None

    def retire_worker(self) -> None:
        """The card is not at fault, and its next load gets a fresh worker."""
        with self._starting:
            if self._worker:
                self._worker.close()
            self._view, self._is_open = None, False

    def fail(self, problem: Problem) -> None:
        """Safe from any thread; stops a load under way."""
        if self.broken is None or (problem.kind, self.broken.kind) == ("hardware", "evidence"):
            self.broken = problem
        if self._worker:
            self._worker.kill()

    def stop(self) -> None:
        self._stopped = True
        self.sensors.stop()
        if self._worker:
            self._worker.kill()

    def close(self) -> None:
        self.stop()
        if self._worker:
            self._worker.close()
        self.sensors.close()

    def _start_up(self, target: Target, *args: Any) -> Any:
        return self.call(_START_UP, target, args, max(self.profile.workload.deadline, _SHORTEST_START_UP_DEADLINE))

    def _excuse_an_attempt(self, what_happened: str) -> None:
        """An operation that this torch may lack can leave the process, or its context, in ruins."""
        if self._worker and self._view and (operation := self._worker.trying) and not (self.broken or self._stopped):
            version = self._view.version
            self.retire_worker()
            raise Unavailable(f"torch {version} cannot run {operation} here ({what_happened})") from None

    def _log_line(self, text: str) -> None:
        with suppress(OSError), self._log.open("a") as log:
            log.write(text)

    def _explain(self, error: WorkerRaised, phase: str) -> Fault:
        where = "\n".join(error.trace.rstrip().splitlines()[-12:])
        if error.kind == "AssertionError" and phase != _START_UP:
            return Fault(Problem("hardware", "assertion", f"{error}\n{where}"))
        problem = known_problem(str(error)) or Problem("evidence", "error", f"the worker raised {error}\n{where}")
        return self._broke(problem) if problem.cause in _FATAL_CAUSES or phase == _START_UP else Fault(problem)

    def _broke(self, problem: Problem) -> Fault:
        """The first problem stands: a worker killed for a hot card did not crash."""
        # Nor did one that the end of the run killed.
        if not self._stopped:
            self.fail(problem)
        return Fault(self.broken or problem)

    def _raise_if_broken(self) -> None:
        if self.broken:
            raise Fault(self.broken)
