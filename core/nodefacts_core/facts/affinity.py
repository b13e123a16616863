"""How far apart two devices are on PCI, in the terms of `nvidia-smi topo`."""

from collections import Counter
from enum import StrEnum

from nodefacts_core.facts.devices import is_guest
from nodefacts_core.facts.memo import Memo, TracedFacts
from nodefacts_core.facts.model import ABSENT, Facts, Feature, Instance, Section, ok, unknown

_AFFINITIES: Memo[Section] = Memo(200)
# Every pair is compared, so a node's facts must not be able to make that costly.
_MOST_DEVICES = 64
# These reach the NIC through the processor's own link, of which PCI shows nothing.
_GRACE = ("GH200", "GB200", "GB300")


class Distance(StrEnum):
    """The distances are listed from the nearest to the farthest."""

    PIX = "PIX"
    PXB = "PXB"
    PHB = "PHB"
    NODE = "NODE"
    SYS = "SYS"
    UNKNOWN = "unknown"


MEANINGS = {
    Distance.PIX: "one PCIe switch is directly above both",
    Distance.PXB: "they share a switch further up",
    Distance.PHB: "they share only the root complex",
    Distance.NODE: "they share only a NUMA node",
    Distance.SYS: "they are on different NUMA nodes",
    Distance.UNKNOWN: "the machine does not show where they are",
}
# As far as NCCL uses GPUDirect RDMA by default.
NEAR = (Distance.PIX, Distance.PXB)


def distance(one: Instance, other: Instance, facts: Facts) -> Distance:
    """A `pci_path` is the root complex and then each bridge above the device."""
    root, *bridges = one.get("pci_path", "").split("/")
    other_root, *other_bridges = other.get("pci_path", "").split("/")
    # A real card has at least a root port above it.
    if not bridges or not other_bridges:
        return Distance.UNKNOWN
    shared = 0
    for bridge, other_bridge in zip(bridges, other_bridges, strict=False):
        if root != other_root or bridge != other_bridge:
            break
        shared += 1
    if shared:
        # Below a switch's upstream port, each device has one downstream port of its own.
        is_direct = max(len(bridges), len(other_bridges)) - shared <= 1
        return Distance.PIX if is_direct else Distance.PXB
    # A hypervisor may pass a real switch on to its guest, but the roots are made up.
    if is_guest(facts):
        return Distance.UNKNOWN
    return Distance.PHB if root == other_root else _across_roots(one, other, facts)


def _across_roots(one: Instance, other: Instance, facts: Facts) -> Distance:
    nodes = {one.get("numa_node", "-1"), other.get("numa_node", "-1")}
    if "-1" not in nodes:
        return Distance.NODE if len(nodes) == 1 else Distance.SYS
    has_one_node = facts.attributes("memory.numa").get("node_count") == "1"
    return Distance.NODE if has_one_node else Distance.UNKNOWN


def devices_of(facts: Facts) -> tuple[list[Instance], list[Instance]]:
    """The accelerators and the RDMA adapters."""
    gpus, nics = facts.instances("accelerator.device"), facts.instances("network.adapter")
    return list(gpus[:_MOST_DEVICES]), list(nics[:_MOST_DEVICES])


def affinity_of(facts: Facts) -> Section:
    return _AFFINITIES.result(facts, _section)


def _section(facts: Facts) -> Section:
    feature = affinity(traced := TracedFacts(facts))
    if blind := next((facts[name] for name in traced.read if facts[name].blind), None):
        return unknown(blind.reason, pending=True)
    return ok(feature) if feature else ABSENT


def affinity(facts: Facts) -> Feature | None:
    """`accelerator.affinity`. Of adapters that are equally near, the GPUs take turns."""
    gpus, nics = devices_of(facts)
    if not gpus or not nics:
        return None
    order, instances = list(Distance), []
    taken: Counter[int] = Counter()
    for gpu in gpus:
        distances = [distance(gpu, nic, facts) for nic in nics]
        best = min(range(len(nics)), key=lambda n: (order.index(distances[n]), taken[n]))
        taken[best] += 1
        found = {"address": gpu.get("address", ""), "distance": distances[best].value}
        if distances[best] is not Distance.UNKNOWN:
            found |= {
                "nic": nics[best].get("name", ""),
                "nic_address": nics[best].get("address", ""),
            }
        instances.append(found | {"gpudirect": _gpudirect(gpu, distances)})
    return Feature(instances=instances)


def _gpudirect(gpu: Instance, distances: list[Distance]) -> str:
    if any(found in NEAR for found in distances):
        return "true"
    if Distance.UNKNOWN in distances or gpu.get("model") in _GRACE:
        return "unknown"
    return "false"
