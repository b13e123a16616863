"""Faults of PCIe links. Only the width is judged, since an idle card lowers its speed."""

from collections.abc import Iterator
from typing import NamedTuple

from nodefacts_core.base.text import integer
from nodefacts_core.facts.model import Facts, Instance
from nodefacts_core.health.checks import Component, Fault, fault
from nodefacts_core.health.gpus import device_of

_COMPONENTS = {component.value: component for component in Component}


class _Link(NamedTuple):
    component: Component
    width: int
    widest: int


def pcie_faults(facts: Facts) -> Iterator[Fault]:
    # sysfs knows the slot too, so what it says replaces what NVML does.
    links = {}
    for gpu in facts.instances("gpu.state"):
        if link := _link(Component.GPU, gpu):
            links[device_of(gpu)] = link
    for card in facts.instances("health.pci"):
        device, component = card.get("device", ""), _COMPONENTS.get(card.get("component", ""))
        if component and (link := _link(component, card)):
            links[device] = link
        if component and (severity := card.get("aer")):
            yield fault("pcie-aer", device, f"it has had a {severity} PCIe error", component)

    # A guest sees the card's real link under a made-up slot, so there only like cards can tell.
    is_guest = facts.attributes("cpu.model").get("hypervisor", "none") != "none"
    best: dict[tuple[Component, int], int] = {}
    for link in links.values():
        kind = (link.component, link.widest)
        best[kind] = max(best.get(kind, 0), link.width)
    for device, link in links.items():
        expected = min(link.widest, best[link.component, link.widest]) if is_guest else link.widest
        if link.width < expected:
            detail = f"its PCIe link is x{link.width}, and could be x{expected}"
            yield fault("pcie-width", device, detail, link.component)


def _link(component: Component, card: Instance) -> _Link | None:
    width, widest = integer(card.get("link_width", "")), integer(card.get("max_link_width", ""))
    return _Link(component, width, widest) if width and widest else None
