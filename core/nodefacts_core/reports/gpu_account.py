"""One node's GPUs as PCI, NVML, the device plugin and the DRA driver each count them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nodefacts_core.base.text import integer
from nodefacts_core.facts.model import Facts
from nodefacts_core.kube.dra import GPU_DRIVER, DevicePool, DraObjects, SliceDevice
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.resources import GPU, UNIT, thousandths
from nodefacts_core.kube.syntax import NVIDIA


@dataclass(frozen=True, slots=True)
class GpuAccount:
    node: SchedulableNode
    pools: Sequence[DevicePool]
    # Empty unless a master has given them.
    facts: Facts

    @property
    def devices(self) -> list[SliceDevice]:
        return [device for pool in self.pools for device in pool.devices]

    @property
    def sliced(self) -> set[str]:
        """The physical GPUs in the slices. MIG devices overlap, so each counts as its parent."""
        return set(map(_physical, self.devices))

    @property
    def counted(self) -> int | None:
        """The physical GPUs that NVML has, by the facts or else by the labels."""
        if gpus := self.facts.instances("gpu.device"):
            return len(gpus)
        labels = self.node.labels
        # Under the MIG strategy `single`, gpu.count is of MIG devices.
        if "-MIG-" in labels.get(f"{GPU}.product", ""):
            return None
        return integer(labels.get(f"{GPU}.count", ""))

    @property
    def from_plugin(self) -> dict[str, int]:
        amounts = {
            name: thousandths(amount) // UNIT
            for name, amount in self.node.status.allocatable.items()
            if name in (GPU, f"{GPU}.shared") or name.startswith(f"{NVIDIA}mig-")
        }
        return {name: amount for name, amount in amounts.items() if amount}

    @property
    def is_short(self) -> bool:
        """The slices never count as short while a pool is being published, since more may come."""
        if not self.pools or not all(pool.is_complete for pool in self.pools):
            return False
        most = max(len(self.facts.instances("gpu.pci")), self.counted or 0)
        return len(self.sliced) < most

    def __str__(self) -> str:
        counts = {
            "PCI": len(self.facts.instances("gpu.pci")) or None,
            "NVML": self.counted,
            "allocatable": sum(self.from_plugin.values()),
            "ResourceSlices": len(self.sliced),
        }
        return ", ".join(f"{name} {count}" for name, count in counts.items() if count is not None)

    def missing(self) -> list[str]:
        """The GPUs that the slices lack, by the best source that can name them."""
        return list(self._named_by_facts()) or self._named_by_history() or self._named_by_gaps()

    def _named_by_facts(self) -> Iterator[str]:
        gpus = self.facts.instances("gpu.device")
        uuids = {one.get("index"): one.get("uuid") for one in self.facts.instances("gpu.identity")}
        for gpu in gpus:
            if (uuid := uuids.get(gpu.get("index"))) and uuid not in self.sliced:
                yield f"{uuid} at {gpu.get('pci_address', 'an unknown address')}"
        answering = {gpu.get("pci_address") for gpu in gpus}
        for card in self.facts.instances("gpu.pci"):
            if gpus and card.get("address") not in answering:
                yield f"the card at {card.get('address')}, which NVML does not list either"

    def _named_by_history(self) -> list[str]:
        earlier = {_physical(device) for pool in self.pools for device in pool.earlier}
        return sorted(earlier - self.sliced)

    def _named_by_gaps(self) -> list[str]:
        """The driver numbers its devices gpu-0, gpu-1 and so on."""
        found = [re.match(r"gpu-(?P<number>[0-9]{1,3})\b", one.name) for one in self.devices]
        numbers = {int(match["number"]) for match in found if match}
        usual = set(range(min(self.counted or 0, 1000)))
        if not all(found) or not numbers <= usual:
            return []
        return [f"gpu-{number}" for number in sorted(usual - numbers)]


def account_of(node: SchedulableNode, dra: DraObjects, facts: Facts | None) -> GpuAccount:
    pools = [pool for pool in dra.pools.get(node.name, ()) if pool.driver == GPU_DRIVER]
    return GpuAccount(node, pools, facts or Facts())


def _physical(device: SliceDevice) -> str:
    return device.attribute("parentUUID") or device.attribute("uuid") or device.name
