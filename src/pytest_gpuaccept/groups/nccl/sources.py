"""Bus bandwidth from nccl-tests where it is found, and else from torch.distributed."""

import math
from dataclasses import dataclass

from pytest_gpuaccept.groups.nccl.collectives import SIZE_NAMES, Collective, bus_bandwidth
from pytest_gpuaccept.core.errors import Fault, missing_evidence
from pytest_gpuaccept.core.names import ALL_GPUS
from pytest_gpuaccept.core.profile import Tool
from pytest_gpuaccept.runtime.ranks import Together
from pytest_gpuaccept.runtime.rank_faults import LOOK_AT_NCCL
from pytest_gpuaccept.groups.nccl.nccl_tests import Sweep, read_nccl_tests
from pytest_gpuaccept.system.program import Output, find_in_suite

_USUAL_FOLDERS = ("/opt/nccl-tests/build", "/opt/nccl_tests/build", "/opt/rccl-tests/build")
INSTALL = "Build {0} with `make`, and put its build folder on PATH or in site.tools.nccl-tests.path."


@dataclass(frozen=True)
class Bandwidths:
    source: str
    # By size: GB/s of each repeat.
    repeats: dict[int, list[float]]
    # By subject: the count of wrong elements, and the first.
    wrong: dict[str, tuple[int, str]]
    note: str = ""


def measure_collective(together: Together, collective: Collective) -> Bandwidths:
    source, vendor = together.profile.workload.nccl.source, together.stations[0].card.vendor
    if source == "built-in" or vendor == "cpu":
        return with_torch(together, collective)
    name = "nccl-tests" if vendor == "nvidia" else "rccl-tests"
    site = together.profile.site.tools.get("nccl-tests", Tool())
    if program := find_in_suite(f"{collective}_perf", site.path, _USUAL_FOLDERS):
        return _with_nccl_tests(together, name, program, site)
    if source == "nccl-tests" or site.path is not None:
        message = f"{name} was not found" + (f" at {site.path}" if site.path else "")
        raise missing_evidence("unsupported", message, INSTALL.format(name))
    return with_torch(
        together, collective, f"{name} was not found, so the built-in collectives ran. {INSTALL.format(name)}"
    )


def with_torch(together: Together, collective: Collective, note: str = "") -> Bandwidths:
    results = {name: load.result for name, load in together.as_ranks("collectives.measure", collective).items()}
    first, repeats = next(iter(results.values())), {}
    for size, (ran, _) in first.sizes.items():
        slowest = map(max, zip(*(result.sizes[size][1] for result in results.values()), strict=True))
        repeats[size] = [bus_bandwidth(collective, ran, seconds, first.ranks) for seconds in slowest]
    wrong = {name: (result.wrong, result.wrong_detail) for name, result in results.items()}
    return Bandwidths(first.method, repeats, wrong, note)


def _with_nccl_tests(together: Together, name: str, program: str, site: Tool) -> Bandwidths:
    settings, cards = together.profile.workload, len(together.stations)
    sizes, wanted = settings.nccl.bytes, settings.nccl.repeats
    factor = 2 ** max(1, math.gcd(*(size.bit_length() - sizes[0].bit_length() for size in sizes)))
    flags = {"-g": cards, "-b": sizes[0], "-e": sizes[-1], "-f": factor, "-c": 1, "-w": 5}
    flags["-n"] = max(20, settings.nccl.iterations.at(together.level))
    # Newer versions repeat by themselves, which saves NCCL's start of some seconds each time.
    cycles = "run_cycles" in together.help_of("nccl-tests", program, site)
    flags |= {"-N": wanted} if cycles else {}
    command = [program, *(str(word) for flag in flags.items() for word in flag), *site.args]
    env = together.environment(together.stations, {"NCCL_DEBUG_FILE": "/dev/stderr"}, site)
    repeats: dict[int, list[float]] = {size: [] for size in sizes}
    for _ in range(1 if cycles else wanted):
        output = together.program("nccl-tests", command, together.stations, env)
        sweeps = read_nccl_tests(output.stdout)
        if wrong := sum(sweep.wrong for sweep in sweeps):
            return Bandwidths(name, {}, {ALL_GPUS: (wrong, "see evidence/nccl-tests.txt")})
        for row in _sound(name, output, sweeps, cards).rows:
            # The size that it prints is rounded down to a multiple of the ranks.
            for size in (size for size in sizes if size / 2 < row.size <= size):
                repeats[size].append(row.out_of_place.bus_bandwidth)
    if short := [SIZE_NAMES[size] for size, values in repeats.items() if len(values) < wanted]:
        raise _no_result(name, f"it did not run {', '.join(short)} {wanted} times")
    return Bandwidths(name, repeats, {ALL_GPUS: (0, "")})


def _sound(name: str, output: Output, sweeps: list[Sweep], cards: int) -> Sweep:
    if len(sweeps) != 1 or output.status:
        said = next((error for sweep in sweeps for error in sweep.errors), output.last_words)
        raise _no_result(name, f"it {output.ending} ({said})")
    (sweep,) = sweeps
    if why := sweep.why_incomplete():
        raise _no_result(name, why)
    if not sweep.checked:
        raise _no_result(name, "it did not check its results")
    if sweep.ranks != cards:
        raise _no_result(name, f"it lists {sweep.ranks or 'no'} ranks, for {cards} cards")
    return sweep


def _no_result(name: str, why: str) -> Fault:
    return missing_evidence(
        "no_result", f"{name} gave no result: {why}", f"Read evidence/nccl-tests.txt. {LOOK_AT_NCCL}"
    )
