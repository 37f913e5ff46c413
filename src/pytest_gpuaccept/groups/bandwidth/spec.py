"""Bandwidth: copies between the host and a card, and within the card's own memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from pytest_gpuaccept.core import Action, Message, Result, advise, msg
from pytest_gpuaccept.core.group import Check, Diagnosis, Group, Rule, Symptoms
from pytest_gpuaccept.core.host_load import BUSY_HOST_RANK
from pytest_gpuaccept.core.load_metrics import CHECK_PCIE, WRONG_RESULT
from pytest_gpuaccept.core.metric import Metric, Noise
from pytest_gpuaccept.core.settings import Durations, Mebibytes, Table, by_level
from pytest_gpuaccept.groups.bandwidth.titles import TITLES

PINNED_COPIES = {
    "h2d": msg("Host to device"),
    "d2h": msg("Device to host"),
    "bidirectional": msg("Both ways at once, summed"),
}
HOST_COPIES = (*PINNED_COPIES, *(f"{copy}_pageable" for copy in PINNED_COPIES))
DEVICE_COPIES = {
    "device": msg("On-card copy, bytes read plus written"),
    "device_read": msg("On-card read"),
    "device_write": msg("On-card write"),
    "device_triad": msg("On-card a = b + s·c, bytes read plus written"),
}


class Bandwidth(Table):
    former_defaults = {"duration": (0.4, 1, 3)}

    host_size: Mebibytes = 512
    device_size: Mebibytes = 2048
    # The link is read at each heartbeat, so a copy must outlast one.
    duration: Durations = by_level(0.25, 1, 3)
    device_duration: Durations | None = None


@dataclass(frozen=True, kw_only=True)
class Copied(Result):
    # The count of wrong words, and the first.
    wrong_by_way: dict[str, tuple[int, Message]]


# fmt: off
def _metrics() -> Iterator[Metric]:
    metric = partial(Metric, group="bandwidth", better="higher")
    for copy in HOST_COPIES:
        pinned, way = copy in PINNED_COPIES, PINNED_COPIES[copy.removesuffix("_pageable")]
        meaning = msg("{way}, pinned, one card at a time", way=way) if pinned else msg("{way}, pageable, one card at a time", way=way)
        alone = partial(metric, check="test_host_copy", variant=copy, symptom="link_speed", advice=CHECK_PCIE)
        yield alone(f"bandwidth.{copy}", "GB/s", meaning, host_bound=True, headline=True, margin=0.15 if pinned else None)
        yield alone(f"bandwidth_of_link.{copy}", "%", msg("One card's copy rate over its link's raw rate (doubled for both ways)"), host_bound=True, headline=pinned)
        yield alone(f"bandwidth_wrong.{copy}", "", msg("64-bit words that arrived changed"), better="lower", symptom="wrong_copy", built_in="always-zero")
    yield metric("bandwidth.link_fastest", "GB/s", msg("The fastest short copy in either direction: what the link itself can do"), symptom="link_speed", advice=CHECK_PCIE, since="0.4")
    for copy, way in PINNED_COPIES.items():
        all_cards = partial(metric, check="test_host_copy_together", variant=copy, symptom="link_speed", advice=CHECK_PCIE, host_bound=True)
        yield all_cards(f"bandwidth_together.{copy}", "GB/s", msg("{way}, pinned, while all cards copy", way=way), headline=True, margin=0.2)
        yield all_cards(f"bandwidth_together_of_link.{copy}", "%", msg("Copy rate over the link's raw rate, while all cards copy"))
    check_memory = advise(Action.INSPECT, "Look at the memory clock, the memory temperature and ECC errors.")
    for copy, meaning in DEVICE_COPIES.items():
        on_card = partial(metric, check="test_device_bandwidth", variant=copy, symptom="speed", advice=check_memory)
        yield on_card(f"bandwidth.{copy}", "GB/s", meaning, headline=True, margin=0.07)
        yield on_card(f"bandwidth_of_bus.{copy}", "%", msg("On-card rate over the memory bus's width times twice its clock"))
        yield on_card(f"bandwidth_wrong.{copy}", "", msg("Wrong words in the result"), better="lower", symptom="memory", built_in="always-zero", advice=WRONG_RESULT)
# fmt: on


def _slow_pcie(seen: Symptoms) -> Diagnosis | None:
    """As behind a narrow hop that this machine does not show."""
    fastest = seen.get("bandwidth.link_fastest")
    if not (fastest and fastest.value and fastest.reference and fastest.value <= fastest.reference / 2):
        return None
    params = {"card": seen.card.name, "value": fastest.value, "raw": fastest.reference}
    text = msg("{card}'s link never carries more than {value:.3g} GB/s, of the {raw:.3g} that it shows", **params)
    return Diagnosis(text, advise(Action.INSPECT, "Look at the riser, cable or switch above it."))


_HOST_COPY = Check(settings=("workload.bandwidth.host_*", "workload.bandwidth.duration"), light_load=True)
GROUP = Group(
    "bandwidth",
    list(_metrics()),
    checks={
        "test_host_copy": _HOST_COPY,
        "test_host_copy_together": replace(_HOST_COPY, also_records=("bandwidth_wrong.{variant}",)),
        "test_copies": Check(
            settings=(), also_records=("bandwidth_wrong.h2d", "bandwidth_wrong.d2h"), between_jobs=True, light_load=True
        ),
        "test_device_bandwidth": Check(
            settings=("workload.bandwidth.device_*", "workload.bandwidth.duration"), overlaid=("device",)
        ),
    },
    settings={"bandwidth": Bandwidth},
    rules=[Rule(BUSY_HOST_RANK + 1, "slow_pcie", _slow_pcie, {"link_speed"})],
    noise={"bandwidth*_pageable": Noise(0.35), "bandwidth.device* bandwidth_of_bus.*": Noise(0.03)},
    titles=TITLES,
    key_figures=("bandwidth.device", "bandwidth.h2d"),
)
