"""Faults of RDMA ports. Only a port that has been up can be down: others may have no cable."""

from collections.abc import Collection, Iterator, Mapping

from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.facts.model import MORE, Facts, SectionState
from nodefacts_core.health.baseline import Counts
from nodefacts_core.health.checks import CHECKS, Component
from nodefacts_core.health.faults import LONGEST_NAME, PORTS, Fault, Finding, Weight, finding
from nodefacts_core.health.life import Signal
from nodefacts_core.health.record import Device
from nodefacts_core.health.sections import Boot, Card, Link, Port, ports_of
from nodefacts_core.health.vendor import Unreadable, outage_of
from nodefacts_core.health.waits import Wait


class PortsHealth:
    """One reading of a node's ports. Like nodes share it."""

    def __init__(self, facts: Facts, cards: Mapping[str, Card]) -> None:
        section = facts["health.port"]
        self.has_ports = bool(facts.instances("health.port"))
        self.is_read = section.state is not SectionState.UNKNOWN
        self.listed = ports_of(facts) if self.is_read else {}
        self.is_training = any(port.is_training for port in self.listed.values())
        self.unreadable: Unreadable | None = None
        if section.state is not SectionState.OK:
            why = section.reason or "the host shows no RDMA adapter now"
            self.unreadable = Unreadable(outage_of(section), why)
        self._cards = cards
        self._are_cards_known = facts["health.pci"].state is SectionState.OK
        self._are_cards_known &= MORE not in facts.unread("health.pci")

    def identities(self, facts: Facts) -> dict[str, Device]:
        links = facts.instances("network.infiniband")
        by_name = {(link.get("name"), link.get("port")): link for link in links}
        return {
            key: Device(
                uuid=link.get("node_guid", "")[:LONGEST_NAME],
                kind=link.get("link_layer", "")[:LONGEST_NAME],
            )
            for key, port in self.listed.items()
            if (link := by_name.get((port.adapter, port.number)))
        }

    def faults(self, had: Counts, boot: Boot, may_be_moved: Collection[str]) -> Iterator[Finding]:
        """`may_be_moved` names the ports for which another has come up, and has yet to last."""
        if not self.is_read:
            return
        for key, rate in had.items():
            if port := self.listed.get(key):
                found = _against_the_past(port, rate)
            else:
                found = self._unlisted(key)
            if found and (self.is_training or boot.is_starting):
                yield found._replace(weight=Weight.HINT)
            elif found and key in may_be_moved and found.fault.check != "port-down":
                yield found.changed(wait=Wait.CONFIRM)
            elif found:
                yield found
        for port in self.listed.values():
            for check, is_raised in port.flags.items():
                if is_raised:
                    detail = f"{port.title} {CHECKS[check].words}"
                    yield _finding(check, port.device, port.number, detail)

    def without_finding(self, fault: Fault, had: Counts) -> Signal:
        key = f"{fault.device}/{fault.subject}"
        if not self.is_read:
            return Signal.UNREADABLE
        port = self.listed.get(key)
        if key not in had and (port is None or CHECKS[fault.check].is_of_baseline):
            return Signal.REPAIRED
        if fault.check == "port-hidden":
            return Signal.CLEAN
        if port is None:
            return Signal.OUT_OF_VIEW
        # An adapter that is back with its port down is not mended yet.
        is_unproven = CHECKS[fault.check].is_of_baseline and port.link is not Link.UP
        if is_unproven or (fault.check == "port-rate" and not port.rate):
            return Signal.UNREADABLE
        return Signal.CLEAN

    def _unlisted(self, key: str) -> Finding | None:
        device, _, number = key.rpartition("/")
        if (card := self._cards.get(device)) is None:
            # Only PCI can show that a card has gone. With no adapter at all, the driver may have.
            is_certain = self._are_cards_known if ":" in device else bool(self.listed)
            detail = f"port {number} was active, and its adapter is gone"
            found = _finding("port-missing", device, number, detail)
            return found if is_certain else found._replace(weight=Weight.HINT)
        if self.listed and not card.driver:
            # Other adapters work, so their driver is loaded, and has given this card up. It also
            # has none for a moment on its way to vfio.
            detail = f"port {number} was active, and its card now has no driver"
            return _finding("port-missing", device, number, detail).changed(wait=Wait.CONFIRM)
        if is_vfio_driver(card.driver):
            return None
        detail = f"port {number} was active, and its card is on PCI but has no RDMA device"
        return _finding("port-hidden", device, number, detail)


def _against_the_past(port: Port, rate: int) -> Finding | None:
    if port.link is not Link.UP:
        detail = f"{port.title} was active, and is now {port.state or 'in no known state'}"
        found = _finding("port-down", port.device, port.number, detail)
        if port.link is Link.UNREADABLE:
            return found._replace(weight=Weight.HINT)
        return found.changed(wait=Wait.PORT if port.link is Link.DROPPED else Wait.NONE)
    if 0 < port.rate < rate:
        detail = f"{port.title} runs at {port.written_rate} Gb/s, and once ran at {rate}"
        return _finding("port-rate", port.device, port.number, detail)
    return None


def _finding(check: str, device: str, number: str, detail: str) -> Finding:
    return finding(PORTS, check, device, detail).changed(component=Component.NIC, subject=number)
