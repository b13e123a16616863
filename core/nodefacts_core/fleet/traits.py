"""A node's class, and the traits in which nodes of one class should agree."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from nodefacts_core.base.tallies import commonest
from nodefacts_core.facts.accelerators import cards_on_pci, driver_version
from nodefacts_core.facts.model import MORE, Facts, Instance, SectionState
from nodefacts_core.health.differences import LOST, OddDevice, on_or_off
from nodefacts_core.health.equipment import (
    SOME_GPU,
    FittedPort,
    adapters_in,
    disks_in,
    gpu_title,
    is_ecc_on,
    ports_in,
)
from nodefacts_core.health.nvidia import lost_gpus
from nodefacts_core.health.trait_names import Trait

# The state of a device that counts for the traits `GPUs` and `active RDMA ports`.
WORKING = "working"


class TraitValue(NamedTuple):
    value: str
    # What each device has, by its place in the machine.
    devices: Mapping[str, OddDevice] = {}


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


def class_of(facts: Facts, accelerator: str, instance_type: str) -> NodeClass:
    dmi, cpu = facts.attributes("system.dmiid"), facts.attributes("cpu.model")
    machine = f"{dmi.get('sys_vendor', '')} {dmi.get('product_name', '')}".strip()
    processor = f"{cpu.get('vendor_id', '')} {cpu.get('family', '')}/{cpu.get('id', '')}"
    return NodeClass(machine, processor.strip(" /"), instance_type, accelerator)


def usual_model(facts: Facts) -> str:
    """It goes by the PCI id, which needs no driver, and tells a model's sizes apart."""
    cards = cards_on_pci(facts)
    names = Counter(_name(card.get("model", ""), card.get("device_id", "")) for card in cards)
    names = names or Counter(gpu.get("name", "") for gpu in facts.instances("gpu.device"))
    return commonest(names)


def _name(model: str, device_id: str) -> str:
    return model if device_id in ("", model) else f"{model} ({device_id})"


def traits_of(facts: Facts) -> dict[Trait, TraitValue]:
    """One that is not known is left out. None adds up over devices, so one fault is one oddity."""
    cards, nvml = cards_on_pci(facts), facts.instances("gpu.device")
    in_drivers = (*nvml, *facts.instances("amd.card"))
    vendors = {card.get("vendor", "") for card in cards} or {"nvidia"}
    without_mig = [gpu for gpu in nvml if gpu.get("mig_enabled") != "true"]
    firmware = [OddDevice(a.name, a.address, a.firmware or "") for a in adapters_in(facts)]
    traits = {
        Trait.GPUS: _working_gpus(facts),
        Trait.GPU_MODEL: _of_gpus(in_drivers, lambda g: g.get("name") or g.get("product_name")),
        Trait.GPU_PCI_ID: _of_gpus(cards, lambda card: card.get("device_id") or card.get("device")),
        Trait.GPU_MEMORY: _of_gpus(in_drivers, _memory),
        Trait.ECC: _of_gpus(nvml, _ecc),
        Trait.NVLINKS: _of_gpus(without_mig, lambda gpu: gpu.get("nvlink_count")),
        Trait.GPU_WIDTH: _widths(facts, "gpu"),
        Trait.NIC_WIDTH: _widths(facts, "nic"),
        Trait.VBIOS: _of_gpus(in_drivers, lambda gpu: gpu.get("vbios")),
        Trait.DRIVER: TraitValue(_distinct(driver_version(facts, vendor) for vendor in vendors)),
        Trait.NIC_FIRMWARE: _of_devices(firmware, _mix),
        Trait.KERNEL: TraitValue(facts.attributes("kernel.version").get("full", "")),
        Trait.MEMORY: TraitValue(_in(facts.attributes("memory.size").get("total_gib"), "GiB")),
        Trait.IOMMU: TraitValue(_iommu(facts)),
    }
    return {trait: found for trait, found in traits.items() if found.value}


def own_traits(facts: Facts) -> dict[Trait, TraitValue]:
    """These come from sections with serial numbers or pods' volumes, which no two nodes share."""
    traits = {}
    if bios := facts.attributes("system.dmiid").get("bios_version"):
        traits[Trait.BIOS] = TraitValue(bios)
    if (drives := disks_in(facts)[Trait.NVME]) is not None:
        traits[Trait.NVME] = TraitValue(str(drives))
    if not facts.unread("network.infiniband"):
        traits |= _port_traits(ports_in(facts))
    return traits


@lru_cache(maxsize=128)
def _port_traits(ports: tuple[FittedPort, ...]) -> Mapping[Trait, TraitValue]:
    """Like nodes share one copy, or the master would hold every port of the fleet at once."""
    places = {port.place: port for port in ports}

    def of_each(value_of: Callable[[FittedPort], str]) -> dict[str, OddDevice]:
        devices = {at: OddDevice(p.name, p.address, value_of(p)) for at, p in places.items()}
        return {place: device for place, device in devices.items() if device.value}

    states = of_each(lambda port: WORKING if port.is_active else port.condition)
    traits = {Trait.PORTS: TraitValue(str(sum(port.is_active for port in ports)), states)}
    for trait, devices in {
        Trait.RATE: of_each(lambda p: f"{p.rate} Gb/s" if p.is_active and p.rate else ""),
        Trait.LINK_LAYER: of_each(lambda port: port.link_layer),
    }.items():
        if devices:
            traits[trait] = TraitValue(_mix(one.value for one in devices.values()), devices)
    return traits


def _working_gpus(facts: Facts) -> TraitValue:
    if MORE in facts.unread("gpu.pci") or facts.unread("accelerator.device"):
        return TraitValue("")
    cards = cards_on_pci(facts)
    is_fresh = facts["gpu.device"].state is SectionState.OK
    lost = [found.fault.device for found in lost_gpus(facts)] if is_fresh and cards else []
    if driven := {card.get("address") for card in facts.instances("amd.card")}:
        # A card that amdgpu has dropped is still on PCI.
        bound = (card for card in cards if card.get("driver") in ("", "amdgpu"))
        of_amd = (card.get("address", "") for card in bound if card.get("vendor") == "amd")
        lost += (address for address in of_amd if address not in driven)
    addresses = [_address(gpu) for gpu in cards or facts.instances("gpu.device")]
    states = {a: OddDevice(SOME_GPU, a, LOST if a in lost else WORKING) for a in addresses}
    return TraitValue(str(len(addresses) - len(lost)), states)


def _address(device: Instance) -> str:
    return device.get("pci_address") or device.get("address") or device.get("device", "")


def _of_devices(devices: Iterable[OddDevice], summary: Callable[[list[str]], str]) -> TraitValue:
    known = {one.address or one.name: one for one in devices if one.value}
    return TraitValue(summary([one.value for one in known.values()]), known)


def _of_gpus(gpus: Iterable[Instance], value_of: Callable[[Instance], str | None]) -> TraitValue:
    devices = (OddDevice(gpu_title(gpu), _address(gpu), value_of(gpu) or "") for gpu in gpus)
    return _of_devices(devices, _distinct)


def _in(amount: str | None, unit: str) -> str:
    return f"{amount} {unit}" if amount else ""


def _memory(gpu: Instance) -> str:
    return _in(gpu.get("memory_mib"), "MiB")


def _ecc(gpu: Instance) -> str | None:
    is_on = is_ecc_on(gpu)
    return None if is_on is None else on_or_off(is_on)


def _widths(facts: Facts, component: str) -> TraitValue:
    cards = [one for one in facts.instances("health.pci") if one.get("component") == component]
    if component == "gpu" and not any("link_width" in card for card in cards):
        cards = list(facts.instances("gpu.state"))
    name = SOME_GPU if component == "gpu" else "the adapter"
    linked = (card for card in cards if "link_width" in card)
    # The whole list would make a missing card an oddity twice over.
    widths = _of_devices(
        (OddDevice(name, _address(c), f"x{c['link_width']}") for c in linked), _distinct
    )
    narrow = sum(card.get("link_width") != card.get("max_link_width") for card in cards)
    if widths.value and narrow:
        return widths._replace(value=f"{widths.value} ({narrow} narrowed)")
    return widths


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
