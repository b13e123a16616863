"""What both the agent and the labelers must read alike in the facts of GPUs and RDMA adapters."""

from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.facts.model import Code, Facts, Instance, unknown

NO_DEVICES = unknown(
    "NVML lists no GPU, although PCI has one; look for Xid errors in the kernel log",
    code=Code.NO_DEVICES,
)
# NVML gives this for a fabric that ends at the node.
NO_CLUSTER = "00000000-0000-0000-0000-000000000000"
# Soft-RoCE, soft-iWARP, and the management device that XDR cards add beside their own.
_NO_HARDWARE = ("rxe", "siw", "smi")


def is_tegra(facts: Facts) -> bool:
    """Whether the machine is a board such as a Jetson, whose GPU is not on PCI."""
    return facts.attributes("gpu.machine").get("tegra") == "true"


def is_recording(facts: Facts) -> bool:
    """The section gpu.pci tells, since no setting turns it off."""
    return facts["gpu.pci"].code in (Code.RECORDED, Code.NOT_RECORDED)


def is_guest(facts: Facts) -> bool:
    """An Arm processor does not show a hypervisor, and some clouds hide theirs."""
    return (
        facts.attributes("cpu.model").get("hypervisor", "none") != "none"
        or facts.attributes("gpu.machine").get("guest") == "true"
    )


def physical_gpus(facts: Facts) -> list[Instance]:
    return [gpu for gpu in facts.instances("gpu.pci") if gpu.get("virtual_function") != "true"]


def is_for_nvml(card: Instance) -> bool:
    """A card with no driver counts, since NVIDIA's lets go of one that fails."""
    driver = card.get("driver", "")
    return not driver or (driver.startswith(("nvidia", "nvgpu")) and not is_vfio_driver(driver))


def bound_elsewhere(facts: Facts) -> str:
    """Names the cards that a driver other than NVIDIA's and vfio has, if there are any."""
    return ", ".join(
        f"the card at {card.get('address')} is bound to {card['driver']}"
        for card in facts.instances("gpu.pci")
        if not is_for_nvml(card) and not is_vfio_driver(card["driver"])
    )


def slot_of(address: str) -> str:
    """It is equal for the PCI functions of one card."""
    return address.partition(".")[0]


def is_hardware(adapter: str) -> bool:
    return not adapter.startswith(_NO_HARDWARE)


def hardware_ports(facts: Facts) -> list[Instance]:
    ports = facts.instances("network.infiniband")
    return [port for port in ports if is_hardware(port.get("name", ""))]


def has_joined(fabric: Instance) -> bool:
    return (fabric.get("state"), fabric.get("status")) == ("completed", "SUCCESS")


def cliques_by_gpu(facts: Facts) -> dict[str, str]:
    """Returns the multi-node NVLink clique of each GPU that has joined one, by the GPU's index."""
    return {
        gpu.get("index", str(number)): f"{gpu.get('cluster_uuid')}.{gpu.get('clique_id')}"
        for number, gpu in enumerate(facts.instances("gpu.fabric"))
        if has_joined(gpu) and gpu.get("cluster_uuid") != NO_CLUSTER
    }


def is_mig_pending(gpu: Instance) -> bool:
    """Whether the GPU will have another MIG mode after its next reset."""
    return {gpu.get("mig_pending"), gpu.get("mig_enabled")} == {"true", "false"}
