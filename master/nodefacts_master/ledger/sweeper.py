"""Deleting the episodes that are past their retention, or past a limit."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass

from nodefacts_core.ledger.episode import PATH, Episode
from nodefacts_core.ledger.retention import expired, next_expiry
from nodefacts_master.ledger.mirror import EpisodeMirror
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.reconcile.backlog import Backlog
from nodefacts_runtime.kube.cluster import ApiError, Cluster, tolerating

_LOOK_AGAIN = 5.0


@dataclass
class Sweeper:
    cluster: Cluster
    policy_store: PolicyStore
    mirror: EpisodeMirror
    backlog: Backlog
    may_write: Callable[[], bool]
    # Why the last sweep failed, if it did.
    refusal: ApiError | None = None

    async def run(self) -> None:
        """A full ledger takes a while to sort, so that is done only when something may be due."""
        swept, due = (-1, 0.0), math.inf
        while True:
            await asyncio.sleep(_LOOK_AGAIN)
            retention, now = self.policy_store.config.retention, self.cluster.clock.now()
            present = (self.mirror.version, retention)
            if not self.may_write() or (present == swept and now < due):
                continue
            due = next_expiry(self.mirror.items.values(), retention)
            try:
                for episode in expired(self.mirror.items.values(), now, retention):
                    await self._delete(episode)
            except ApiError as error:
                self.refusal = error
            else:
                swept, self.refusal = present, None

    async def _delete(self, episode: Episode) -> None:
        await self.backlog.give_way()
        if self.may_write():
            unchanged = {"preconditions": {"resourceVersion": episode.metadata.resource_version}}
            with tolerating(404, 409):
                await self.cluster.call("DELETE", f"{PATH}/{episode.name}", unchanged)
