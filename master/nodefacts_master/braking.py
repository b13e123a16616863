"""The brake in the running master: before a risky write, look at what all nodes would do."""

import asyncio
import logging
import time
from contextlib import suppress

from nodefacts_core.brake import (
    Brake,
    apply_hold,
    awaiting_approval,
    describe,
    lost_to_policy,
    risks_of,
)
from nodefacts_core.node import Node
from nodefacts_core.outputs import Key, Kind
from nodefacts_core.ownership import APPROVED, LISTS, OURS, read_risks
from nodefacts_core.policy import Policy
from nodefacts_master.planner import Draft, Planner

log = logging.getLogger(__name__)

# A new leader gives the agents this long to find it before it judges by those that have.
SETTLE_SECONDS = 10
_TEMPLATE_PATIENCE = 5
_LOOK_AGAIN = 0.2


class Braking:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self.brake = Brake()
        self._started = time.monotonic()
        self._surveyed: Policy | None = None
        self._survey_due = asyncio.Event()
        # Nodes that have not been planned since the policy changed: what moves there is its doing.
        self._stale: set[str] = set()

    def begin_term(self) -> None:
        self.brake, self._started, self._surveyed = Brake(), time.monotonic(), None
        self._stale.clear()
        for node in self._planner.cache.nodes.values():
            self.brake.set_holds(node.name, awaiting_approval(node))

    def policy_changed(self) -> None:
        self._stale.update(self._planner.store.reports)

    def node_changed(self, before: Node | None, after: Node | None) -> None:
        if before and not after:
            self._stale.discard(before.name)
            self.brake.set_holds(before.name, ())
        elif after and (held := awaiting_approval(after)) != (
            awaiting_approval(before) if before else set()
        ):
            self.brake.set_holds(after.name, held)

    def review(self, draft: Draft) -> float | None:
        """Hold what must be held in the draft. Returns when to look again, if undecided."""
        node, config, now = draft.plan.node, draft.policy.config, time.monotonic()
        risks = self._risks(draft)
        if risks and self._surveyed is not draft.policy:
            self._survey_due.set()
            # Everything else on the node flows, and nothing is recorded as held just yet.
            apply_hold(draft.wanted, risks, announce=risks & awaiting_approval(node))
            draft.replan()
            return _LOOK_AGAIN
        held = set()
        for key in risks:
            cleared = (
                self.brake.was_passed(key, node.name, config, now)
                and key not in self.brake.holding()
            )
            reach = [node.name] if self._is_policys_doing(key, draft) else []
            if not cleared and self._decide(key, [node.name], reach):
                held.add(key)
        self.brake.set_holds(node.name, held | (draft.wanted.braked & awaiting_approval(node)))
        if not draft.awaits_template:
            self._stale.discard(node.name)
        if held:
            apply_hold(draft.wanted, held, announce=held)
            draft.replan()
        return None

    def preview(self, draft: Draft) -> None:
        """Show in the draft what is held already, deciding nothing."""
        if held := self._risks(draft) & awaiting_approval(draft.plan.node):
            apply_hold(draft.wanted, held, announce=held)
            draft.replan()

    async def run(self) -> None:
        while True:
            await self._survey_due.wait()
            while time.monotonic() < self._started + SETTLE_SECONDS and self._expects_more():
                await asyncio.sleep(_LOOK_AGAIN)
            await self._survey()
            self._survey_due.clear()

    async def _survey(self) -> None:
        planner, policy, term = self._planner, self._planner.keeper.policy, self._started
        found: dict[Key, dict[str, bool]] = {}
        names = list(planner.store.reports)
        deadline = time.monotonic() + _TEMPLATE_PATIENCE
        while names:
            unfinished = []
            for name in names:
                await asyncio.sleep(0)
                try:
                    draft = planner.draft(name, policy)
                except Exception:
                    continue  # The reconciler reports it, and writes nothing to that node.
                if draft:
                    unfinished += [name] if draft.awaits_template else []
                    for key in self._risks(draft):
                        found.setdefault(key, {})[name] = self._is_policys_doing(key, draft)
            names = unfinished if time.monotonic() < deadline else []
            with suppress(TimeoutError):
                await asyncio.wait_for(planner.sandbox.idle.wait(), 1 if names else 0)
        if policy is planner.keeper.policy and term == self._started:
            for key, causes in found.items():
                self._decide(key, list(causes), [name for name in causes if causes[name]])
            self._surveyed = policy

    def _decide(self, key: Key, names: list[str], policy_reach: list[str]) -> bool:
        planner, was_holding = self._planner, key in self.brake.holding()
        if was_holding:
            self.brake.hold(key, names)
            return True
        nodes = planner.cache.nodes
        if policy_reach and key[0] is Kind.LABEL:
            # What the policy takes from the nodes that have reported, it may take from the rest.
            policy_reach = [*policy_reach, *(nodes.keys() - planner.store.reports.keys())]
        held = self.brake.decide(
            key, names, nodes, planner.keeper.config, time.monotonic(), policy_reach
        )
        if held:
            log.warning(
                "the brake holds %s, first on %d node(s); if that is intended, "
                "run `nodefacts approve`",
                describe(key),
                len(names),
            )
        return held

    def _risks(self, draft: Draft) -> set[Key]:
        config = draft.policy.config
        if not config.brake_enabled or not draft.plan.changes:
            return set()
        approved = read_risks(draft.plan.node.annotations, APPROVED)
        return risks_of(draft.plan, draft.wanted, config) - approved

    def _is_policys_doing(self, key: Key, draft: Draft) -> bool:
        stale = draft.plan.node.name in self._stale
        return stale or lost_to_policy(key, draft.wanted, draft.report, draft.policy)

    def _expects_more(self) -> bool:
        reports = self._planner.store.reports
        return any(
            name not in reports and OURS + LISTS[Kind.LABEL] in node.annotations
            for name, node in self._planner.cache.nodes.items()
        )
