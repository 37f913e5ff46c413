"""Weak scaling by the site's HPCG, if the profile names one, and else by the built-in conjugate gradient."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_gpuaccept.core.errors import missing_evidence
from pytest_gpuaccept.core.messages import NO_MESSAGE, Action, Message, advise, msg
from pytest_gpuaccept.core.subjects import ALL_GPUS
from pytest_gpuaccept.core.text import decode_text
from pytest_gpuaccept.groups.scaling.hpcg import HpcgResult, hpcg_input, read_hpcg
from pytest_gpuaccept.groups.scaling.spec import Scaling, rank_groups
from pytest_gpuaccept.runtime.device import Device
from pytest_gpuaccept.runtime.node import Node
from pytest_gpuaccept.runtime.programs import Programs
from pytest_gpuaccept.runtime.ranks import Ranks
from pytest_gpuaccept.system.program import need_program
from pytest_gpuaccept.workers.call import RemoteModule

if TYPE_CHECKING:
    from pytest_gpuaccept.groups.scaling import workload
else:
    workload = RemoteModule("pytest_gpuaccept.groups.scaling.workload")

# Open MPI refuses root, which is who a container's user is.
_FOR_MPI = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
_INSTALL = msg("Put it on PATH")


@dataclass(frozen=True)
class Curve:
    metric: str
    method: str
    # GFLOPS by the count of cards.
    rates: dict[int, float]
    # By subject: the count of wrong results, and the first.
    wrong: dict[str, tuple[int, Message]]
    # Of the built-in only: its worst residual, and the first card's GB/s when alone.
    residual: float | None = None
    alone: dict[str, float] = field(default_factory=dict)


def with_torch(ranks: Ranks) -> Curve:
    results = {name: load.result for name, load in ranks.run(workload.measure, Scaling).items()}
    name, first = next((name, result) for name, result in results.items() if 1 in result.by_count)
    solves = {count: [r.by_count[count] for r in results.values() if count in r.by_count] for count in first.by_count}
    return Curve(
        "scaling.cg",
        first.method,
        {count: count * min(one.gflops for one in each) for count, each in solves.items()},
        {card: (result.wrong, result.wrong_detail) for card, result in results.items() if result.by_count},
        residual=max(one.residual for one in first.by_count.values()),
        alone={name: first.by_count[1].gigabytes_a_second},
    )


def with_hpcg(node: Node, programs: Programs) -> Curve:
    devices, rates = list(node.devices.values()), dict[int, float]()
    for members in rank_groups([device.card.make for device in devices]):
        result = _run_hpcg(node, programs, [devices[rank] for rank in members])
        if result.valid is False or result.gflops is None:
            detail = msg("on {count} cards: {reason}", count=len(members), reason=result.problems[0])
            return Curve("scaling.hpcg", "HPCG", rates, {ALL_GPUS: (1, detail)})
        rates[len(members)] = result.gflops
    return Curve("scaling.hpcg", "HPCG", rates, {ALL_GPUS: (0, NO_MESSAGE)})


def _run_hpcg(node: Node, programs: Programs, devices: Sequence[Device]) -> HpcgResult:
    """Either valid and whole, or invalid by HPCG's own word."""
    settings, mpirun, hpcg = node.profile.workload.of(Scaling), *map(node.profile.site.tool, ("mpirun", "hpcg"))
    seconds = settings.hpcg_duration.at(node.level)
    command = [need_program("mpirun", "mpirun", mpirun, _INSTALL), *mpirun.args, "-np", str(len(devices))]
    command += [need_program("xhpcg", "hpcg", hpcg, _INSTALL), *hpcg.args]
    with tempfile.TemporaryDirectory(prefix="gpuaccept-hpcg-") as name:
        folder = Path(name)
        (folder / "hpcg.dat").write_text(hpcg_input(settings.hpcg_side, seconds))
        env = programs.environment(devices, _FOR_MPI, mpirun, hpcg)
        output = programs.run("hpcg", command, devices, env, folder=folder, works_for=seconds)
        files = sorted(file for file in folder.iterdir() if file.name.upper().startswith("HPCG-") and file.is_file())
        report = "".join(decode_text(file.read_bytes(), errors="replace") for file in files)
    node.keep_evidence("hpcg.txt", report)
    result = read_hpcg(f"{output.stdout}\n{report}")
    if result.valid is False:
        return result
    if output.status or not result.valid:
        why = msg(
            "it {ending} with no result that it calls valid ({error})", ending=output.ending, error=output.last_line
        )
    elif result.processes != len(devices):
        why = msg(
            "it ran {processes} processes on {cards} cards; is this the mpirun of its own MPI?",
            processes=result.processes or 0, cards=len(devices),
        )  # fmt: skip
    else:
        return result
    message = msg("{tool} gave no result: {reason}", tool="HPCG", reason=why)
    raise missing_evidence("no_result", message, advise(Action.INSPECT, "Read evidence/{file}.", file="hpcg.txt"))
