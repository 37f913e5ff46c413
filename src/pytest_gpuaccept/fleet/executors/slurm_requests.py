"""What to ask Slurm for, so that a step has the node's cards and time enough. Its defaults give neither."""

import math
import re
from collections.abc import Mapping, Sequence

# The tests between hosts follow a host's own, under the same allocation.
_TIMEOUTS_HELD = 3
# Shares of the cards, which cannot be had together with the cards.
_SHARED = ("mps", "shard")


def site_option(options: Sequence[str], *names: str) -> str | None:
    """The value of the last of these that the site gave, in any of getopt's spellings."""
    for option, following in reversed(list(zip(options, [*options[1:], ""], strict=False))):
        for name in names:
            if option == name:
                return following
            if option.startswith(f"{name}=" if name.startswith("--") else name):
                return option.removeprefix(name).removeprefix("=")
    return None


def gres_option(node: str, options: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """From `scontrol show node`. A step inherits what its job asked for, but not what --exclusive implied."""
    asking = ("--gres", "--gpus", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket", "-G")
    if site_option(options, *asking) is not None or any(
        name.startswith(("SALLOC_GRES", "SALLOC_GPUS")) for name in env
    ):
        return []
    listed = re.search(r"\bGres=(\S+)", node)
    entries = re.sub(r"\([^)]*\)", "", listed[1] if listed else "").split(",")
    wanted = [one for one in entries if one and one.partition(":")[0] not in _SHARED and ":no_consume" not in one]
    return [f"--gres={','.join(wanted)}"] if wanted else []


def time_option(timeout: float, partitions: str, options: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """From `sinfo --format="%P %l"`. A job that asks for more than its partition allows stays pending."""
    if site_option(options, "--time", "-t") is not None or "SALLOC_TIMELIMIT" in env:
        return []
    named = (site_option(options, "--partition", "-p") or env.get("SALLOC_PARTITION") or "").split(",")
    rows = (line.split() for line in partitions.splitlines())
    limits = [row[-1] for row in rows if row and (row[0].rstrip("*") in named if any(named) else row[0].endswith("*"))]
    allowed = max(map(_minutes, limits), default=math.inf)
    return [f"--time={min(allowed, math.ceil(_TIMEOUTS_HELD * timeout / 60)):.0f}"]


def _minutes(limit: str) -> float:
    parts = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)
    return 1440 * int(parts[1] or 0) + 60 * int(parts[2] or 0) + int(parts[3]) if parts else math.inf
