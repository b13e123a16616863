"""Readings that are taken for unknown, since a failure to see gives them more often than truth."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from nodefacts_core.facts.catalog import NVML_FEATURES, SPECS
from nodefacts_core.facts.devices import NO_DEVICES, is_for_nvml, physical_gpus
from nodefacts_core.facts.model import Facts, Feature, Section, SectionState, unknown
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.labelers import accelerators, rdma
from nodefacts_core.labelers.amd.labeler import AMD, BETA
from nodefacts_core.labelers.base import built_in_keys
from nodefacts_core.labelers.gaudi import HABANA
from nodefacts_core.labelers.nvidia.state import comes_from_pci
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.ownership import Ownership
from nodefacts_core.planning.policy import Policy

_NO_PCI = unknown(
    "the PCI list is empty on a node that had PCI devices, so its labels stay; "
    "check how /sys is mounted"
)
# The features whose devices are found on PCI, each with the labels that it gives.
_FOUND_ON_PCI = {
    "accelerator.device": (accelerators.PREFIX, HABANA),
    "amd.card": (AMD, BETA),
    "amd.gpu": (AMD, BETA),
    "network.adapter": (accelerators.GPUDIRECT,),
    "network.driver": (rdma.MOFED,),
}


class _Listing(NamedTuple):
    """A folder of sysfs that has entries on every machine which has certain labels."""

    folder: str
    features: tuple[str, ...]
    label_prefix: str


_LISTINGS = (
    _Listing("/sys/block", ("storage.block",), "storage-"),
    _Listing("/sys/class/net", ("network.device", "network.virtual"), "network-"),
    _Listing("/sys/bus/node/devices", ("memory.numa",), "memory-numa"),
)


def believed_facts(report: Facts, policy: Policy, owned: Ownership) -> Facts:
    """What labels, health and groups are all made from."""
    return doubted(policy.own_facts(report), owned, policy.discovers)


def doubted(facts: Facts, owned: Ownership, is_read: Callable[[str], bool]) -> Facts:
    """A node's facts, with the sections that cannot be believed made unknown.

    An agent doubts a list that becomes empty too, but forgets when it restarts. The Node's labels
    do not.
    """
    for listing in _LISTINGS:
        is_empty = all(is_read(name) and _lists_nothing(facts, name) for name in listing.features)
        if is_empty and built_in_keys(owned, FEATURE + listing.label_prefix):
            why = f"{listing.folder} is empty, so its labels stay; check how /sys is mounted"
            facts = Facts(facts | dict.fromkeys(listing.features, unknown(why)))
    facts = _with_gpus_doubted(facts, owned.keys, is_read("pci.device"))
    if facts["pci.device"].state is SectionState.UNKNOWN:
        for name, prefixes in _FOUND_ON_PCI.items():
            is_absent = facts[name].state is SectionState.ABSENT
            if is_absent and is_read(name) and built_in_keys(owned, prefixes):
                facts = Facts(facts | {name: _NO_PCI})
    return facts


def _lists_nothing(facts: Facts, name: str) -> bool:
    if name == "memory.numa":
        return facts.attributes(name).get("node_count") == "0"
    return _is_empty(facts[name])


def _with_gpus_doubted(facts: Facts, owned: Collection[OutputKey], reads_pci: bool) -> Facts:
    if reads_pci and _is_empty(facts["pci.device"]) and any(map(comes_from_pci, owned)):
        blind = ["pci.device"]
        if _is_empty(facts["gpu.pci"]):
            blind.append("gpu.pci")
            # An agent that sees no card takes a missing NVML for no fault.
            if _is_empty(facts["gpu.device"]):
                blind += NVML_FEATURES
        return Facts(facts | dict.fromkeys(blind, _NO_PCI))
    nvml = facts["gpu.device"]
    lists_none = (
        nvml.state is SectionState.OK and _is_empty(nvml) and not facts.instances("gpu.lost")
    )
    if lists_none and any(map(is_for_nvml, physical_gpus(facts))):
        return Facts(facts | dict.fromkeys(NVML_FEATURES, NO_DEVICES))
    return facts


def excess(name: str, feature: Feature) -> str:
    """Says why a section is too large to be used, if it is."""
    most = SPECS[name].most_entries if name in SPECS else None
    parts = (feature.flags, feature.attributes, feature.instances, feature.unread)
    entries = sum(len(part or ()) for part in parts)
    if most is None or entries <= most:
        return ""
    return (
        f"it has {entries:,} entries, and the limit is {most:,}; the labels that come from it "
        "stay as they are"
    )


def _is_empty(section: Section) -> bool:
    feature = section.feature
    return section.state is not SectionState.UNKNOWN and not (
        feature and (feature.instances or feature.unread)
    )
