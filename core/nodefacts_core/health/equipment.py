"""The hardware that a node has now, in the terms of an expectation. None is not known."""

import re
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from nodefacts_core.base.text import integer, single_spaced
from nodefacts_core.facts.accelerators import Gpu, gpus_of
from nodefacts_core.facts.devices import (
    cliques_by_gpu,
    hardware_ports,
    has_joined,
    is_for_nvml,
    is_recording,
)
from nodefacts_core.facts.model import MORE, Facts, Instance, SectionState
from nodefacts_core.health.baseline import AMD, NVIDIA
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.trait_names import Trait

ACTIVE = "ACTIVE"
# This is the name of a GPU whose index is not known.
SOME_GPU = "the GPU"
# A drive may have several namespaces, and a namespace several hidden paths such as nvme0c0n1.
_NVME = re.compile(r"(?P<controller>nvme[0-9]+)n[0-9]+")
_OTHER_DISK = re.compile(r"(sd|vd|xvd)[a-z]+")
_NVME_CLASS = "0108"
# Each of Amazon's EBS volumes is an NVMe controller on PCI, and they come and go with pods.
_EBS = ("1d0f", "8061")


class Presence(Enum):
    # Its driver answers for it, or it is of a vendor whose driver we do not ask.
    SEEN = auto()
    # It is on PCI, and a driver that works does not have it.
    LOST = auto()
    # It is on PCI, and its driver cannot be asked, or it is passed through.
    UNSEEN = auto()


class FittedGpu(NamedTuple):
    name: str
    address: str
    presence: Presence
    model: str | None = None
    memory_mib: int | None = None
    ecc: bool | None = None
    vbios: str | None = None
    nvlinks: int | None = None
    # MIG turns links off, so their number says nothing.
    are_links_off: bool = False


class FittedPort(NamedTuple):
    adapter: str
    number: str
    # It is the adapter's name where that shows no PCI address.
    address: str
    state: str
    # Its whole Gb/s.
    rate: int
    link_layer: str = ""

    @property
    def name(self) -> str:
        return f"{self.adapter} port {self.number}"

    @property
    def place(self) -> str:
        """Its key in a baseline."""
        return f"{self.address}/{self.number}"

    @property
    def is_active(self) -> bool:
        return self.state == ACTIVE

    @property
    def condition(self) -> str:
        """Its state, as the end of a sentence about it."""
        return "down" if self.state == "DOWN" else f"in the state {self.state or 'unknown'}"


class FittedAdapter(NamedTuple):
    name: str
    address: str
    # Adapters of one kind take the same firmware.
    kind: str
    firmware: str | None


class Equipment(NamedTuple):
    machine: str | None
    bios: str | None
    memory_gib: int | None
    gpus: tuple[FittedGpu, ...] | None
    ports: tuple[FittedPort, ...] | None
    adapters: tuple[FittedAdapter, ...] | None
    disks: Mapping[Trait, int | None]
    has_a_clique: bool | None


def equipment_of(facts: Facts, reading: Reading) -> Equipment:
    """`reading` is made from `facts`."""
    dmi = facts.attributes("system.dmiid")
    has_adapters = _are_adapters_known(facts, reading)
    return Equipment(
        machine=single_spaced(dmi.get("product_name", "")) or None,
        bios=single_spaced(dmi.get("bios_version", "")) or None,
        memory_gib=integer(facts.attributes("memory.size").get("total_gib", "")),
        gpus=_gpus(facts, reading),
        ports=ports_in(facts) if has_adapters else None,
        adapters=adapters_in(facts) if has_adapters else None,
        disks=disks_in(facts),
        has_a_clique=has_a_clique(facts),
    )


def gpu_title(in_driver: Instance) -> str:
    return f"GPU {in_driver['index']}" if "index" in in_driver else SOME_GPU


def is_ecc_on(in_driver: Instance) -> bool | None:
    return in_driver["ecc_enabled"] == "true" if "ecc_enabled" in in_driver else None


def _is_read(facts: Facts, name: str) -> bool:
    return facts[name].state is not SectionState.UNKNOWN and MORE not in facts.unread(name)


def _gpus(facts: Facts, reading: Reading) -> tuple[FittedGpu, ...] | None:
    is_counted = _is_read(facts, "gpu.pci") and (
        _is_read(facts, "accelerator.device") or facts.instances("gpu.pci")
    )
    gpus = gpus_of(facts)
    # Some hosts show no GPU on PCI, and there only NVML can count them.
    is_on_pci = any("address" in gpu.on_pci for gpu in gpus)
    if is_recording(facts) or not is_counted or not (is_on_pci or _is_read(facts, "gpu.device")):
        return None
    has_mig = any(gpu.in_driver.get("mig_enabled") == "true" for gpu in gpus)
    return tuple(_gpu(gpu, reading, has_mig) for gpu in gpus)


def _gpu(gpu: Gpu, reading: Reading, has_mig: bool) -> FittedGpu:
    seen, presence = gpu.in_driver, _presence(gpu, reading)
    if presence is not Presence.SEEN:
        return FittedGpu(SOME_GPU, gpu.address, presence)
    nvlinks = (reading.nvidia.links or {}).get(gpu.address or gpu_title(seen))
    are_links_off = nvlinks is None and (has_mig or seen.get("mig_pending") == "true")
    # The checks pass over a driver that calls links unsupported, but an expectation must not.
    if seen.get("nvlink_count") == "0" and not are_links_off:
        nvlinks = 0
    return FittedGpu(
        name=gpu_title(seen),
        address=gpu.address,
        presence=presence,
        model=single_spaced(gpu.model) or None,
        memory_mib=integer(seen.get("memory_mib", "")),
        ecc=is_ecc_on(seen),
        vbios=single_spaced(seen.get("vbios", "")) or None,
        nvlinks=nvlinks,
        are_links_off=are_links_off,
    )


def _presence(gpu: Gpu, reading: Reading) -> Presence:
    if gpu.vendor not in (NVIDIA, AMD):
        return Presence.SEEN
    vendor = reading.nvidia if gpu.vendor == NVIDIA else reading.amd
    if vendor.unreadable or vendor.is_driver_unloaded:
        return Presence.UNSEEN
    if gpu.in_driver:
        return Presence.SEEN
    is_ours = is_for_nvml(gpu.on_pci) or gpu.on_pci.get("driver") == "amdgpu"
    return Presence.LOST if is_ours else Presence.UNSEEN


def _are_adapters_known(facts: Facts, reading: Reading) -> bool:
    """Cards that are all without an RDMA device wait for their driver, which a pod may bring."""
    if not _is_read(facts, "network.infiniband"):
        return False
    is_without_cards = _is_read(facts, "health.pci") and not reading.ports.unseen_cards
    return bool(hardware_ports(facts)) or is_without_cards


def ports_in(facts: Facts) -> tuple[FittedPort, ...]:
    addresses = {one.get("name"): one.get("address") for one in facts.instances("network.adapter")}
    return tuple(
        FittedPort(
            adapter=port.get("name", ""),
            number=port.get("port", ""),
            address=addresses.get(port.get("name")) or port.get("name", ""),
            state=port.get("state", ""),
            rate=integer(port.get("rate", "").partition(".")[0]) or 0,
            link_layer=port.get("link_layer", ""),
        )
        for port in hardware_ports(facts)
    )


def adapters_in(facts: Facts) -> tuple[FittedAdapter, ...]:
    return tuple(
        FittedAdapter(
            name=one.get("name", ""),
            address=one.get("address", ""),
            kind=one.get("board_id") or one.get("hca_type", ""),
            firmware=single_spaced(one.get("firmware", "")) or None,
        )
        for one in facts.instances("network.adapter")
    )


def has_a_clique(facts: Facts) -> bool | None:
    """A GPU that is still joining, or has failed to, is left to the check `fabric`."""
    if not _is_read(facts, "gpu.fabric"):
        return None
    if cliques_by_gpu(facts):
        return True
    gpus, states = facts.instances("gpu.device"), facts.instances("gpu.state")
    is_joined_or_alone = all(
        one.get("state") == "not-supported" or has_joined(one)
        for one in facts.instances("gpu.fabric")
    )
    is_settled = not any("true" in (one.get("settling"), one.get("starting")) for one in states)
    has_mig = any(gpu.get("mig_enabled") == "true" for gpu in gpus)
    is_known = gpus and is_joined_or_alone and is_settled
    return False if is_known and not has_mig else None


def disks_in(facts: Facts) -> dict[Trait, int | None]:
    devices = facts.instances("pci.device")
    on_pci = [one for one in devices if one.get("class") == _NVME_CLASS]
    drives = sum((one.get("vendor"), one.get("device")) != _EBS for one in on_pci)
    # Every machine has some block device, so an empty list may only be a mount that is missing.
    if not (_is_read(facts, "storage.block") and facts.instances("storage.block")):
        has_none = devices and _is_read(facts, "pci.device") and not drives
        return {Trait.NVME: 0 if has_none else None, Trait.SSD: None, Trait.HDD: None}
    controllers, others = set(), Counter[Trait]()
    for disk in facts.instances("storage.block"):
        if nvme := _NVME.fullmatch(name := disk.get("name", "")):
            controllers.add(nvme["controller"])
        elif _OTHER_DISK.fullmatch(name):
            others[Trait.HDD if disk.get("rotational") == "1" else Trait.SSD] += 1
    # A pod's volume may be an NVMe controller too, but one that is reached over the network.
    drives = min(len(controllers), drives) if on_pci else len(controllers)
    return {Trait.NVME: drives, Trait.SSD: others[Trait.SSD], Trait.HDD: others[Trait.HDD]}
