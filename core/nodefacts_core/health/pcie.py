"""Faults of PCIe links, from each card up to the root."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from nodefacts_core.facts.model import Facts, SectionState
from nodefacts_core.health.checks import Component
from nodefacts_core.health.faults import PCI, Fault, Finding, Weight, finding
from nodefacts_core.health.life import Signal
from nodefacts_core.health.sections import Card, GpuState, PcieLink
from nodefacts_core.health.waits import Wait

# These reach the processor over NVLink-C2C, and show a placeholder for their PCIe link. The last
# is the GB10's PCI id, which stands for a model that has no short name.
_ON_C2C = ("GH200", "GB200", "GB300", "GB10", "2e12")
# How each check words a link's number.
_UNITS = {"pcie-width": "x{:g}", "pcie-speed": "{:g} GT/s"}
_UPLINK = "uplink"


class _Link(NamedTuple):
    component: Component
    # It is the same for like cards.
    model: str
    pcie: PcieLink


class PcieHealth:
    def __init__(
        self, facts: Facts, cards: Mapping[str, Card], gpus: Iterable[GpuState], is_guest: bool
    ) -> None:
        self._is_read = facts["health.pci"].state is not SectionState.UNKNOWN
        self._cards, self._is_guest = cards if self._is_read else {}, is_guest
        self._links = _own_links(facts, self._cards, list(gpus))
        self.faults: list[Finding] = []
        if "max_link_width" in facts.unread("gpu.state"):
            # A recording does not show the slot, so a card that is unlike its twins is only a hint.
            narrow = self._reduced("pcie-width", are_slots_known=False)
            self.faults += (found._replace(weight=Weight.HINT) for found in narrow)
        elif self._is_read:
            # A guest sees the card's real link under a made-up slot, so only like cards can tell.
            self.faults += (one for check in _UNITS for one in self._reduced(check, not is_guest))
        self.faults += (one for pair in self._cards.items() for one in self._of_card(*pair))

    def without_finding(self, fault: Fault) -> Signal:
        if not self._is_read:
            return Signal.UNREADABLE
        card = self._cards.get(fault.device)
        if fault.check == "gpu-lost":
            # A card that has left PCI is missed by the baseline instead.
            return Signal.CLEAN if card is None or card.width else Signal.OUT_OF_VIEW
        if card is None:
            return Signal.CLEAN
        # An error is in the facts only for a while, and it counts until the next boot.
        is_clean = fault.check in _UNITS and not card.is_unreachable and not card.has_no_lanes
        return Signal.CLEAN if is_clean else Signal.OUT_OF_VIEW

    def _of_card(self, device: str, card: Card) -> Iterator[Finding]:
        if card.component is None:
            return
        if card.aer:
            found = finding(PCI, "pcie-aer", device, f"it has had a {card.aer} PCIe error")
            yield found.changed(component=card.component)
        if card.is_unreachable and card.component is Component.GPU:
            # A card reads so for a moment during a reset of its bus.
            detail = f"the GPU at {device} is listed on PCI, and does not answer there"
            yield finding(PCI, "gpu-lost", device, detail).changed(wait=Wait.CONFIRM)
        if card.uplink is None or self._is_guest:
            return
        for check, link in (("pcie-width", card.uplink.width), ("pcie-speed", card.uplink.speed)):
            if link and link.now < link.most:
                detail = f"the PCIe link above it, {card.uplink.ends}, {_words(check, link)}"
                found = finding(PCI, check, device, detail)
                yield found.changed(component=card.component, subject=_UPLINK)

    def _reduced(self, check: str, are_slots_known: bool) -> Iterator[Finding]:
        links = self._links[check]
        best: dict[tuple[Component, str, float], float] = {}
        for component, model, (now, most) in links.values():
            best[component, model, most] = max(best.get((component, model, most), 0), now)
        for device, (component, model, (now, most)) in links.items():
            expected = most if are_slots_known else min(most, best[component, model, most])
            if now < expected:
                detail = f"its PCIe link {_words(check, PcieLink(now, expected))}"
                yield finding(PCI, check, device, detail).changed(component=component)


def _words(check: str, link: PcieLink) -> str:
    return f"is {_UNITS[check].format(link.now)}, and could be {_UNITS[check].format(link.most)}"


def _own_links(
    facts: Facts, cards: Mapping[str, Card], gpus: list[GpuState]
) -> dict[str, dict[str, _Link]]:
    """Returns the link of each card, by check. The agent sends no speed that falls when idle."""
    widths = {gpu.device: _Link(Component.GPU, gpu.model, gpu.pcie) for gpu in gpus if gpu.pcie}
    speeds = {}
    for device, card in cards.items():
        # sysfs knows the slot too, so what it says replaces what NVML does.
        if card.component and card.width:
            widths[device] = _Link(card.component, card.model, card.width)
        if card.component and card.speed:
            speeds[device] = _Link(card.component, card.model, card.speed)
    on_c2c = {gpu.device for gpu in gpus if gpu.is_on_c2c or _is_c2c_model(gpu.model)}
    for one in facts.instances("accelerator.device"):
        if _is_c2c_model(one.get("model", "")):
            on_c2c.add(one.get("address", ""))
    widths = {device: link for device, link in widths.items() if device not in on_c2c}
    return {"pcie-width": widths, "pcie-speed": speeds}


def _is_c2c_model(name: str) -> bool:
    return any(word in _ON_C2C for word in name.split())
