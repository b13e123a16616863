"""Planning one node from what the master knows now. Nothing is written here."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from nodefacts_core.facts.model import Facts
from nodefacts_core.gate.causes import Causes
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.health import silenced
from nodefacts_core.planning.made import facts_for_rules
from nodefacts_core.planning.plan import Plan, plan, plan_conditions
from nodefacts_core.planning.policy import Policy
from nodefacts_core.planning.sharing import Planned, SharedPlans
from nodefacts_core.rules.engine import NOT_RENDERED, Engine
from nodefacts_core.topology.position import Position
from nodefacts_master.ingest.fact_store import FactStore
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.policy.templates.sandbox import Sandbox
from nodefacts_master.reconcile.node_cache import NodeCache
from nodefacts_master.reconcile.positions import Positions
from nodefacts_master.reconcile.silence import Silence
from nodefacts_runtime.waiting import wait_at_most

T = TypeVar("T")

_TEMPLATE_WAITS = 10
# Shared plans pay only while many nodes are planned, and are not worth their memory afterwards.
_SHARING_LASTS = 30


@dataclass(slots=True)
class Draft:
    report: Facts
    policy: Policy
    wanted: Desired
    plan: Plan

    @property
    def awaits_template(self) -> bool:
        return any(outcome is NOT_RENDERED for _, outcome in self.wanted.outcomes)

    def replan(self) -> None:
        self.plan = plan(self.wanted, self.policy.config.allow_overwrite)


class Planner:
    def __init__(
        self,
        cache: NodeCache,
        store: FactStore,
        keeper: PolicyStore,
        network: Positions,
        sandbox: Sandbox,
        cluster_time: Callable[[], float] = time.time,
    ) -> None:
        self.cluster_time = cluster_time
        self.positions = network
        self.cache, self.store, self.policy_store, self.sandbox = cache, store, keeper, sandbox
        self.engine = Engine(sandbox.render)
        self.silence = Silence(cache, store, keeper)
        self._shared: SharedPlans | None = None

    def is_in_scope(self, node: LabelledNode) -> bool:
        """Whether a node has an agent, or should have."""
        return node.name in self.store.reports or self.policy_store.scope.covers(node)

    def nodes_in_scope(self) -> dict[str, LabelledNode]:
        return {name: node for name, node in self.cache.nodes.items() if self.is_in_scope(node)}

    def shared_draft(self, name: str) -> Draft | None:
        """As `draft`, from a like node's plan if there is one. It may not say why a rule fails."""
        node, report = self.cache.nodes.get(name), self.store.reports.get(name)
        if node is None or report is None or self.policy_store.third_parties(name):
            return self.draft(name)
        policy = self.policy_store.policy
        protection = self.policy_store.protection(policy.config)
        if self._shared is None or not self._shared.is_for(policy, protection):
            self._shared = SharedPlans(policy, protection)
            asyncio.get_running_loop().call_later(_SHARING_LASTS, self._stop_sharing)
        position = self.positions.position(name)
        setting = (position, name in self.silence)
        make = partial(self._planned, node, report.facts, policy, position)
        return Draft(report.facts, policy, *self._shared.plan(node, report.facts, setting, make))

    def _stop_sharing(self) -> None:
        self._shared = None

    def _planned(
        self, node: LabelledNode, facts: Facts, policy: Policy, position: Position | None
    ) -> Planned:
        wanted = self.derive(node, facts, policy, position)
        wanted.protection = self.policy_store.protection(policy.config)
        return Planned(wanted, plan(wanted, policy.config.allow_overwrite))

    def draft(
        self,
        name: str,
        policy: Policy | None = None,
        position: Position | None = None,
        facts: Facts | None = None,
        node: LabelledNode | None = None,
    ) -> Draft | None:
        node, report = node or self.cache.nodes.get(name), self.store.reports.get(name)
        if node is None or report is None:
            return None  # Silence is not evidence that the hardware is gone.
        policy, facts = policy or self.policy_store.policy, facts or report.facts
        return Draft(facts, policy, *self._planned(node, facts, policy, position))

    def derive(
        self, node: LabelledNode, facts: Facts, policy: Policy, position: Position | None = None
    ) -> Desired:
        self.sandbox.asker = node.name
        third_parties = self.policy_store.third_parties(node.name)
        position = position or self.positions.position(node.name)
        now, is_silent = self.cluster_time(), node.name in self.silence
        return derive(node, facts, policy, self.engine, now, third_parties, position, is_silent)

    def rule_facts(self, draft: Draft) -> Facts:
        """What the rules of a draft have seen. A shared plan does not hold that for each node."""
        name = self.sandbox.asker = draft.plan.node.name
        third_parties = self.policy_store.third_parties(name)
        return facts_for_rules(draft.wanted, draft.report, draft.policy, third_parties)

    def unheard(self, name: str) -> Plan | None:
        """All that silence changes on a node that has not reported: its conditions."""
        if name not in self.silence or (node := self.cache.nodes.get(name)) is None:
            return None
        return plan_conditions(node, silenced(node, self.cluster_time()))

    def causes(self, draft: Draft) -> Causes:
        def under(node: LabelledNode, policy: Policy) -> Desired:
            return self.derive(node, draft.report, policy)

        return Causes(draft.wanted, draft.report, draft.policy, under)

    async def finished_draft(
        self,
        name: str,
        policy: Policy | None = None,
        position: Position | None = None,
        facts: Facts | None = None,
        node: LabelledNode | None = None,
    ) -> Draft | None:
        return await self.once_rendered(
            lambda: self.draft(name, policy, position, facts, node),
            lambda draft: draft is not None and draft.awaits_template,
        )

    async def once_rendered(self, work: Callable[[], T], awaits_template: Callable[[T], bool]) -> T:
        """For a person's question: waits for templates, within reason."""
        for _ in range(_TEMPLATE_WAITS):
            if not awaits_template(result := work()):
                break
            await wait_at_most(self.sandbox.idle.wait(), 2)
        return result
