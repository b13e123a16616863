"""All that one node's step may know beyond that node."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.facts.report import Report
from nodefacts_core.gate.brake import Brake
from nodefacts_core.gate.decision import (
    Cause,
    Loss,
    LossCount,
    Pool,
    exceeds_limit,
    is_within_limits,
)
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
    # The Node as it was before a hand edit, or before it was made again, if its agent is away.
    earlier_node: Callable[[str], LabelledNode | None] = lambda _: None
    is_dry_run: bool = False
    do_templates_fail: bool = False
    # The master puts `SharedPlans` here, which gives the same result for less work.
    planned: Callable[[Inputs], Planned] = planned

    def inputs(self, node: LabelledNode, state: NodeState, report: Report) -> Inputs:
        return Inputs(
            node,
            report.facts,
            self.policy,
            self.engine,
            self.cluster_time,
            self.third_parties(node.name),
            self.position(node.name),
            state.is_silent,
            self.protection,
            facts_age=max(self.now - report.read_at, 0),
            remembered=state.remembered,
        )

    def loss_count(self, name: str, own: NodeState, loss: Loss) -> LossCount:
        """How far a loss on the named node reaches, with the same loss on all the others."""
        config, apart = self.policy.config, self._counted_apart(name, loss)
        held = self.brake.holding.get(loss.key, set())
        holders = len(held) - len(held & apart)
        # Counting looks at every Node, so it is skipped where the hold alone is too large.
        is_large = exceeds_limit(Pool(max(len(self.states), holders), holders), config)
        if holders and (is_large or not loss.by_health or not self.is_count_complete):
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
        by_policy = {other for other, one in losses.items() if one.cause is Cause.POLICY} - apart
        return self.brake.count(
            loss.key, losses, nodes, config, self.now, by_policy, unplanned, loss.by_health, apart
        )

    def _counted_apart(self, name: str, loss: Loss) -> set[str]:
        """A wrong expectation that the brake holds must not hold the taint of a real fault too."""
        if not (self.policy.config.expectations and loss.by_health) or loss.by_expectations:
            return set()
        return {
            other
            for other, state in self.states.items()
            if other != name and state.health and state.health.fails_only_expectations
        }

    def holds_by_health(self) -> Iterator[tuple[str, Loss]]:
        """Yields one node and its loss for each hold that a fault has caused."""
        for key, names in self.brake.holding.items():
            for name in names:
                pending = self.states.get(name, UNHEARD).gate.pending.get(key)
                if pending and pending.loss.by_health:
                    yield name, pending.loss
                    break

    def has_hold_ended(self, name: str, loss: Loss) -> bool:
        """Whether too few nodes are left in it."""
        return is_within_limits(self.loss_count(name, self.states[name], loss), self.policy.config)
