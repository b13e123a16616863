"""All that a node's desired state depends on."""

from collections.abc import Sequence
from typing import NamedTuple

from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from nodefacts_core.topology.position import NOWHERE, Position


class Inputs(NamedTuple):
    node: LabelledNode
    # The facts as the agent has reported them.
    facts: Facts
    policy: Policy
    engine: Engine
    # The API server's time in Unix seconds, which is what a Node's records hold.
    cluster_time: float
    third_parties: Sequence[NodeFeature] = ()
    position: Position = NOWHERE
    # The node's agent has not been heard for a while.
    is_silent: bool = False
    protection: Protection = Protection()
