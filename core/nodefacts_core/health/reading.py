"""One reading of a node's hardware, as far as like nodes have it in common."""

import math
from collections.abc import Sequence

from nodefacts_core.facts.devices import is_recording
from nodefacts_core.facts.model import Facts
from nodefacts_core.health.amd import AmdHealth
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.checks import Component
from nodefacts_core.health.nvidia import NvidiaHealth
from nodefacts_core.health.pcie import PcieHealth
from nodefacts_core.health.ports import PortsHealth
from nodefacts_core.health.sections import cards_of
from nodefacts_core.health.vendor import VendorHealth


class Reading:
    """It never changes. The master makes it once for each class of node."""

    def __init__(self, facts: Facts, is_paused: bool = False) -> None:
        cards = cards_of(facts)
        switches = sum(card.component is Component.NVSWITCH for card in cards.values())
        self.nvidia, self.amd = NvidiaHealth(facts, is_paused, switches > 0), AmdHealth(facts)
        self.vendors: Sequence[VendorHealth] = (self.nvidia, self.amd)
        gpus = self.nvidia.states.values()
        in_guest = self.nvidia.is_in_guest
        self.pcie = PcieHealth(facts, cards, gpus, in_guest)
        self.ports = PortsHealth(facts, cards, in_guest)
        # It is None for a recording, which does not show the bridges above a card.
        self.cards = None if is_recording(facts) else cards
        # A guest may be given all the switches of a board and only some of its GPUs.
        is_bare_metal = not in_guest and bool(facts.attributes("cpu.model") or gpus)
        # So many GPUs belong with the node's NVSwitches. A board has eight, and 2 to 6 switches.
        self.gpus_of_boards = 8 * math.ceil(switches / 6) if is_bare_metal else 0

    def vendors_with_gpus(self, baseline: Baseline) -> list[VendorHealth]:
        """Returns the vendors whose GPUs the node has, or has had."""
        return [one for one in self.vendors if one.has_gpus or baseline.of(one.name)]
