"""Write HPCG's input, and read its result: the report of any version, or what NVIDIA's older builds print."""

import re
from typing import Any, NamedTuple

from pytest_gpuaccept.core.line_prefixes import plain_output

_NUMBER = r"(\d{1,20}(?:\.\d+)?(?:e[-+]?\d\d?)?)"
_FAULT = re.compile(r"\bINVALID\b|Result\s*[=:]\s*FAILED")


class HpcgResult(NamedTuple):
    gflops: float | None
    # None if the output does not say.
    valid: bool | None
    processes: int | None
    seconds: float | None
    problems: list[str]


def hpcg_input(side: int, seconds: float) -> str:
    """hpcg.dat, which every build reads, whatever its flags. The first two lines are comments."""
    return f"HPCG input\nwritten by gpuaccept\n{side} {side} {side}\n{max(1, round(seconds))}\n"


def parse_hpcg(text: str) -> tuple[dict[str, Any], bool]:
    result = read_hpcg(text)
    return result._asdict(), not result.problems


def read_hpcg(text: str) -> HpcgResult:
    text = plain_output(text)

    def number(pattern: str) -> float | None:
        # A number at the very end may have been cut.
        found = re.findall(pattern.replace("#", _NUMBER) + r"\s", text)
        return min(map(float, found), default=None)

    rating = number(r"is VALID with a GFLOP/s rating of\s*(?:[=:]\s*)?#")
    printed = number(r"final\s*=\s*#") if "end of application" in text else None
    faults = [line.strip()[:200] for line in text.splitlines() if _FAULT.search(line)]
    grid = re.search(r"\b(\d{1,5})x(\d{1,5})x(\d{1,5}) process grid", text)
    processes = number(r"Distributed Processes\s*[=:]\s*#") or (grid and int(grid[1]) * int(grid[2]) * int(grid[3]))
    gflops = rating or printed or None
    return HpcgResult(
        gflops=gflops,
        valid=False if faults else True if rating else None,
        processes=int(processes) if processes else None,
        seconds=number(r"Benchmark Time Summary::Total=#") or number(r"Total Time:\s*#"),
        problems=faults or ([] if gflops else ["no final result found"]),
    )
