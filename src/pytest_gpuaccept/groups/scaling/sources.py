"""Weak scaling by the site's HPCG, if the profile names one, and else by the built-in conjugate gradient."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_gpuaccept.core.errors import missing_evidence
from pytest_gpuaccept.core.names import ALL_GPUS, ToolName
from pytest_gpuaccept.core.profile import Tool
from pytest_gpuaccept.workers.membership import largest_like_group, weak_scaling_counts
from pytest_gpuaccept.core.text import decode_text
from pytest_gpuaccept.runtime.ranks import Together
from pytest_gpuaccept.runtime.device import Station
from pytest_gpuaccept.groups.scaling.hpcg import HpcgResult, hpcg_input, read_hpcg
from pytest_gpuaccept.system.program import need_program

# Open MPI refuses root, which is who a container's user is.
_FOR_MPI = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


@dataclass(frozen=True)
class Curve:
    metric: str
    method: str
    # GFLOPS by the count of cards.
    rates: dict[int, float]
    # By subject: the count of wrong results, and the first.
    wrong: dict[str, tuple[int, str]]
    # Of the built-in only: its worst residual, and the first card's GB/s when alone.
    residual: float | None = None
    alone: dict[str, float] = field(default_factory=dict)


def measure_scaling(together: Together) -> Curve:
    return _with_hpcg(together) if "hpcg" in together.profile.site.tools else _built_in(together)


def _built_in(together: Together) -> Curve:
    results = {name: load.result for name, load in together.as_ranks("conjugate_gradient.measure").items()}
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


def _with_hpcg(together: Together) -> Curve:
    alike = [together.stations[rank] for rank in largest_like_group(tuple(s.card.make for s in together.stations))]
    rates: dict[int, float] = {}
    for count in weak_scaling_counts(len(alike)):
        result = _run_hpcg(together, alike[:count])
        if result.valid is False or result.gflops is None:
            return Curve("scaling.hpcg", "HPCG", rates, {ALL_GPUS: (1, f"on {count} cards: {result.problems[0]}")})
        rates[count] = result.gflops
    return Curve("scaling.hpcg", "HPCG", rates, {ALL_GPUS: (0, "")})


def _run_hpcg(together: Together, stations: Sequence[Station]) -> HpcgResult:
    """Either valid and whole, or invalid by HPCG's own word."""
    settings, tools = together.profile.workload.scaling, together.profile.site.tools
    seconds, mpirun = settings.hpcg_duration.at(together.level), tools.get("mpirun", Tool())
    command = [
        *_command("mpirun", "mpirun", mpirun),
        "-np",
        str(len(stations)),
        *_command("hpcg", "xhpcg", tools["hpcg"]),
    ]
    with tempfile.TemporaryDirectory(prefix="gpuaccept-hpcg-") as name:
        folder = Path(name)
        (folder / "hpcg.dat").write_text(hpcg_input(settings.hpcg_side, seconds))
        env = together.environment(stations, _FOR_MPI, mpirun, tools["hpcg"])
        output = together.program("hpcg", command, stations, env, folder=folder, works_for=seconds)
        files = sorted(file for file in folder.iterdir() if file.name.upper().startswith("HPCG-") and file.is_file())
        report = "".join(decode_text(file.read_bytes(), errors="replace") for file in files)
    together.keep_evidence("hpcg.txt", report)
    result = read_hpcg(f"{output.stdout}\n{report}")
    if result.valid is False:
        return result
    if output.status or not result.valid:
        why = f"it {output.ending} with no result that it calls valid ({output.last_words})"
    elif result.processes != len(stations):
        why = f"it ran {result.processes} processes on {len(stations)} cards; is this the mpirun of its own MPI?"
    else:
        return result
    raise missing_evidence("no_result", f"HPCG gave no result: {why}", "Read evidence/hpcg.txt.")


def _command(name: ToolName, program: str, tool: Tool) -> list[str]:
    return [need_program(program, name, tool, "Put it on PATH"), *tool.args]
