"""What a node should carry, and all that this depends on."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.health.record import Stored
from nodefacts_core.health.verdicts import Health
from nodefacts_core.node.model import Condition, LabelledNode
from nodefacts_core.node.outputs import Kind, Output, OutputKey
from nodefacts_core.node.ownership import Ownership
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import NOT_RENDERED, Engine, Outcome
from nodefacts_core.rules.model import Rule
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
    # The seconds since the facts were read.
    facts_age: float = 0
    # No later reading will follow, as for a command, so health takes its waits as over.
    is_read_once: bool = False
    # A record of health that the master knows and the Node lacks, as after a new registration.
    remembered: Stored | None = None


class Desired(NamedTuple):
    """The result of `derive`. It never changes, so like nodes can share its parts."""

    inputs: Inputs
    owned: Ownership
    # These are listed as ours on the Node, although we could not have written them.
    disowned: Sequence[OutputKey]
    outputs: Mapping[OutputKey, Output]
    # Why a key that some producer offered is not among the outputs.
    refused: Mapping[OutputKey, str]
    problems: Sequence[Problem]
    outcomes: Sequence[tuple[Rule, Outcome]]
    # The features that a value such as `@memory.numa.node_count` has named.
    referenced: Set[str]
    health: Health
    conditions: Mapping[str, Condition]
    grace_deadline: int | None
    # The GPU Operator's labels to set where absent. None leaves them as they are.
    operator_keys: frozenset[str] | None
    # The key of a start-up taint that has served its purpose.
    lifted_taint: str
    # The brake's holds that stay on the Node, since their cause cannot be seen now.
    undecided_holds: frozenset[OutputKey]

    @property
    def node(self) -> LabelledNode:
        return self.inputs.node

    @property
    def awaits_template(self) -> bool:
        return any(outcome is NOT_RENDERED for _, outcome in self.outcomes)

    def values(self, kind: Kind) -> dict[str, str]:
        return {key.name: one.value for key, one in self.outputs.items() if key.kind is kind}
