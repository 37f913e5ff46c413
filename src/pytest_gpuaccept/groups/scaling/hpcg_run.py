"""Run the site's HPCG under mpirun."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from pytest_gpuaccept.core.errors import missing_evidence
from pytest_gpuaccept.core.messages import Action, advise, msg
from pytest_gpuaccept.core.text import decode_text
from pytest_gpuaccept.groups.scaling.hpcg import HpcgResult, hpcg_input, read_hpcg
from pytest_gpuaccept.groups.scaling.spec import Scaling
from pytest_gpuaccept.runtime.device import Device
from pytest_gpuaccept.runtime.node import Node
from pytest_gpuaccept.runtime.programs import Programs
from pytest_gpuaccept.system.program import need_program

# Open MPI refuses root, which is who a container's user is.
_FOR_MPI = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
_INSTALL = msg("Put it on PATH")


def run_hpcg(node: Node, programs: Programs, devices: Sequence[Device]) -> HpcgResult:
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
