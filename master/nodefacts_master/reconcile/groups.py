"""Keeping each NodeFeatureGroup's status equal to the nodes that match it."""

import asyncio
import logging
from collections.abc import Callable

from nodefacts_core.base.once import Once
from nodefacts_core.rules.groups import is_member
from nodefacts_master.policy.nfd_objects import RuleObject
from nodefacts_master.reconcile.planner import Draft, Planner
from nodefacts_runtime.kube.cluster import NFD_API, ApiError, Cluster

log = logging.getLogger(__name__)

# Changes to many nodes are gathered into one write of the status.
_PERIOD = 0.5


class Groups:
    def __init__(self, cluster: Cluster, planner: Planner, may_write: Callable[[], bool]) -> None:
        self._cluster, self._planner, self._may_write = cluster, planner, may_write
        # By the group's UID: whether each node belongs. A node with no entry stays as it is.
        self._verdicts: dict[str, dict[str, bool]] = {}
        self._said = Once(1)

    def begin_term(self) -> None:
        self._verdicts.clear()

    def forget(self, name: str) -> None:
        for verdicts in self._verdicts.values():
            verdicts.pop(name, None)

    def place(self, name: str, draft: Draft) -> None:
        if not (groups := self._planner.policy_store.group_objects()):
            return
        facts = self._planner.rule_facts(draft)
        for group in groups:
            if (belongs := is_member(group.rules, facts, self._planner.engine)) is not None:
                self._verdicts.setdefault(group.reference["uid"], {})[name] = belongs

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD)
            groups = {g.reference["uid"]: g for g in self._planner.policy_store.group_objects()}
            for uid in self._verdicts.keys() - groups.keys():
                del self._verdicts[uid]
            for uid, group in groups.items():
                verdicts = self._verdicts.get(uid, {})
                members = {name for name in {*group.members, *verdicts} if verdicts.get(name, True)}
                members.intersection_update(self._planner.cache.nodes)
                if members != group.members and self._may_write():
                    await self._write(group, members)

    async def _write(self, group: RuleObject, members: set[str]) -> None:
        namespace, name = group.reference["namespace"], group.reference["name"]
        path = f"{NFD_API}/namespaces/{namespace}/nodefeaturegroups/{name}/status"
        status = {"nodes": [{"name": member} for member in sorted(members)]}
        try:
            await self._cluster.call("PATCH", path, {"status": status})
        except ApiError as error:
            if self._said.is_new(str(error)):
                log.warning("cannot update NodeFeatureGroup %s/%s: %s", namespace, name, error)
            await asyncio.sleep(max(2, error.retry_after))
