"""All that one node's step may know beyond that node."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.facts.report import Report
from nodefacts_core.gate.brake import Brake
from nodefacts_core.gate.decision import Cause, Loss, LossCount
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.policy import Policy
from nodefacts_core.planning.sharing import Planned, planned
from nodefacts_core.reconcile.state import UNHEARD, NodeState
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.model import Rule
from nodefacts_core.topology.position import NOWHERE, Position


class ClusterView(NamedTuple):
    """A step only reads it. What should change in it, the step returns as effects."""

    # This process's steady clock, by which all waits are timed, and the API server's Unix time.
    now: float
    cluster_time: float
    policy: Policy
    protection: Protection
    engine: Engine

    # What the brake counts with. `nodes` gives those that have an agent, or should have.
    brake: Brake
    states: Mapping[str, NodeState]
    nodes: Callable[[], Mapping[str, LabelledNode]]
    # No more nodes are expected to be planned under this policy.
    is_count_complete: bool
    # When a fresh list last agreed with the rules of this policy.
    rules_listed_at: float

    third_parties: Callable[[str], Sequence[NodeFeature]] = lambda _: ()
    position: Callable[[str], Position] = lambda _: NOWHERE
    # The nodes whose position is being worked out. Each is queued again in a moment.
    locating: Container[str] = ()
    # The rules of each NodeFeatureGroup, by its UID.
    groups: Mapping[str, Sequence[Rule]] = {}
    is_dry_run: bool = False
    do_templates_fail: bool = False
    # The master puts `SharedPlans` here, which gives the same result for less work.
    planned: Callable[[Inputs], Planned] = planned

    def inputs(self, node: LabelledNode, report: Report, is_silent: bool) -> Inputs:
        return Inputs(
            node,
            report.facts,
            self.policy,
            self.engine,
            self.cluster_time,
            self.third_parties(node.name),
            self.position(node.name),
            is_silent,
            self.protection,
        )

    def loss_count(self, name: str, own: NodeState, loss: Loss) -> LossCount:
        """How far a loss on the named node reaches, with the same loss on all the others."""
        if loss.key in self.brake.holding:
            return LossCount(holding=True)
        if not self.is_count_complete:
            return LossCount(is_complete=False)
        nodes, losses, unplanned = self.nodes(), {name: loss}, set()
        for other in nodes:
            state = own if other == name else self.states.get(other, UNHEARD)
            if state.planned_under is not self.policy:
                unplanned.add(other)
            if (pending := state.gate.pending.get(loss.key)) and not pending.loss.approved:
                losses.setdefault(other, pending.loss)
        by_policy = {other for other, one in losses.items() if one.cause is Cause.POLICY}
        config = self.policy.config
        return self.brake.count(loss.key, losses, nodes, config, self.now, by_policy, unplanned)
