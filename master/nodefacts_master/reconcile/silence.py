"""Which nodes with conditions of ours have an agent that has not been heard for a while."""

import asyncio
import time
from collections.abc import Callable

from nodefacts_master.ingest.fact_store import FactStore
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.reconcile.node_cache import NodeCache

_LONGEST_PAUSE = 5.0
# An agent speaks once in each round, so one that is connected may miss this many.
_MISSED_ROUNDS = 3


class Silence:
    """A new master starts every wait again, so that a restart turns no condition Unknown."""

    def __init__(self, cache: NodeCache, store: FactStore, policy_store: PolicyStore) -> None:
        self._cache, self._store, self._policy_store = cache, store, policy_store
        self._quiet_since: dict[str, float] = {}
        self._silent: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._silent

    def begin_term(self) -> None:
        self._quiet_since.clear()
        self._silent.clear()

    def heard(self, name: str) -> None:
        self._quiet_since.pop(name, None)
        self._silent.discard(name)

    async def run(
        self,
        is_leading: Callable[[], bool],
        is_connected: Callable[[str], bool],
        plan_again: Callable[[str], None],
    ) -> None:
        while True:
            await asyncio.sleep(min(self._policy_store.config.silence / 4, _LONGEST_PAUSE))
            if is_leading():
                before = self._silent
                self._silent = self._find(is_connected, time.monotonic())
                for name in before ^ self._silent:
                    plan_again(name)

    def _find(self, is_connected: Callable[[str], bool], now: float) -> set[str]:
        self._quiet_since = {
            name: self._quiet_since.get(name, now)
            for name, node in self._cache.nodes.items()
            if node.conditions and not (is_connected(name) and self._speaks(name))
        }
        patience = self._policy_store.config.silence
        return {name for name, since in self._quiet_since.items() if now - since >= patience}

    def _speaks(self, name: str) -> bool:
        if (report := self._store.reports.get(name)) is None:
            return False
        interval = self._policy_store.config.interval
        return not interval or time.monotonic() - report.heard < _MISSED_ROUNDS * interval
