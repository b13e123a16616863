"""Readings that are taken for unknown, since a failure to see gives them more often than truth."""

from collections.abc import Collection

from nodefacts_core.facts.catalog import NVML_FEATURES, SPECS
from nodefacts_core.facts.model import Facts, Feature, Section, SectionState, unknown
from nodefacts_core.labelers.nvidia.node_wide import is_passed_through, physical_gpus
from nodefacts_core.labelers.nvidia.state import NO_DEVICES, comes_from_pci
from nodefacts_core.node.outputs import OutputKey

_NO_PCI = unknown(
    "the PCI list is empty on a node that had PCI devices, so its labels stay; "
    "check how /sys is mounted"
)


def doubted(facts: Facts, owned: Collection[OutputKey], reads_pci: bool) -> Facts:
    """A node's facts, with the sections that cannot be believed made unknown."""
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
    if lists_none and not all(map(is_passed_through, physical_gpus(facts))):
        return Facts(facts | dict.fromkeys(NVML_FEATURES, unknown(NO_DEVICES)))
    return facts


def excess(name: str, feature: Feature) -> str:
    """Why a section is too large to be used. Empty if it is not."""
    most = SPECS[name].most_entries if name in SPECS else None
    parts = (feature.flags, feature.attributes, feature.instances, feature.unread)
    entries = sum(len(part or ()) for part in parts)
    if most is None or entries <= most:
        return ""
    return f"it has {entries:,} entries, and the limit is {most:,}; its labels stay as they are"


def _is_empty(section: Section) -> bool:
    feature = section.feature
    return section.state is not SectionState.UNKNOWN and not (
        feature and (feature.instances or feature.unread)
    )
