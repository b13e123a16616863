"""One reading of a node's hardware, as far as like nodes have it in common."""

from collections.abc import Sequence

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
        has_switches = any(card.component is Component.NVSWITCH for card in cards.values())
        self.nvidia = NvidiaHealth(facts, is_paused, has_switches)
        self.vendors: Sequence[VendorHealth] = (self.nvidia, AmdHealth(facts))
        self.pcie = PcieHealth(facts, cards, self.nvidia.states.values())
        self.ports = PortsHealth(facts, cards)

    def vendors_with_gpus(self, baseline: Baseline) -> list[VendorHealth]:
        """Returns the vendors whose GPUs the node has, or has had."""
        return [one for one in self.vendors if one.has_gpus or baseline.of(one.name)]
