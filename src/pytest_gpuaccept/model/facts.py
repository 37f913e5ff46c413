"""Every observation that is not a number. Each is also a key of a profile's `[expect]`."""

from dataclasses import dataclass

from pytest_gpuaccept.model.names import Kind


@dataclass(frozen=True)
class Fact:
    meaning: str
    kind: Kind = "hardware"
    # {index} stands for the card's index in the vendor's tool.
    remedy: str = "Compare the machine with the order."
    # What is expected of a card that reports the fact, where the profile is silent.
    default: str | None = None
    default_only_warns: bool = False
    # Where `remedy` is NVIDIA's alone.
    remedy_elsewhere: str = ""


START_FABRIC_MANAGER = "Run `systemctl start nvidia-fabricmanager`; its version must equal the driver's."
_INSTALL = "Install the version that the profile expects."

FACTS = {
    "model": Fact("The card's name"),
    "vbios": Fact("The card's firmware version", remedy="Have the vendor flash the expected version."),
    "serial": Fact("The card's serial number"),
    "uuid": Fact("The card's UUID"),
    "bus_id": Fact("The card's PCI address"),
    "slot": Fact("The physical slot"),
    "numa_node": Fact("The card's NUMA node", remedy="Look at the slot and the BIOS's NUMA settings."),
    "chassis_serial": Fact("The chassis serial number; only root can read it"),
    "driver": Fact("The driver's version", "evidence", _INSTALL),
    "runtime": Fact("The CUDA or ROCm version of torch", "evidence", _INSTALL),
    "toolkit": Fact("The installed DTK or ROCm release", "evidence", _INSTALL),
    "architecture": Fact("The card's instruction set, such as gfx906 or sm90"),
    "performance_level": Fact(
        "The clock policy of an AMD or Hygon card",
        "evidence",
        "Set it with the vendor's tool, as in `hy-smi -d {index} --setperflevel auto`.",
    ),
    "torch": Fact("torch's version", "evidence", _INSTALL),
    "torch_index": Fact("The card's index in torch", "evidence", "Set CUDA_DEVICE_ORDER=PCI_BUS_ID."),
    "ecc_mode": Fact(
        "ECC",
        "evidence",
        "Run `nvidia-smi -i {index} -e 1` and reboot.",
        "enabled",
        True,
        "Have the vendor turn memory ECC on.",
    ),
    "mig_mode": Fact("MIG", "evidence", "Run `nvidia-smi -i {index} -mig 0`.", "disabled"),
    "compute_mode": Fact("The compute mode", "evidence", "Run `nvidia-smi -i {index} -c DEFAULT`.", "default"),
    "persistence": Fact("Persistence mode", "evidence", "Run `nvidia-smi -i {index} -pm 1`.", "enabled", True),
    "recovery_action": Fact(
        "The recovery that the driver asks for",
        remedy="Carry that out and test again; replace the card if the driver asks again.",
        default="none",
    ),
    "cpu_model": Fact("The processors' name"),
    "rdma_link_layer": Fact("InfiniBand or Ethernet", "evidence", "Set the adapter's link type with mlxconfig."),
    "rdma_firmware": Fact("The adapter's firmware version", remedy="Have the vendor flash the expected version."),
    "fabric": Fact("The card's state in the NVLink fabric", "evidence", START_FABRIC_MANAGER, "completed"),
    "link_type": Fact("The path between two cards", remedy="Look at the cards' slots, bridges and links."),
    "peer_access": Fact(
        "Whether one card can reach another's memory",
        remedy="Look at the links between them, ACS, the IOMMU and the BIOS's support for large BARs.",
    ),
    "acs": Fact(
        "Whether a switch sends the card's traffic for its neighbours up to the processor; only root can read it",
        "evidence",
        "Turn PCIe ACS off in the BIOS, unless virtual machines need it.",
        "off",
        True,
    ),
    "iommu": Fact(
        "What the IOMMU does to the card's traffic for peers over PCIe",
        "evidence",
        "Boot with iommu=pt, or turn the IOMMU off.",
        "untranslated",
        True,
    ),
}
