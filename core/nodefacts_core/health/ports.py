"""Faults of RDMA ports. A port that was never up and has no signal may just have no cable."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from nodefacts_core.base.text import count
from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.facts.devices import slot_of
from nodefacts_core.facts.model import MORE, Facts, SectionState
from nodefacts_core.health.baseline import Baseline, Counts
from nodefacts_core.health.checks import CHECKS, Component, Level
from nodefacts_core.health.faults import LONGEST_NAME, PORTS, Fault, Finding, Weight, finding
from nodefacts_core.health.life import Signal
from nodefacts_core.health.record import Device
from nodefacts_core.health.sections import Boot, Card, Link, Port, RdmaFunction, ports_of
from nodefacts_core.health.vendor import Outage, Unreadable, outage_of
from nodefacts_core.health.waits import Wait

# This is the PCI class with which such a card's model starts.
_ETHERNET = "0200"
# The PCI class, vendor and device with which RDMA cards start: any for InfiniBand, and the Ethernet
# cards of Mellanox, Pensando, Broadcom's Thor and Amazon's EFA. Every machine has some other NIC.
_RDMA_CARDS = ("0207:", "0200:15b3:", "0200:1dd8:", "0200:14e4:17", "0200:1d0f:efa")


class PortsHealth:
    """One reading of a node's ports. Like nodes share it."""

    def __init__(self, facts: Facts, cards: Mapping[str, Card], is_guest: bool) -> None:
        section = facts["health.port"]
        self.has_ports = bool(facts.instances("health.port"))
        self.is_read = section.state is not SectionState.UNKNOWN
        self.listed = ports_of(facts) if self.is_read else {}
        self.is_training = any(port.is_training for port in self.listed.values())
        self.unreadable: Unreadable | None = None
        if section.state is not SectionState.OK:
            why = section.reason or "the host shows no RDMA adapter now"
            self.unreadable = Unreadable(outage_of(section), why)
        self._cards, self._is_guest = cards, is_guest
        # The adapters that have a port now, and those that serve no job.
        self._working = {port.device for port in self.listed.values()}
        self._working_twins = Counter(cards[one].model for one in self._working & cards.keys())
        self.left_out = {device for device, card in cards.items() if card.has_other_role}
        self._are_cards_known = facts["health.pci"].state is SectionState.OK
        self._are_cards_known &= MORE not in facts.unread("health.pci")
        accounted_for = self._working | self.left_out
        # These show no port, and may well work: for a pod, for a guest, or once a driver is loaded.
        self.unseen_cards = [
            device
            for device, card in cards.items()
            if card.component is Component.NIC and device not in accounted_for
            if card.model.startswith(_RDMA_CARDS) or not card.model
            if not self._death_of(card) and card.rdma_function is not RdmaFunction.DISABLED
        ]
        self.lacks_a_driver = not self.has_ports or any(
            map(self._awaits_its_driver, self.unseen_cards)
        )

    def identities(self, facts: Facts) -> dict[str, Device]:
        links = facts.instances("network.infiniband")
        by_name = {(link.get("name"), link.get("port")): link for link in links}
        adapters = facts.instances("network.adapter")
        firmware = {adapter.get("name"): adapter.get("firmware", "") for adapter in adapters}
        return {
            key: Device(
                uuid=link.get("node_guid", "")[:LONGEST_NAME],
                kind=link.get("link_layer", "")[:LONGEST_NAME],
                firmware=firmware.get(port.adapter, "")[:LONGEST_NAME],
                name=port.adapter[:LONGEST_NAME],
            )
            for key, port in self.listed.items()
            if (link := by_name.get((port.adapter, port.number)))
        }

    def faults(
        self, baseline: Baseline, boot: Boot, may_be_moved: Collection[str]
    ) -> Iterator[Finding]:
        """`may_be_moved` names the ports for which another has come up, and has yet to last."""
        if not self.is_read:
            return
        findings = list(self._of_baseline(baseline.ports))
        if not baseline.is_accepted:
            findings += (*self._stuck(baseline), *self._dead_beside_twins(baseline))
        for found in findings:
            key = f"{found.fault.device}/{found.fault.subject}"
            if self.is_training or boot.is_starting:
                yield found._replace(weight=Weight.HINT)
            elif key in may_be_moved and found.fault.wait is Wait.NONE:
                yield found.changed(wait=Wait.CONFIRM)
            else:
                yield found
        for port in self.listed.values():
            for check, is_raised in port.flags.items():
                if is_raised:
                    detail = f"{port.title} {CHECKS[check].words}"
                    yield _finding(check, port.device, port.number, detail)

    def works(self, device: str, baseline: Baseline) -> Signal:
        """Says whether a card works of which its driver has logged a failure. PRESENT is a no."""
        card = self._cards.get(device)
        if self.unreadable and self.unreadable.outage is Outage.NOT_RECORDED:
            return Signal.PRESENT
        if not (self.is_read and self._are_cards_known):
            return Signal.UNREADABLE
        # A card that is not listed is a virtual function, or is missed by the baseline.
        if card is None or card.has_other_role or is_vfio_driver(card.driver):
            return Signal.OUT_OF_VIEW
        if ports := [port for port in self.listed.values() if port.device == device]:
            return Signal.CLEAN if any(port.is_answering for port in ports) else Signal.PRESENT
        if self._is_run_without_ports(card):
            return Signal.CLEAN
        # An Ethernet card may never have been meant for RDMA. In a guest it may be the cloud's, and
        # on an older kernel nothing shows whether it runs.
        is_plain = card.model.startswith(_ETHERNET) and device not in _adapters_in(baseline)
        is_doubtful = self._is_guest or (card.driver and card.rdma_function is RdmaFunction.UNKNOWN)
        if is_plain and is_doubtful and not self._working_twins[card.model]:
            return Signal.OUT_OF_VIEW
        return Signal.PRESENT

    def _is_run_without_ports(self, card: Card) -> bool:
        is_run = card.rdma_function in (RdmaFunction.PRESENT, RdmaFunction.DISABLED)
        return is_run and not self._death_of(card)

    def without_finding(self, fault: Fault, baseline: Baseline) -> Signal:
        key, had = f"{fault.device}/{fault.subject}", baseline.ports
        if not self.is_read:
            return Signal.UNREADABLE
        if fault.device in self.left_out:
            return Signal.REPAIRED
        if self._awaits_its_driver(fault.device):
            return Signal.NO_DRIVER
        if not fault.subject:
            # It is of an adapter whose ports have never been seen.
            card = self._cards.get(fault.device)
            is_run = card is not None and self._is_run_without_ports(card)
            return Signal.CLEAN if is_run or fault.device in self._working else Signal.OUT_OF_VIEW
        port = self.listed.get(key)
        if port is None and key not in had and not CHECKS[fault.check].is_of_baseline:
            return Signal.REPAIRED
        if fault.check == "port-hidden":
            return Signal.CLEAN
        if port is None:
            return Signal.OUT_OF_VIEW
        # An adapter that is back with its port down is not mended yet.
        is_unproven = CHECKS[fault.check].is_of_baseline and port.link is not Link.UP
        if is_unproven or (fault.check == "port-rate" and not port.rate):
            return Signal.UNREADABLE
        is_blind = fault.check == "port-symbol-errors" and port.is_counter_blind
        return Signal.UNREADABLE if is_blind else Signal.CLEAN

    def _awaits_its_driver(self, device: str) -> bool:
        """A pod may bring the adapters' driver, so no taint must keep that pod away."""
        card = self._cards.get(device)
        return card is not None and not (self._is_driver_loaded(card) or self._death_of(card))

    def _is_driver_loaded(self, card: Card) -> bool:
        """A working adapter shows that, unless it is known to be another vendor's."""
        vendors = {self._cards[one].vendor if one in self._cards else "" for one in self._working}
        return any(card.vendor == vendor or not (card.vendor and vendor) for vendor in vendors)

    def _of_baseline(self, had: Counts) -> Iterator[Finding]:
        for key, rate in had.items():
            port = self.listed.get(key)
            if found := _against_the_past(port, rate) if port else self._unlisted(key):
                yield found

    def _stuck(self, baseline: Baseline) -> Iterator[Finding]:
        """A signal shows that a port has a cable, although it has never been active."""
        for key, port in self.listed.items():
            # An older agent, which sends no model, also lists the ports that manage NVSwitches.
            may_be_for_switches = port.device in self._cards and not self._cards[port.device].model
            if port.is_stuck and key not in baseline.ports and not may_be_for_switches:
                detail = f"{port.title} has a link, and stays {port.state}"
                found = _finding("port-down", port.device, port.number, detail)
                yield found.changed(wait=Wait.PORT)

    def _dead_beside_twins(self, baseline: Baseline) -> Iterator[Finding]:
        remembered, working = _adapters_in(baseline), self._working_twins
        dead = {
            device: (card.model, death)
            for device, card in self._cards.items()
            if card.model and working[card.model] and device not in self._working
            if (death := self._death_of(card))
        }
        for device, (model, death) in dead.items():
            if device in remembered:
                continue
            detail = f"the card {death}, while the node has {count(working[model], 'working twin')}"
            found = _finding("port-missing", device, "", detail).changed(wait=Wait.CONFIRM)
            # Where most such cards are unused, somebody has meant that.
            is_odd_one = sum(other == model for other, _ in dead.values()) <= working[model]
            yield found if is_odd_one else found.changed(level=Level.WARN)

    def _death_of(self, card: Card) -> str:
        """Says how a card that has no RDMA device shows that it is dead, if it does."""
        if card.has_other_role or is_vfio_driver(card.driver):
            return ""
        # A guest's virtual function never has any lanes.
        if card.is_unreachable or (card.has_no_lanes and not self._is_guest):
            return "does not answer on PCI"
        # Other adapters work, so their driver is loaded, and has given this card up.
        if self._is_driver_loaded(card) and not card.driver:
            return "has no driver"
        is_unloaded = card.rdma_function is RdmaFunction.UNLOADED
        return "stays shut down by its driver" if is_unloaded else ""

    def _unlisted(self, key: str) -> Finding | None:
        device, _, number = key.rpartition("/")
        if (card := self._cards.get(device)) is None:
            # Only PCI can show that a card has gone. With no adapter at all, the driver may have.
            is_certain = self._are_cards_known if ":" in device else bool(self.listed)
            detail = f"port {number} was active, and its adapter is gone"
            # A cloud takes an adapter away for a while when it services the host.
            found = _finding("port-missing", device, number, detail).changed(wait=Wait.PORT)
            return found if is_certain else found._replace(weight=Weight.HINT)
        if is_vfio_driver(card.driver):
            return None
        death = self._death_of(card)
        # A bond leaves one RDMA device for all the functions of a card.
        is_bonded = any(slot_of(other) == slot_of(device) for other in self._working)
        if not death and card.rdma_function is RdmaFunction.DISABLED and not is_bonded:
            death = "has lost its RDMA function"
        if death:
            # A card passes through these states on its way to vfio, and in a reset of its firmware.
            detail = f"port {number} was active, and its card now {death}"
            return _finding("port-missing", device, number, detail).changed(wait=Wait.CONFIRM)
        detail = f"port {number} was active, and its card is on PCI but has no RDMA device"
        return _finding("port-hidden", device, number, detail)


def _adapters_in(baseline: Baseline) -> set[str]:
    return {key.rpartition("/")[0] for key in baseline.ports}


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
