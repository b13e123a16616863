"""Keeping each NodeFeatureGroup's status equal to the nodes that match it."""

import asyncio
import logging
from collections.abc import Callable

from nodefacts_core.base.once import Once
from nodefacts_master.policy.nfd_objects import RuleObject
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_runtime.kube.cluster import NFD_API, ApiError, Cluster

log = logging.getLogger(__name__)

# Changes to many nodes are gathered into one write of the status.
_PERIOD = 0.5


class Groups:
    def __init__(self, cluster: Cluster, fleet: Fleet, may_write: Callable[[], bool]) -> None:
        self._cluster, self._fleet, self._may_write = cluster, fleet, may_write
        self._said = Once(1)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD)
            for group in list(self._fleet.policy_store.group_objects()):
                if self._may_write() and (members := self._members(group)) != group.members:
                    await self._write(group, members)

    def _members(self, group: RuleObject) -> set[str]:
        """A node of which nothing is known stays where it is."""
        uid, state_of = group.reference["uid"], self._fleet.state
        return {n for n in self._fleet.nodes if state_of(n).groups.get(uid, n in group.members)}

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
