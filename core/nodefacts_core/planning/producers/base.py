"""What a producer works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.node.desired import Desired
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from nodefacts_core.topology.position import Position


@dataclass(slots=True)
class Production:
    """One run of `derive`."""

    desired: Desired
    # The node's own facts.
    facts: Facts
    # What NodeFeatureRules see. Their producer adds `rule.matched` to it.
    published: Facts
    policy: Policy
    engine: Engine
    now: float
    third_parties: Sequence[NodeFeature]
    position: Position


Producer = Callable[[Production], None]
