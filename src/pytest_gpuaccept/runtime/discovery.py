"""Find the cards. The driver, the PCI bus and torch each see a part, and are joined by UUID or bus id."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from pytest_gpuaccept.runtime.torch_errors import HIDING_FROM_TORCH, NOT_IN_DRIVER, RESEAT
from pytest_gpuaccept.runtime.monitor import NvmlMonitor
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.core.device import Card, TorchView, normal_bus_id
from pytest_gpuaccept.core.errors import BadInput, Fault, Problem, Unavailable
from pytest_gpuaccept.core.profile import Profile
from pytest_gpuaccept.vendors.amd.discovery import find_amd_cards
from pytest_gpuaccept.runtime.machine import Logbook, Machine
from pytest_gpuaccept.workers.wire import Target
from pytest_gpuaccept.workers.worker import Worker, WorkerDied, WorkerHung, WorkerRaised

SURVEY = Target("pytest_gpuaccept.workloads.opening", "survey")
_HIDING_FROM_NVML = ("NVIDIA_VISIBLE_DEVICES", "SLURM_JOB_ID")


def cpu_machine() -> Machine:
    return Machine([Card(f"cpu{index}", index, "cpu", model="CPU worker") for index in range(2)])


def discover(bus: PciBus, profile: Profile, logbook: Logbook) -> Machine:
    on_bus = bus.compute_gpus()
    machine = _find_nvidia_cards([card for card in on_bus if card.vendor == "nvidia"], profile, logbook)
    others = [card for card in on_bus if card.vendor != "nvidia"]
    if others or not machine.cards:
        more = find_amd_cards(others, len(machine.cards), bus, profile, logbook)
        machine = replace(more, cards=machine.cards + more.cards, monitors=machine.monitors | more.monitors)
    for card in machine.cards:
        if card.bus_id:
            _place(card, bus)
    _ask_torch(machine.cards, profile, logbook)
    return machine


def _place(card: Card, bus: PciBus) -> None:
    bus_id = card.bus_id or ""
    best, node = bus.best_link(bus_id), bus.numa_node(bus_id)
    card.slot, card.numa_node = bus.slot(bus_id), card.numa_node if node is None else node
    card.max_pcie_generation = card.max_pcie_generation or best.generation
    card.max_pcie_width = card.max_pcie_width or best.width
    if (card.vendor != "nvidia" or card.uuid is None) and bus.stopped_answering(bus_id):
        card.problem, card.selection = (
            Problem("hardware", "lost", "the card has fallen off the bus", RESEAT),
            "selected",
        )


def _find_nvidia_cards(on_bus: list[Card], profile: Profile, logbook: Logbook) -> Machine:
    machine, driver_problem = _ask_nvml(profile.workload.sensor_deadline, logbook.log)
    known = {card.bus_id for card in machine.cards}
    unclaimed = [card for card in on_bus if card.bus_id not in known]
    # A lost card tells NVML nothing, but NVML counts in bus order.
    for card in machine.cards:
        if card.bus_id is None and unclaimed:
            found = unclaimed.pop(0)
            card.bus_id, card.pci_id = found.bus_id, found.pci_id
    for card in unclaimed:
        index = len(machine.cards)
        machine.cards.append(_unknown_to_nvml(replace(card, name=f"gpu{index}", index=index), driver_problem))
    if not machine.cards and driver_problem and driver_problem.cause != "no_driver":
        # A driver that is there but fails must not pass for a machine with no GPU.
        machine.cards.append(Card("gpu0", 0, "nvidia", problem=driver_problem))
    return machine


def select(cards: Sequence[Card], wanted: str) -> None:
    """Apply --hw-gpus."""
    chosen = set()
    for word in wanted.replace("，", ",").replace(",", " ").lower().split() or [""]:
        matching = [card for card in cards if {word, normal_bus_id(word) or word} & _names_of(card)]
        if not matching:
            present = ", ".join(f"{card.index} ({card.bus_id or card.name})" for card in cards) or "none"
            raise BadInput(f"--hw-gpus: no GPU is '{word}'. Give an index, a UUID or a bus id; found: {present}")
        if matching[0].selection == "hidden":
            raise BadInput(f"--hw-gpus: {matching[0].label} is hidden from this process by its environment")
        chosen.add(matching[0].name)
    for card in cards:
        if card.name not in chosen and card.selection == "selected":
            card.selection = "deselected"


def _names_of(card: Card) -> set[str]:
    uuid = (card.uuid or "").lower()
    return {str(card.index), card.name, uuid, uuid.removeprefix("gpu-"), card.bus_id or ""} - {""}


def _ask_nvml(deadline: float, log: Path | None) -> tuple[Machine, Problem | None]:
    first = NvmlMonitor(0, deadline, log)
    count, problem = 0, None
    try:
        count = first.count_cards()
    except Unavailable as absent:
        problem = Problem(
            "evidence",
            "no_driver",
            f"the NVIDIA driver is not loaded ({absent})",
            "Install or load the driver.",
        )
    except Fault as fault:
        problem = fault.problem
    if not count:
        first.close()
        return Machine([]), problem

    # One process to a card, so that a card which hangs NVML takes only its own readings down.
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


def _unknown_to_nvml(card: Card, driver_problem: Problem | None) -> Card:
    if driver_problem:
        card.problem = driver_problem
    elif any(os.environ.get(name, "all") != "all" for name in _HIDING_FROM_NVML):
        card.selection = "hidden"
    else:
        card.problem = NOT_IN_DRIVER
    return card


def _ask_torch(cards: list[Card], profile: Profile, logbook: Logbook) -> None:
    """Only where it must be known before collection, since importing torch takes seconds."""
    usable = [card for card in cards if card.problem is None and card.selection == "selected"]
    environment = os.environ | profile.site.env
    hiding = {name: environment[name] for name in HIDING_FROM_TORCH if name in environment}
    if not any(
        hiding or not card.memory_bytes or (card.vendor != "nvidia" and not card.architecture) for card in usable
    ):
        return
    worker = Worker(logbook.log, profile.site.env)
    try:
        view: TorchView = worker.call(SURVEY, timeout=profile.workload.deadline)
    except (WorkerHung, WorkerDied, WorkerRaised):
        # Each card's own worker meets the same trouble, and names it.
        return
    finally:
        worker.close()
    devices = [view.device_of(card) for card in usable]
    # If torch sees fewer than were listed, or one that is no known card, a card may be out of order rather than hidden.
    all_as_listed = (
        hiding
        and len(view.devices) >= min(len(listed.split(",")) for listed in hiding.values())
        and set(view.devices) <= {view.device_of(card) for card in cards}
    )
    for card, device in zip(usable, devices, strict=True):
        if device:
            card.model, card.memory_bytes = card.model or device.model or None, card.memory_bytes or device.memory_bytes
            card.architecture = card.architecture or device.architecture
        elif all_as_listed:
            card.selection = "hidden"
