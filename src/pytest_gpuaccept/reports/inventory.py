"""The tables of what the machine holds."""

from collections.abc import Iterable

from pytest_gpuaccept.core import GIB, N_, format_quantity, msg
from pytest_gpuaccept.core.record import Run

CARD_COLUMNS = (N_("Card"), N_("Model"), N_("Memory"), N_("Bus id"), N_("Slot"), "NUMA", N_("Serial"), "VBIOS", "UUID")
PORT_COLUMNS = (
    N_("Port"), N_("State"), N_("Rate"), N_("Link layer"), N_("Firmware"), "LID", "GID", N_("Slowest PCIe hop"), "NUMA",
)  # fmt: skip


def card_rows(run: Run) -> list[list[str]]:
    return _as_text(
        (
            card.name, card.model or card.pci_id, card.memory_bytes and format_quantity(card.memory_bytes / GIB, "GiB"),
            card.bus_id, card.slot, card.numa_node, card.serial, card.vbios, card.uuid,
        )
        for card in run.cards
    )  # fmt: skip


def port_rows(run: Run) -> list[list[str]]:
    return _as_text(
        (
            port.name if port.in_fabric else msg("{port} (not tested)", port=port.name), port.state,
            port.rate and format_quantity(port.rate, "Gb/s"), port.link_layer, port.firmware, port.lid or None,
            port.gid, port.pcie, port.numa_node,
        )
        for port in run.ports
    )  # fmt: skip


def host(run: Run) -> dict[str, str]:
    memory = next((m.value for m in run.measurements if m.metric == "host.memory"), None)
    found = {
        N_("Chassis serial"): run.fact("chassis_serial"),
        "CPU": run.fact("cpu_model"),
        N_("Host memory"): memory and format_quantity(memory, "GiB"),
        N_("Software"): ", ".join(f"{name} {version}" for name, version in run.versions.items()),
    }
    return {label: text for label, text in found.items() if text}


def _as_text(rows: Iterable[Iterable[object]]) -> list[list[str]]:
    return [["-" if cell is None else cell if isinstance(cell, str) else str(cell) for cell in cells] for cells in rows]
