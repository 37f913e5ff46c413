"""Find the cards that NVML lists, and account for those on the PCI bus that it does not."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.errors import Fault, Unavailable
from pytest_gpuaccept.core.findings import Problem
from pytest_gpuaccept.core.messages import Action, advise, msg
from pytest_gpuaccept.runtime.discovery import mark_if_lost
from pytest_gpuaccept.runtime.machine import Machine, Search
from pytest_gpuaccept.runtime.torch_errors import NOT_IN_DRIVER
from pytest_gpuaccept.vendors.nvidia.monitor import NvmlMonitor

_HIDING_FROM_NVML = ("NVIDIA_VISIBLE_DEVICES", "SLURM_JOB_ID")


def find_cards(on_bus: list[Card], search: Search) -> Machine:
    """They keep NVML's numbers, which is why this vendor comes first."""
    machine, driver_problem = _ask_nvml(search.profile.workload.sensor_deadline, search.worker_log)
    known = {card.bus_id for card in machine.cards}
    unclaimed = [card for card in on_bus if card.bus_id not in known]
    # NVML reports no address for a lost card, but it counts in bus order.
    for card in machine.cards:
        if card.bus_id is None and unclaimed:
            found = unclaimed.pop(0)
            card.bus_id, card.pci_id = found.bus_id, found.pci_id
    hidden = not driver_problem and any(os.environ.get(name, "all") != "all" for name in _HIDING_FROM_NVML)
    for index, card in enumerate(unclaimed, len(machine.cards)):
        card.problem, card.selection = (None, "hidden") if hidden else (driver_problem or NOT_IN_DRIVER, "selected")
        machine.cards.append(replace(card, name=f"gpu{index}", index=index))
    if not machine.cards and driver_problem and driver_problem.cause != "no_driver":
        # A driver that is there but fails must not pass for a machine with no GPU.
        machine.cards.append(Card("gpu0", 0, "nvidia", problem=driver_problem))
    for card in machine.cards:
        if card.uuid is None:
            mark_if_lost(card, search.bus)
    return machine


def _ask_nvml(deadline: float, log: Path | None) -> tuple[Machine, Problem | None]:
    first = NvmlMonitor(0, deadline, log)
    count, problem = 0, None
    try:
        count = first.count_cards()
    except Unavailable as absent:
        message = msg("the NVIDIA driver is not loaded ({error})", error=absent.reason)
        problem = Problem("evidence", "no_driver", message, advise(Action.FIX_SETUP, "Install or load the driver."))
    except Fault as fault:
        problem = fault.problem
    if not count:
        first.close()
        return Machine([]), problem

    monitors = [first, *(NvmlMonitor(index, deadline, log) for index in range(1, count))]

    def read(index: int) -> Card:
        try:
            return monitors[index].card()
        except Fault as fault:
            monitors[index].close()
            return Card(f"gpu{index}", index, "nvidia", problem=fault.problem)

    with ThreadPoolExecutor(count) as pool:
        cards = list(pool.map(read, range(count)))
    return Machine(cards, {card.name: monitors[card.index] for card in cards if card.uuid}), None
