"""What the leader knows of all nodes: each Node, each node's state, and the brake."""

from collections.abc import Callable

from nodefacts_core.facts.report import Report
from nodefacts_core.gate.brake import Brake
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reconcile.state import UNHEARD, NodeState
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.reconcile.node_cache import NodeCache


class Fleet:
    def __init__(self, cache: NodeCache, policy_store: PolicyStore) -> None:
        self.cache, self.nodes, self.policy_store = cache, cache.items, policy_store
        self.states: dict[str, NodeState] = {}
        self.brake = Brake()

    def state(self, name: str) -> NodeState:
        return self.states.get(name, UNHEARD)

    def update(self, name: str, change: Callable[[NodeState], NodeState]) -> None:
        """A node whose state was dropped during a request gets none back from the answer."""
        if name in self.states:
            self.states[name] = change(self.states[name])

    def reports(self) -> dict[str, Report]:
        return {name: state.report for name, state in self.states.items() if state.report}

    def is_in_scope(self, node: LabelledNode) -> bool:
        """Whether a node has an agent, or should have."""
        return self.state(node.name).report is not None or self.policy_store.scope.covers(node)

    def nodes_in_scope(self) -> dict[str, LabelledNode]:
        return {name: node for name, node in self.nodes.items() if self.is_in_scope(node)}
