"""Keeping every node's place in the network worked out, as reports and files change."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from nodefacts_core.node.outputs import Origin
from nodefacts_core.node.ownership import STATE, read_ownership, recorded_origins
from nodefacts_core.planning.policy import Policy
from nodefacts_core.topology.grouping import Memory, NodeInputs
from nodefacts_core.topology.locate import TOPOLOGY_SOURCES, locate
from nodefacts_core.topology.position import NOT_LOCATED, NOWHERE, Position, current_position
from nodefacts_core.topology.sources.cloud import cloud_path
from nodefacts_core.topology.sources.files import Wiring
from nodefacts_master.ingest.fact_store import FactStore
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.reconcile.node_cache import NodeCache
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

# Groups come from all nodes together, so a new leader changes no label that they gave until
# every labelled node has been heard, or for this long.
SETTLE_SECONDS = 150
_NO_WIRING = Wiring()
_NEED_ALL_NODES = {source.name for source in TOPOLOGY_SOURCES if source.needs_all_nodes}
_FEATURES_READ = sorted({name for source in TOPOLOGY_SOURCES for name in source.reads})


class Positions:
    def __init__(
        self,
        cache: NodeCache,
        store: FactStore,
        keeper: PolicyStore,
        on_moved: Callable[[str], None],
    ) -> None:
        self._cache, self._store, self._policy_store, self._on_moved = (
            cache,
            store,
            keeper,
            on_moved,
        )
        self._positions: dict[str, Position] = {}
        # For each node that takes part, what its position was worked out from.
        self._inputs: dict[str, object] = {}
        self._locating: set[str] = set()
        self._memory: Memory = {}
        self._settled_at = 0.0
        self._due = asyncio.Event()

    def position(self, name: str) -> Position:
        return NOT_LOCATED if name in self._locating else self._positions.get(name, NOWHERE)

    def is_locating(self, name: str) -> bool:
        return name in self._locating

    def begin_term(self) -> None:
        self._memory, self._settled_at = {}, time.monotonic() + SETTLE_SECONDS

    def policy_changed(self) -> None:
        for name in self._store.reports:
            self.review(name)
        self._locating.update(self._inputs)
        self._due.set()

    def review(self, name: str) -> None:
        """In a cluster that uses no topology, this is all that runs."""
        inputs = self._inputs_of(name)
        if inputs != self._inputs.get(name):
            self._inputs.pop(name, None)
            if inputs:
                self._inputs[name] = inputs
            self._locating.add(name)
            self._due.set()

    def under(self, policy: Policy) -> tuple[dict[str, Position], Memory]:
        inputs = {}
        for name in self._store.reports.keys() & self._cache.nodes.keys():
            node, facts = self._cache.nodes[name], self._store.reports[name].facts
            has = current_position(
                node, read_ownership(node.annotations), policy.config.topology_keys
            )
            inputs[name] = NodeInputs(facts, node.labels, has)
        return locate(inputs, policy.wiring, policy.config, self._memory)

    async def run(self) -> None:
        while True:
            left = self._settled_at - time.monotonic()
            await wait_at_most(self._due.wait(), left if left > 0 else None)
            self._due.clear()
            started = time.monotonic()
            self._update()
            # Thousands of agents arrive together, and each changes the tree a little.
            await asyncio.sleep(max(0.02, 4 * (time.monotonic() - started)))

    def _update(self) -> None:
        before, waiting, self._locating = self._positions, self._locating, set()
        try:
            self._positions, memory = (
                self.under(self._policy_store.policy) if self._inputs else ({}, {})
            )
        except Exception:
            # A defect that some node's facts bring out must not stop all other labels.
            log.exception(
                "the network cannot be worked out, so its labels stay; please report this"
            )
            self._positions, memory = dict.fromkeys(self._inputs, NOT_LOCATED), self._memory
        if time.monotonic() < self._settled_at and self._awaits_nodes():
            for name, found in self._positions.items():
                if found.source in _NEED_ALL_NODES:
                    self._positions[name] = replace(found, faults=(), unsure=True)
        else:
            self._memory = memory
        for name in {*before, *self._positions, *waiting}:
            if name in waiting or before.get(name, NOWHERE) != self._positions.get(name, NOWHERE):
                self._on_moved(name)

    def _awaits_nodes(self) -> bool:
        return any(
            Origin.TOPOLOGY in recorded_origins(node.annotations.get(STATE, ""))
            and (
                name not in self._store.reports
                or self._store.reports[name].facts["network.lldp"].pending
            )
            for name, node in self._cache.nodes.items()
        )

    def _inputs_of(self, name: str) -> object:
        node, report = self._cache.nodes.get(name), self._store.reports.get(name)
        if node is None or report is None:
            return None
        lldp = report.facts["network.lldp"]
        cloud = cloud_path(node.labels) if self._policy_store.config.cloud_labels else ()
        if (
            lldp.feature
            or lldp.blind
            or cloud
            or self._policy_store.files.wiring.value != _NO_WIRING
        ):
            return cloud, *(report.facts[name] for name in _FEATURES_READ)
        return None
