"""The `programs` fixture: an outside program on some cards, watched as any load is."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pytest_gpuaccept.core import ALL_GPUS, Action, Fault, Problem, advise, msg
from pytest_gpuaccept.core.profile import Tool
from pytest_gpuaccept.runtime.device import Device
from pytest_gpuaccept.runtime.jobs import Barrier, raise_if_absent
from pytest_gpuaccept.runtime.load import Load
from pytest_gpuaccept.runtime.loads import Loads
from pytest_gpuaccept.runtime.ranks import ON_THIS_HOST, Ranks
from pytest_gpuaccept.system.program import Output, Runner

_POLL_SECONDS = 0.1


class Programs:
    def __init__(self, loads: Loads, ranks: Ranks) -> None:
        self._node, self._loads, self._ranks = loads.node, loads, ranks
        self._help: dict[str, str] = {}
        self._hung: dict[str, Problem] = {}

    def environment(self, devices: Sequence[Device], defaults: Mapping[str, str], *tools: Tool) -> dict[str, str]:
        """For a program that works on just these cards, within this host."""
        of_tools = {name: value for tool in tools for name, value in tool.env.items()}
        return {**ON_THIS_HOST, **defaults, **self._node.profile.site.env, **of_tools, **visible_devices(devices)}

    def help_of(self, name: str, program: str, tool: Tool) -> str:
        """Asked of the first of a tool's programs only."""
        if name not in self._help:
            self._help[name] = Runner(tool).run([program, "--help"], self._node.profile.workload.sensor_deadline).stdout
        return self._help[name]

    def free_cards(self) -> None:
        """Ends our own workers. The next load gets fresh ones."""
        self._ranks.reset()
        for device in self._ranks.devices:
            device.retire_worker()

    def run(
        self, name: str, command: Sequence[str], devices: Sequence[Device], env: Mapping[str, str],
        *, folder: Path | None = None, works_for: float = 0,
    ) -> Output:  # fmt: skip
        """Keeps the output in evidence/<name>.txt. Raises if the program hangs, and from then on at once."""
        if name in self._hung:
            raise Fault(self._hung[name])
        runner, deadline = Runner(Tool(env=dict(env))), self._node.profile.workload.program_deadline + works_for

        def run_program() -> Output:
            output = runner.run(command, deadline, folder)
            self._node.keep_evidence(f"{name}.txt", output.transcript())
            return output

        loads = self._loads.run_job(_ProgramJob(run_program, runner.close), devices)
        self._loads.claim_all(loads)
        output = loads[0].result
        assert output is not None
        if output.timed_out:
            params = {"program": name, "ended": output.ending, "phase": loads[0].phase}
            message = msg("{program} {ended} during {phase}, and was not run again", **params)
            remedy = advise(Action.INSPECT, "Read evidence/{file}.", file=f"{name}.txt")
            self._hung[name] = Problem("evidence", "stalled", message, remedy, ALL_GPUS)
            raise Fault(self._hung[name])
        return output


def visible_devices(devices: Sequence[Device]) -> dict[str, str]:
    """The environment under which a program sees just these cards, in this order."""
    first, cards = devices[0], [device.card for device in devices]
    environ = os.environ | first.profile.site.env
    return first.vendor.environment(cards, lambda: [device.torch_device().index for device in devices], environ)


class _ProgramJob:
    """The first card has the result."""

    starts_programs = True

    def __init__(self, run: Callable[[], Output], kill: Callable[[], None]) -> None:
        self._run, self._kill, self._done = run, kill, threading.Event()
        self._output: Output | None = None

    def prepare(self, device: Device) -> set[int]:
        device.release_memory()
        return set()

    def perform(self, load: Load[Output | None], barrier: Barrier) -> Output | None:
        barrier.wait(load.device.name)
        raise_if_absent(load.concurrent)
        if first := load is load.concurrent[0]:
            threading.Thread(target=self._run_to_the_end, daemon=True).start()
        while not self._done.wait(_POLL_SECONDS):
            # A card that grows too hot must be relieved of a program as of any load.
            if load.device.broken or load.device.stopped:
                self._kill()
        return self._output if first else None

    def _run_to_the_end(self) -> None:
        try:
            self._output = self._run()
        finally:
            self._done.set()
