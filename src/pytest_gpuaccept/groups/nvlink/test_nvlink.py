"""Is every link between the cards up, fast and clean? NVLink or xGMI; none of this needs torch."""

import pytest

from pytest_gpuaccept.core.errors import NotApplicable, Unavailable
from pytest_gpuaccept.core.interconnect import SWITCH, Interconnect
from pytest_gpuaccept.runtime.handles import Gpu
from pytest_gpuaccept.runtime.judge import Judge
from pytest_gpuaccept.runtime.readings import Reading
from pytest_gpuaccept.runtime.node import Rig

pytestmark = pytest.mark.nvlink

# Drivers round one speed in more than one way.
_SAME_SPEED = 0.98
_UNTOLD = "neither sysfs nor the vendor's tool tells of links"


def test_links(gpu: Gpu, gpus: list[Gpu], rig: Rig, judge: Judge) -> None:
    """Each card has all its links, at full speed, and is part of the fabric."""
    own = gpu.station.health().interconnect
    if own is None:
        judge("nvlink.active", None, on=gpu, detail=_UNTOLD)
        raise Unavailable(_UNTOLD)
    judge.fact("fabric", own.fabric, on=gpu)
    alike = [rig.interconnects[g.name] for g in gpus if g.card.make == gpu.card.make and g.name in rig.interconnects]
    # A card whose bridge is simply not fitted has no links up. One that should be on a switch has no such excuse.
    switched = any(link.far_end == SWITCH for other in alike for link in other.active)
    if not (own.active or switched or judge.would_fail(Reading("nvlink.active", gpu.name, 0))):
        raise NotApplicable("the card has no links to other cards")
    judge.readings(
        [Reading("nvlink.active", gpu.name, len(own.active), _links_down(own), max(len(one.active) for one in alike))]
    )
    if rates := {link.number: link.rate for link in own.active if link.rate}:
        slowest, best = min(rates, key=rates.__getitem__), max(link.rate or 0 for one in alike for link in one.active)
        detail = f"link {slowest} runs at {rates[slowest]:g} GB/s"
        judge.readings([Reading("nvlink.speed", gpu.name, rates[slowest], detail, _SAME_SPEED * best)])
    judge.readings(Reading(metric, gpu.name, count) for metric, count in own.counts.items())


def _links_down(own: Interconnect) -> str:
    if not own.links:
        return "the driver shows no link"
    down = [str(link.number) for link in own.links if not link.active]
    return f"down: link {', '.join(down)}" if down else ""
