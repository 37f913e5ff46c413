"""Find what sysfs and the vendor's tool know of AMD and Hygon cards, and join the two only where that is sure."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

from pytest_gpuaccept.vendors.amd.monitor import AmdgpuMonitor
from pytest_gpuaccept.runtime.torch_errors import NOT_IN_DRIVER
from pytest_gpuaccept.system.host import Host
from pytest_gpuaccept.vendors.amd.kfd import KfdNode, kfd_nodes
from pytest_gpuaccept.system.pci import PciBus
from pytest_gpuaccept.vendors.amd.smi_source import SmiSource
from pytest_gpuaccept.core.device import READINGS, Card, memory_peak
from pytest_gpuaccept.core.errors import BadInput, Fault, Problem
from pytest_gpuaccept.core.profile import Profile, Tool
from pytest_gpuaccept.runtime.machine import Logbook, Machine
from pytest_gpuaccept.system.program import find_program
from pytest_gpuaccept.vendors.amd.smi_commands import BY_VENDOR, HY_SMI, SmiTool
from pytest_gpuaccept.vendors.amd.smi_labels import Values

_VENDOR_IDS = {"hygon": "1d94", "amd": "1002"}
_CARD_FIELDS = (
    "uuid", "model", "memory_bytes", "serial", "vbios", "driver", "architecture", "numa_node", "default_power_limit",
    "max_pcie_generation", "max_pcie_width",
)  # fmt: skip
_PARTITIONED = ("DPX", "TPX", "QPX", "CPX")
# The name, until it is numbered, of a card that was made from the tool's list.
_TOOLS_OWN = "listed by the tool"
_GIVE_IT_A_TOOL = (
    "Give a container the host's /sys and the vendor's tool, or give the tool's path as site.tools.<name>.path."
)


@dataclass
class _Found:
    card: Card
    monitor: AmdgpuMonitor
    kfd: KfdNode | None
    values: Values
    tool_index: int | None = None


def find_amd_cards(on_bus: list[Card], first_index: int, bus: PciBus, profile: Profile, logbook: Logbook) -> Machine:
    """`on_bus` are the AMD and Hygon cards that the PCI bus shows; the tool may know of more."""
    smi, why_no_tool = _open_tool(_tools_for(on_bus, bus), profile, logbook)
    cards = on_bus + (_known_to_the_tool_alone(on_bus, smi, bus) if smi else [])
    nodes = kfd_nodes(bus.sysroot)
    found = [_look_at(card, bus, nodes.get(card.bus_id or ""), profile, logbook) for card in cards]
    machine = Machine(cards, shared=[smi] if smi else [])
    if smi:
        why_no_tool = _join(found, smi, machine.notes)

    driver = Host(bus.sysroot).amd_driver() or (smi.identity.system.get("driver") if smi else None)
    # Cards that the tool does not number come after those that it does.
    spare = count(max((one.tool_index for one in found if one.tool_index is not None), default=-1) + 1)
    for one in found:
        card = one.card
        card.index = first_index + (next(spare) if one.tool_index is None else one.tool_index)
        card.name = f"gpu{card.index}"
        _describe(one, driver)
        if not one.values and any(other.values for other in found):
            card.problem = card.problem or NOT_IN_DRIVER
        if one.tool_index is not None or one.values.keys() & set(READINGS):
            machine.monitors[card.name] = one.monitor
        else:
            one.monitor.close()
            message = f"no evidence: sysfs has no sensors for this card, and {why_no_tool}"
            card.no_sensors = Problem("evidence", "no_sensors", message, _GIVE_IT_A_TOOL)
    cards.sort(key=lambda card: card.index)
    repeated = Counter(card.uuid for card in cards)
    for card in cards:
        card.uuid = card.uuid if repeated[card.uuid] == 1 else None
    return machine


def _tools_for(on_bus: Sequence[Card], bus: PciBus) -> list[SmiTool]:
    """With no such card in sight, AMD's tools would only find a processor's own graphics."""
    vendors = [str(card.vendor) for card in on_bus] or ([] if bus.is_visible() else list(BY_VENDOR))
    return list(dict.fromkeys(tool for vendor in vendors for tool in BY_VENDOR[vendor])) or [HY_SMI]


def _open_tool(tools: Sequence[SmiTool], profile: Profile, logbook: Logbook) -> tuple[SmiSource | None, str]:
    """The first that lists any card; else why none does."""
    reasons = []
    for tool in sorted(tools, key=lambda tool: tool.name not in profile.site.tools):
        site = profile.site.tools.get(tool.name, Tool())
        if path := find_program(tool.name, site.path, tool.folders):
            source = SmiSource(tool, path, site, profile.workload, logbook.keep)
            if source.identity.cards:
                return source, ""
            source.close()
            reasons.append(source.trouble)
        elif site.path is not None:
            raise BadInput(f"site.tools.{tool.name}.path: there is no program {site.path}")
        else:
            reasons.append(f"{tool.name} is not installed")
    return None, ", and ".join(reasons)


def _known_to_the_tool_alone(on_bus: Sequence[Card], smi: SmiSource, bus: PciBus) -> list[Card]:
    cards: list[Card] = []
    for index, values in smi.identity.cards.items():
        bus_id = values.get("bus_id")
        of_amd = smi.name == "amd-smi" or "Advanced Micro" in values.get("vendor", "")
        # Partitions are further functions of one device.
        seen = bus_id and any(card.bus_id and card.bus_id[:-1] == bus_id[:-1] for card in (*on_bus, *cards))
        if seen or (on_bus and not (bus_id and bus.folder(bus_id).is_dir())) or (of_amd and bus.is_visible()):
            continue
        vendor: Literal["amd", "hygon"] = "amd" if of_amd else "hygon"
        pci_id = f"{_VENDOR_IDS[vendor]}:{values['device_id']}" if "device_id" in values else None
        cards.append(Card(_TOOLS_OWN, index, vendor, bus_id=bus_id, pci_id=pci_id))
    return cards


def _look_at(card: Card, bus: PciBus, kfd: KfdNode | None, profile: Profile, logbook: Logbook) -> _Found:
    folder = bus.folder(card.bus_id) if card.bus_id and bus.folder(card.bus_id).is_dir() else None
    monitor = AmdgpuMonitor(folder, kfd, profile.workload.sensor_deadline, logbook.log, logbook.keep)
    if folder:
        logbook.keep("pci.jsonl", json.dumps(bus.raw_path(folder.name)) + "\n")
    try:
        monitor.keep_layout()
        return _Found(card, monitor, kfd, monitor.own_values())
    except Fault as fault:
        card.problem = fault.problem
        return _Found(card, monitor, kfd, {})


def _join(found: Sequence[_Found], smi: SmiSource, notes: list[str]) -> str:
    """Never by order: hy-smi does not number the cards as the bus does. Returns why a card may be left out."""
    told = smi.identity.cards
    for one in found:
        own = one.values | {"bus_id": one.card.bus_id}
        for key in ("bus_id", "uuid"):
            alike = [index for index, values in told.items() if own.get(key) and values.get(key) == own[key]]
            is_unique = key == "bus_id" or sum(other.values.get(key) == own.get(key) for other in found) == 1
            # An id must not overrule two addresses that differ.
            if len(alike) == 1 and is_unique and told[alike[0]].get("bus_id") in (None, one.card.bus_id):
                one.tool_index = alike[0]
        if one.card.name == _TOOLS_OWN:
            one.tool_index = one.card.index
        elif len(found) == len(told) == 1 and "bus_id" not in next(iter(told.values())):
            one.tool_index = next(iter(told))
    for one in found:
        if one.tool_index is not None:
            one.monitor.join(smi, one.tool_index)
            one.values = told[one.tool_index] | one.values
    if any(one.tool_index is not None for one in found):
        return f"{smi.name} does not list it"
    why = f"the cards that {smi.name} lists cannot be joined safely to those on the PCI bus, by bus id or unique id"
    notes.append(f"No reading of {smi.name} is used: {why}.")
    return why


def _describe(one: _Found, driver: str | None) -> None:
    card = one.card
    for name in one.values.keys() & set(_CARD_FIELDS):
        setattr(card, name, one.values[name])
    card.driver = driver or card.driver
    if one.kfd:
        card.architecture = one.kfd.architecture or card.architecture
        card.memory_peak = memory_peak(*one.kfd.memory_bus)
    if (partition := one.values.get("partition", "SPX")) in _PARTITIONED:
        message = f"the card is partitioned ({partition}), so the whole of it cannot be tested"
        remedy = f"Run `amd-smi set --gpu {card.index} --compute-partition SPX`."
        card.problem = card.problem or Problem("evidence", "partition", message, remedy)
