"""What the leader knows of all nodes: each Node, each node's state, and the brake."""

import time
from collections.abc import Callable

from nodefacts_core.base.cache import Cache
from nodefacts_core.facts.report import Report
from nodefacts_core.gate.brake import Brake
from nodefacts_core.health.record import Stored
from nodefacts_core.health.verdicts import Health
from nodefacts_core.node.model import LabelledNode, as_schedulable
from nodefacts_core.node.ownership import has_our_keys
from nodefacts_core.planning.health import health_unreported, record_to_hand_on
from nodefacts_core.reconcile.pace import Pace
from nodefacts_core.reconcile.state import UNHEARD, NodeState
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.reconcile.earlier_nodes import EarlierNodes
from nodefacts_master.reconcile.node_cache import NodeCache

# The records of the Nodes that went longest ago give way. This holds about 2,500.
_MOST_DEPARTED_BYTES = 4 * 2**20
# An agent may come so many seconds after its turn.
_STRAGGLERS = 10


class Fleet:
    def __init__(self, cache: NodeCache, policy_store: PolicyStore) -> None:
        self.cache, self.nodes, self.policy_store = cache, cache.items, policy_store
        self.states: dict[str, NodeState] = {}
        self.brake = Brake()
        self.earlier = EarlierNodes()
        # By then every agent that is well has had its turn with this leader.
        self.all_back_at = 0.0
        # The records of health of the Nodes that were deleted, by name, should one be made again.
        self._departed: Cache[Stored] = Cache(_MOST_DEPARTED_BYTES)

    @property
    def pace(self) -> Pace:
        return Pace(len(self.nodes))

    def begin_term(self, cluster_time: float) -> None:
        now = time.monotonic()
        self.brake, self.all_back_at = Brake(), now + self.pace.allowance
        for node in self.nodes.values():
            self.brake.recall(node, now, cluster_time)

    def returns_within(self, node: LabelledNode) -> int:
        """The seconds for which a labelled node's agent may still be waiting for its turn."""
        if self.state(node.name).report or not has_our_keys(node):
            return 0
        return max(round(self.all_back_at - time.monotonic()), 0)

    def earlier_node(self, name: str) -> LabelledNode | None:
        """A node whose agent has not come with the others may have none, and is left alone."""
        is_handover = time.monotonic() < self.all_back_at + _STRAGGLERS
        return self.earlier.get(name) if is_handover else None

    def state(self, name: str) -> NodeState:
        return self.states.get(name, UNHEARD)

    def update(self, name: str, change: Callable[[NodeState], NodeState]) -> None:
        """A node whose state was dropped during a request gets none back from the answer."""
        if name in self.states:
            self.states[name] = change(self.states[name])

    def node_gone(self, node: LabelledNode) -> None:
        """Keeps the Node's record. One that was still waiting for its machine is the older."""
        stored = self.state(node.name).remembered or record_to_hand_on(node)
        if stored.health:
            self._departed.put(node.name, stored, len(stored.health) + len(stored.baseline or ""))

    def node_added(self, node: LabelledNode) -> None:
        if stored := self._departed.pop(node.name):
            self.states[node.name] = self.state(node.name)._replace(remembered=stored)

    def health(self, node: LabelledNode) -> Health:
        """Every command and metric takes a node's faults from here, with or without its agent."""
        state = self.state(node.name)
        return state.health or health_unreported(node, self.policy_store.policy, state.is_silent)

    def reports(self) -> dict[str, Report]:
        return {name: state.report for name, state in self.states.items() if state.report}

    def is_in_scope(self, node: LabelledNode) -> bool:
        """Whether a node has an agent, or should have."""
        if self.state(node.name).report is not None:
            return True
        return self.policy_store.scope.covers(as_schedulable(node))

    def nodes_in_scope(self) -> dict[str, LabelledNode]:
        return {name: node for name, node in self.nodes.items() if self.is_in_scope(node)}
