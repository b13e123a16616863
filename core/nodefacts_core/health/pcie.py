"""Faults of PCIe links. Only the width is judged, since an idle card lowers its speed."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from nodefacts_core.facts.model import Facts, SectionState
from nodefacts_core.health.checks import Component
from nodefacts_core.health.faults import PCI, Fault, Finding, finding
from nodefacts_core.health.life import Signal
from nodefacts_core.health.sections import Card, GpuState, PcieLink


class _Link(NamedTuple):
    component: Component
    pcie: PcieLink


class PcieHealth:
    def __init__(self, facts: Facts, cards: Mapping[str, Card], gpus: Iterable[GpuState]) -> None:
        self._is_read = facts["health.pci"].state is not SectionState.UNKNOWN
        self._cards = cards if self._is_read else {}
        # sysfs knows the slot too, so what it says replaces what NVML does.
        self._links = {gpu.device: _Link(Component.GPU, gpu.pcie) for gpu in gpus if gpu.pcie}
        for device, card in self._cards.items():
            if card.component and card.pcie:
                self._links[device] = _Link(card.component, card.pcie)
        is_guest = facts.attributes("cpu.model").get("hypervisor", "none") != "none"
        self.faults = [*self._errors(), *self._narrow_links(is_guest)] if self._is_read else []

    def without_finding(self, fault: Fault) -> Signal:
        if not self._is_read:
            return Signal.UNREADABLE
        if fault.device not in self._cards:
            return Signal.CLEAN
        # An error is in the facts only for a while, and it counts until the next boot.
        is_clean = fault.check == "pcie-width" and fault.device in self._links
        return Signal.CLEAN if is_clean else Signal.OUT_OF_VIEW

    def _errors(self) -> Iterator[Finding]:
        for device, card in self._cards.items():
            if card.component and card.aer:
                found = finding(PCI, "pcie-aer", device, f"it has had a {card.aer} PCIe error")
                yield found.changed(component=card.component)

    def _narrow_links(self, is_guest: bool) -> Iterator[Finding]:
        best: dict[tuple[Component, int], int] = {}
        for component, (width, widest) in self._links.values():
            best[component, widest] = max(best.get((component, widest), 0), width)
        for device, (component, (width, widest)) in self._links.items():
            # A guest sees the card's real link under a made-up slot, so only like cards can tell.
            expected = min(widest, best[component, widest]) if is_guest else widest
            if width < expected:
                detail = f"its PCIe link is x{width}, and could be x{expected}"
                yield finding(PCI, "pcie-width", device, detail).changed(component=component)
