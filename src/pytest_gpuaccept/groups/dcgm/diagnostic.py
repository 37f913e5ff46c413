"""Run `dcgmi diag` once for all the cards, with our own workers off them."""

from dataclasses import dataclass

from pytest_gpuaccept.core.errors import missing_evidence
from pytest_gpuaccept.core.profile import Tool
from pytest_gpuaccept.runtime.ranks import Together
from pytest_gpuaccept.groups.dcgm.dcgmi import DcgmReport, read_dcgmi, read_discovery
from pytest_gpuaccept.system.program import Runner, need_program

_START_IT = "Read evidence/dcgmi.txt. If the host engine is down, run `systemctl start nvidia-dcgm`."


@dataclass(frozen=True)
class Diagnostic:
    report: DcgmReport
    level: int
    # DCGM's, by card.
    ids: dict[str, int]


def run_diagnostic(together: Together) -> Diagnostic:
    settings, tool = together.profile.workload, together.profile.site.tools.get("dcgmi", Tool())
    path = need_program("dcgmi", "dcgmi", tool, "Install NVIDIA's package datacenter-gpu-manager")
    stations = [station for station in together.stations if station.card.vendor == "nvidia" and not station.broken]
    # The host engine numbers the host's cards, and a container may see only some.
    listing = Runner(tool).run([path, "discovery", "-l", *_host_of(tool)], settings.deadline)
    together.keep_evidence("dcgmi.txt", listing.transcript())
    known = read_discovery(listing.stdout)
    if strangers := [s.card.name for s in stations if known and s.card.uuid not in known]:
        raise missing_evidence("unsupported", f"DCGM's host engine does not know {', '.join(strangers)}", _START_IT)
    ids = {station.card.name: known.get(station.card.uuid or "", station.card.index) for station in stations}
    together.clear_the_cards()
    level = settings.dcgm.level.at(together.level)
    command = [path, "diag", "-r", str(level), "-i", ",".join(map(str, ids.values())), "-j", *tool.args]
    output = together.program("dcgmi", command, stations, tool.env, works_for=settings.dcgm.allowance * (level > 1))
    report = read_dcgmi(f"{output.stdout}\n{output.stderr}")
    if not any(result.status == "Fail" for result in report.results) and (report.errors or output.status):
        why = report.errors[0] if report.errors else f"it {output.ending}"
        raise missing_evidence(
            "unsupported" if not report.results else "no_result", f"DCGM gave no result: {why}", _START_IT
        )
    return Diagnostic(report, level, ids)


def _host_of(tool: Tool) -> list[str]:
    """The site's arguments are for the diagnostic; only where its engine is concerns the listing too."""
    return tool.args[tool.args.index("--host") :][:2] if "--host" in tool.args else []
