"""The traits in which a node can differ from its peers or from what is expected of it."""

from enum import StrEnum

from nodefacts_core.health.checks import Level


class Trait(StrEnum):
    """The values are in the JSON of `outliers`, and in a Node's record."""

    MACHINE = "machine"
    GPUS = "GPUs"
    GPU_MODEL = "GPU model"
    GPU_PCI_ID = "GPU PCI id"
    GPU_MEMORY = "GPU memory"
    ECC = "ECC"
    NVLINKS = "NVLinks of a GPU"
    CLIQUE = "NVLink clique"
    GPU_WIDTH = "GPU PCIe width"
    VBIOS = "VBIOS"
    DRIVER = "driver"
    PORTS = "active RDMA ports"
    RATE = "RDMA rate"
    LINK_LAYER = "RDMA link layer"
    NIC_WIDTH = "NIC PCIe width"
    NIC_FIRMWARE = "NIC firmware"
    NVME = "NVMe disks"
    SSD = "SSDs"
    HDD = "hard disks"
    MEMORY = "memory"
    BIOS = "BIOS"
    KERNEL = "kernel"
    IOMMU = "IOMMU"


_WRONG_PART = "have the vendor exchange the GPU"
_RESEAT = "have the card reseated"
_DISKS = "check the drive bays, and the BMC's list of drives"
NEXT_STEP_FOR: dict[str, str] = {
    Trait.MACHINE: "check the machine against the order",
    Trait.GPUS: "look for the GPU in `lspci` and the BMC, and have it reseated or supplied",
    Trait.GPU_MODEL: _WRONG_PART,
    Trait.GPU_PCI_ID: _WRONG_PART,
    Trait.GPU_MEMORY: _WRONG_PART,
    Trait.ECC: "set the mode with `nvidia-smi -e`, and reboot the node",
    Trait.NVLINKS: "see `nvidia-smi nvlink -s`, and have the GPU or its tray reseated",
    Trait.CLIQUE: "check the tray's slot, and its partition in the rack's fabric manager",
    Trait.GPU_WIDTH: _RESEAT,
    Trait.VBIOS: "flash the VBIOS",
    Trait.DRIVER: "install the same driver",
    Trait.PORTS: "check the adapter, the cable and the switch's port",
    Trait.RATE: "check the cable, the transceivers and the switch's port",
    Trait.LINK_LAYER: "set the port's mode with `mlxconfig`, and reboot the node",
    Trait.NIC_WIDTH: _RESEAT,
    Trait.NIC_FIRMWARE: "flash the adapter's firmware",
    Trait.NVME: _DISKS,
    Trait.SSD: _DISKS,
    Trait.HDD: _DISKS,
    Trait.MEMORY: "look for a missing or disabled memory module in the BMC",
    Trait.BIOS: "flash the BIOS",
    Trait.KERNEL: "boot the same kernel",
    Trait.IOMMU: "compare the BIOS settings and the kernel's command line",
}


def repair_for(trait: str, level: str) -> str:
    """Says how to mend a difference from an expectation. A later release may add traits."""
    if trait == Trait.GPUS and level == Level.WARN:
        return NEXT_STEP_FOR[Trait.MACHINE]
    return NEXT_STEP_FOR.get(trait, "have the hardware repaired")


def next_step_for(trait: str, level: str) -> str:
    return f"{repair_for(trait, level)}; if the difference is intended, correct `expect`"
