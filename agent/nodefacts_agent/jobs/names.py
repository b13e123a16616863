"""The names that device plugins and DRA drivers give to a card, or to a part of one."""

import re
from typing import NamedTuple

from nodefacts_agent.host.reader import Host
from nodefacts_agent.jobs.kubelet import Holding
from nodefacts_agent.nvml.features import sysfs_address
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.sources import pci
from nodefacts_agent.sources.amd.kfd import cards_by_render_node

AMD_PARTITION = "amdgpu_xcp_"
_PLATFORM = "sys/devices/platform"
# GKE's plugin names a GPU by its device file. A GPU instance and a replica may follow.
_OF_GKE = r"(?P<gpu>nvidia[0-9]+)(?:/gi(?P<instance>[0-9]{1,4}))?(?:/vgpu[0-9]+)?"
# NVIDIA's DRA driver names a GPU by the number of that file too.
_OF_DRA = r"gpu-(?P<minor>[0-9]+)(?:-mig-.*)?"


class Part(NamedTuple):
    address: str
    # The id of a GPU instance of MIG. None is the whole card.
    instance: int | None = None


class DeviceNames:
    """It keeps the names of a card that has stopped answering, since that is when they matter."""

    def __init__(self) -> None:
        self._parts: dict[str, Part] = {}

    def learn_nvidias(self, reading: Reading) -> None:
        for gpu in reading.devices:
            if not (gpu.pci_bus_id and gpu.uuid):
                continue
            address = sysfs_address(gpu.pci_bus_id)
            parts = {gpu.uuid: Part(address)}
            if gpu.minor is not None:
                parts[f"nvidia{gpu.minor}"] = Part(address)
            migs = gpu.mig.devices if gpu.mig else ()
            parts |= {mig.uuid: Part(address, mig.gi_id) for mig in migs if mig.uuid}
            # A GPU that is failing may answer only some questions, so that replaces nothing.
            if not any(code != "NOT_SUPPORTED" for code in gpu.errors.values()):
                self._parts = {n: one for n, one in self._parts.items() if one.address != address}
            self._parts |= parts

    def learn_amds(self, host: Host) -> None:
        """Each partition but a card's first is a platform device, which has a render node."""
        cards = cards_by_render_node(host)
        for name in host.names_if_any(_PLATFORM):
            if name.startswith(AMD_PARTITION):
                for node in cards.keys() & host.names_if_any(f"{_PLATFORM}/{name}/drm"):
                    self._parts[name] = Part(cards[node])

    def part_of(self, holding: Holding) -> Part | None:
        if holding.driver:
            named = re.fullmatch(_OF_DRA, holding.device)
            is_nvidias = holding.driver == "gpu.nvidia.com"
            return self._parts.get(f"nvidia{named['minor']}") if named and is_nvidias else None
        # NVIDIA's plugin numbers the replicas of a shared device.
        device, _, _replica = holding.device.partition("::")
        if (named := re.fullmatch(_OF_GKE, device)) and (gpu := self._parts.get(named["gpu"])):
            return gpu._replace(instance=int(named["instance"])) if named["instance"] else gpu
        return Part(device) if re.fullmatch(pci.ADDRESS, device) else self._parts.get(device)

    def migs_of(self, part: Part) -> list[str]:
        """Returns the UUIDs of the MIG devices in a GPU instance."""
        if part.instance is None:
            return []
        return sorted(name for name, one in self._parts.items() if one == part)
