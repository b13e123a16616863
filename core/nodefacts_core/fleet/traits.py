"""A node's class, and the traits in which nodes of one class should agree."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from nodefacts_core.base.tallies import commonest
from nodefacts_core.facts.accelerators import cards_on_pci, driver_version
from nodefacts_core.facts.devices import hardware_ports
from nodefacts_core.facts.model import MORE, Facts, SectionState
from nodefacts_core.health.nvidia import lost_gpus

MEMORY = "memory"


class NodeClass(NamedTuple):
    """None of this is compared, so a node that lacks a card or a DIMM keeps its class."""

    machine: str
    processor: str
    instance_type: str
    # Empty for a node with none.
    accelerator: str

    def __str__(self) -> str:
        parts = (self.instance_type or self.machine, self.processor, self.accelerator or "no GPU")
        return ", ".join(filter(None, parts))


def class_of(facts: Facts) -> NodeClass:
    dmi, cpu = facts.attributes("system.dmiid"), facts.attributes("cpu.model")
    machine = f"{dmi.get('sys_vendor', '')} {dmi.get('product_name', '')}".strip()
    processor = f"{cpu.get('vendor_id', '')} {cpu.get('family', '')}/{cpu.get('id', '')}"
    return NodeClass(machine, processor.strip(" /"), "", _usual_model(facts))


def _usual_model(facts: Facts) -> str:
    """It goes by the PCI id, which needs no driver, and tells a model's sizes apart."""
    cards = cards_on_pci(facts)
    names = Counter(_name(card.get("model", ""), card.get("device_id", "")) for card in cards)
    names = names or Counter(gpu.get("name", "") for gpu in facts.instances("gpu.device"))
    return commonest(names)


def _name(model: str, device_id: str) -> str:
    return model if device_id in ("", model) else f"{model} ({device_id})"


def traits_of(facts: Facts) -> dict[str, str]:
    """One that is not known is left out. None adds up over devices, so one fault is one oddity."""
    cards, nvml = cards_on_pci(facts), facts.instances("gpu.device")
    vendors = {card.get("vendor", "") for card in cards} or {"nvidia"}
    without_mig = {gpu.get("index") for gpu in nvml if gpu.get("mig_enabled") != "true"}
    links = (gpu.get("nvlink_count") for gpu in nvml if gpu.get("index") in without_mig)
    traits = {
        "NVLinks of a GPU": _distinct(links),
        "GPU PCIe width": _widths(facts, "gpu"),
        "NIC PCIe width": _widths(facts, "nic"),
        "VBIOS": _distinct(gpu.get("vbios") for gpu in (*nvml, *facts.instances("amd.card"))),
        "driver": _distinct(driver_version(facts, vendor) for vendor in vendors),
        "NIC firmware": _mix(one.get("firmware") for one in facts.instances("network.adapter")),
        "kernel": facts.attributes("kernel.version").get("full", ""),
        "BIOS": facts.attributes("system.dmiid").get("bios_version", ""),
        MEMORY: facts.attributes("memory.size").get("total_gib", ""),
        "IOMMU": _iommu(facts),
    }
    if MORE not in facts.unread("gpu.pci") and not facts.unread("accelerator.device"):
        is_fresh = facts["gpu.device"].state is SectionState.OK
        lost = sum(1 for _ in lost_gpus(facts)) if is_fresh and cards else 0
        if driven := facts.instances("amd.card"):
            # A card that amdgpu has dropped is still on PCI.
            bound = [card for card in cards if card.get("driver") in ("", "amdgpu")]
            lost += max(sum(card.get("vendor") == "amd" for card in bound) - len(driven), 0)
        traits["GPUs"] = str(len(cards or nvml) - lost)
    return {name: value for name, value in traits.items() if value}


def port_traits(facts: Facts) -> dict[str, str]:
    if facts.unread("network.infiniband"):
        return {}
    active = [port for port in hardware_ports(facts) if port.get("state") == "ACTIVE"]
    rates = _mix(port.get("rate") and f"{port['rate']} Gb/s" for port in active)
    return {"active RDMA ports": str(len(active))} | ({"RDMA rate": rates} if rates else {})


def _widths(facts: Facts, component: str) -> str:
    cards = [one for one in facts.instances("health.pci") if one.get("component") == component]
    if component == "gpu" and not any("link_width" in card for card in cards):
        cards = list(facts.instances("gpu.state"))
    # The whole list would make a missing card an oddity twice over.
    widths = _distinct(f"x{card['link_width']}" for card in cards if "link_width" in card)
    narrow = sum(card.get("link_width") != card.get("max_link_width") for card in cards)
    return f"{widths} ({narrow} narrowed)" if widths and narrow else widths


def _iommu(facts: Facts) -> str:
    devices = facts.instances("pci.device")
    if not devices or facts.unread("pci.device"):
        return ""
    modes = Counter(one["iommu_group/type"] for one in devices if "iommu_group/type" in one)
    return commonest(modes) if modes else "off"


def _mix(values: Iterable[str | None]) -> str:
    """The commonest has no count, or a missing card would be an oddity twice over."""
    counts = Counter(filter(None, values))
    usual, *others = sorted(counts, key=lambda value: (-counts[value], value)) or [""]
    return ", ".join((usual, *(f"{counts[value]} with {value}" for value in others)))


def _distinct(values: Iterable[str | None]) -> str:
    return ", ".join(sorted({value for value in values if value}, key=lambda v: (len(v), v)))
