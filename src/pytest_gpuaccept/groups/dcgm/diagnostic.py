"""Run `dcgmi diag` once for all the cards, with our own workers off them."""

from dataclasses import dataclass

from pytest_gpuaccept.core.errors import missing_evidence
from pytest_gpuaccept.core.messages import Action, advise, msg
from pytest_gpuaccept.groups.dcgm.dcgmi import DcgmReport, read_dcgmi, read_discovery
from pytest_gpuaccept.groups.dcgm.spec import Dcgm
from pytest_gpuaccept.runtime.node import Node
from pytest_gpuaccept.runtime.programs import Programs
from pytest_gpuaccept.system.program import Runner, need_program

_START_THE_ENGINE = advise(
    Action.FIX_SETUP, "Read evidence/dcgmi.txt. If the host engine is down, run `systemctl start nvidia-dcgm`."
)


@dataclass(frozen=True)
class Diagnostic:
    report: DcgmReport
    level: int
    # DCGM's, by card.
    ids: dict[str, int]


def run_diagnostic(node: Node, programs: Programs) -> Diagnostic:
    settings, tool = node.profile.workload.of(Dcgm), node.profile.site.tool("dcgmi")
    path = need_program("dcgmi", "dcgmi", tool, msg("Install NVIDIA's package datacenter-gpu-manager"))
    devices = [device for device in node.devices.values() if device.vendor.has_dcgm and not device.broken]
    # Of the site's arguments, only the host engine's address concerns the listing too.
    engine = tool.args[tool.args.index("--host") :][:2] if "--host" in tool.args else []
    # The host engine numbers the host's cards, and a container may see only some.
    listing = Runner(tool).run([path, "discovery", "-l", *engine], node.profile.workload.deadline)
    node.keep_evidence("dcgmi.txt", listing.transcript())
    known = read_discovery(listing.stdout)
    if unknown := [device.name for device in devices if known and device.card.uuid not in known]:
        message = msg("DCGM's host engine does not know {cards}", cards=unknown)
        raise missing_evidence("unsupported", message, _START_THE_ENGINE)
    ids = {device.name: known.get(device.card.uuid or "", device.card.index) for device in devices}
    programs.free_cards()
    level = settings.level.at(node.level)
    command = [path, "diag", "-r", str(level), "-i", ",".join(map(str, ids.values())), "-j", *tool.args]
    output = programs.run("dcgmi", command, devices, tool.env, works_for=settings.allowance * (level > 1))
    report = read_dcgmi(f"{output.stdout}\n{output.stderr}")
    if not any(result.status == "Fail" for result in report.results) and (report.errors or output.status):
        why = report.errors[0] if report.errors else msg("{program} {ending}", program="dcgmi", ending=output.ending)
        message = msg("DCGM gave no result: {why}", why=why)
        raise missing_evidence("no_result" if report.results else "unsupported", message, _START_THE_ENGINE)
    return Diagnostic(report, level, ids)
