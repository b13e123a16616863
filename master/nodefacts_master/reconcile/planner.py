"""Gathering what a step or a question needs to know of the cluster. Nothing is written here."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.sharing import Planned, SharedPlans, planned
from nodefacts_core.reconcile.cluster import ClusterView
from nodefacts_core.rules.engine import Engine
from nodefacts_master.policy.templates.sandbox import Sandbox
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_master.reconcile.positions import Positions
from nodefacts_master.reconcile.readings import ClusterReadings
from nodefacts_runtime.waiting import wait_at_most

T = TypeVar("T")

_TEMPLATE_WAITS = 10
# Shared plans pay only while many nodes are planned, and are not worth their memory afterwards.
_SHARING_LASTS = 30


@dataclass
class Planner:
    fleet: Fleet
    positions: Positions
    readings: ClusterReadings
    sandbox: Sandbox
    cluster_time: Callable[[], float]
    is_dry_run: Callable[[], bool]
    _shared: SharedPlans | None = None

    def __post_init__(self) -> None:
        self.engine = Engine(self.sandbox.render)

    def view_for(self, name: str) -> ClusterView:
        """The named node is queued again when the templates that it asks for have run."""
        self.sandbox.asker = name
        return self.view()

    def view(self) -> ClusterView:
        fleet, store = self.fleet, self.fleet.policy_store
        return ClusterView(
            now=time.monotonic(),
            cluster_time=self.cluster_time(),
            policy=store.policy,
            protection=store.protection(store.config),
            engine=self.engine,
            brake=fleet.brake,
            states=fleet.states,
            nodes=fleet.nodes_in_scope,
            is_count_complete=self.readings.is_count_complete,
            rules_listed_at=self.readings.rules_listed_at,
            third_parties=store.third_parties,
            position=self.positions.position,
            locating=self.positions.locating,
            groups={group.reference["uid"]: group.rules for group in store.group_objects()},
            earlier_node=fleet.earlier_node,
            is_dry_run=self.is_dry_run(),
            do_templates_fail=bool(self.sandbox.failure),
            planned=self._shared_plan,
        )

    def inputs(self, name: str) -> Inputs | None:
        """Returns None if there is no such Node, or if it has not reported."""
        node, state = self.fleet.nodes.get(name), self.fleet.state(name)
        if node is None or state.report is None:
            return None
        return self.view_for(name).inputs(node, state, state.report)

    async def plan_alone(self, inputs: Inputs) -> Planned:
        """Plan for a person's question. A shared plan may not say why a rule did not match."""
        return await self.plan_with(planned, inputs)

    async def plan_with(self, plan: Callable[[Inputs], Planned], inputs: Inputs) -> Planned:
        return await self.once_rendered(
            inputs.node.name, lambda: plan(inputs), lambda made: made.desired.awaits_template
        )

    async def once_rendered(
        self, name: str, work: Callable[[], T], awaits_template: Callable[[T], bool]
    ) -> T:
        """Do some work for a node again and again, within reason, until its templates have run."""
        for _ in range(_TEMPLATE_WAITS):
            self.sandbox.asker = name
            if not awaits_template(result := work()):
                break
            await wait_at_most(self.sandbox.idle.wait(), 2)
        return result

    def _shared_plan(self, inputs: Inputs) -> Planned:
        if self._shared is None:
            self._shared = SharedPlans()
            asyncio.get_running_loop().call_later(_SHARING_LASTS, self._stop_sharing)
        return self._shared.planned(inputs)

    def _stop_sharing(self) -> None:
        self._shared = None
