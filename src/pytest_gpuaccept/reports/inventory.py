"""The tables of what the machine holds."""

from collections.abc import Iterator

from pytest_gpuaccept.core import GIB, N_, format_quantity, msg
from pytest_gpuaccept.core.record import Run

CARD_COLUMNS = (N_("Card"), N_("Model"), N_("Memory"), N_("Bus id"), N_("Slot"), "NUMA", N_("Serial"), "VBIOS", "UUID")
PORT_COLUMNS = (
    N_("Port"), N_("State"), N_("Rate"), N_("Link layer"), N_("Firmware"), "LID", "GID", N_("Slowest PCIe hop"), "NUMA",
)  # fmt: skip


def card_rows(run: Run) -> Iterator[list[str]]:
    for card in run.cards:
        model, memory = card.model or card.pci_id, card.memory_bytes and format_quantity(card.memory_bytes / GIB, "GiB")
        place = (card.bus_id, card.slot, card.numa_node)
        yield _as_text(card.name, model, memory, *place, card.serial, card.vbios, card.uuid)


def port_rows(run: Run) -> Iterator[list[str]]:
    for port in run.ports:
        name = port.name if port.in_fabric else msg("{port} (not tested)", port=port.name)
        link = (port.state, port.rate and format_quantity(port.rate, "Gb/s"), port.link_layer)
        yield _as_text(name, *link, port.firmware, port.lid or None, port.gid, port.pcie, port.numa_node)


def host(run: Run) -> dict[str, str]:
    memory = next((m.value for m in run.measurements if m.metric == "host.memory"), None)
    found = {
        N_("Chassis serial"): run.fact("chassis_serial"),
        "CPU": run.fact("cpu_model"),
        N_("Host memory"): memory and format_quantity(memory, "GiB"),
        N_("Software"): ", ".join(f"{name} {version}" for name, version in run.versions.items()),
    }
    return {label: text for label, text in found.items() if text}


def _as_text(*cells: object) -> list[str]:
    return ["-" if cell is None else cell if isinstance(cell, str) else str(cell) for cell in cells]
