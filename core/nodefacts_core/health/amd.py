"""Faults of AMD's GPUs."""

from collections.abc import Iterator

from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.facts.model import MORE, Facts, Instance, SectionState
from nodefacts_core.health.checks import Fault, fault


def has_any(facts: Facts) -> bool:
    return bool(_on_pci(facts) or facts.instances("amd.card"))


def present(facts: Facts) -> list[str] | None:
    """Their addresses. None if that is not known, as under an agent that does not look."""
    section = facts.get("accelerator.device")
    if section is None or section.state is SectionState.UNKNOWN:
        return None
    if MORE in facts.unread("accelerator.device"):
        return None
    return [card.get("address", "?") for card in _on_pci(facts)]


def unreadable(facts: Facts) -> str:
    """Why their health is not known. Empty if it is."""
    cards = facts["amd.card"]
    if cards.state is SectionState.UNKNOWN:
        return cards.reason
    if cards.state is SectionState.ABSENT and _for_amdgpu(facts):
        return "the amdgpu driver has none of the AMD GPUs that are on PCI"
    return ""


def faults(facts: Facts) -> Iterator[Fault]:
    is_fresh = facts["amd.card"].state is SectionState.OK
    for card in facts.instances("amd.card"):
        if blocks := card.get("ras_uncorrectable"):
            detail = f"RAS has counted an uncorrectable error in {blocks[:100]}"
            yield fault("ras-uncorrected", card.get("address", "?"), detail, is_confirmed=is_fresh)


def _on_pci(facts: Facts) -> list[Instance]:
    return [card for card in facts.instances("accelerator.device") if card.get("vendor") == "amd"]


def _for_amdgpu(facts: Facts) -> list[Instance]:
    return [card for card in _on_pci(facts) if not is_vfio_driver(card.get("driver", ""))]
