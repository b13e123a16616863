"""Keeping every node's place in the network worked out, as reports and files change."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from nodefacts_core.facts.report import Report
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Origin
from nodefacts_core.node.ownership import read_ownership
from nodefacts_core.planning.policy import Policy
from nodefacts_core.topology.grouping import Memory, NodeInputs
from nodefacts_core.topology.locate import FEATURES_READ, TOPOLOGY_SOURCES, Located, locate
from nodefacts_core.topology.position import NOT_LOCATED, NOWHERE, Position, current_position
from nodefacts_core.topology.rails import Rails
from nodefacts_core.topology.sources.cloud import cloud_path
from nodefacts_core.topology.sources.files import Wiring
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

# Groups come from all nodes together, so a new leader changes no label that they gave until
# every labelled node has been heard, or for this long after every agent has had its turn.
SETTLE_SECONDS = 150
_NO_WIRING = Wiring()
_NEED_ALL_NODES = {source.name for source in TOPOLOGY_SOURCES if source.needs_all_nodes}


class Positions:
    def __init__(self, fleet: Fleet, on_moved: Callable[[str], None]) -> None:
        self._fleet, self._policy_store, self._on_moved = fleet, fleet.policy_store, on_moved
        self._positions: dict[str, Position] = {}
        # For each node that takes part, what its position was worked out from.
        self._inputs: dict[str, object] = {}
        # The positions of these nodes are out of date. Some of them wait for a run yet to begin.
        self.locating: set[str] = set()
        self._for_next_run: set[str] = set()
        self._faults: dict[str, Sequence[str]] = {}
        self.rails: Sequence[Rails] = ()
        self._memory: Memory = {}
        self._settled_at = 0.0
        self._due = asyncio.Event()

    def position(self, name: str) -> Position:
        return NOT_LOCATED if name in self.locating else self._positions.get(name, NOWHERE)

    def cabling_faults(self, name: str) -> Sequence[str]:
        """They are the last that were worked out, also while labels wait for other nodes."""
        return self._faults.get(name, ())

    def begin_term(self) -> None:
        self._memory, self._settled_at = {}, self._fleet.all_back_at + SETTLE_SECONDS

    def policy_changed(self) -> None:
        for name in self._fleet.reports():
            self.refresh(name)
        self._locate_again(self._inputs)

    def refresh(self, name: str) -> None:
        """In a cluster that uses no topology, this is all that runs."""
        inputs = self._inputs_of(name)
        if inputs != self._inputs.get(name):
            self._inputs.pop(name, None)
            if inputs:
                self._inputs[name] = inputs
            self._locate_again([name])

    def _locate_again(self, names: Collection[str]) -> None:
        self.locating.update(names)
        self._for_next_run.update(names)
        self._due.set()

    async def apart(self, policy: Policy) -> Located:
        """Works the positions out in a thread, since that takes seconds and no fault may wait."""
        nodes, reports = dict(self._fleet.nodes), self._fleet.reports()
        return await asyncio.to_thread(_locate_all, nodes, reports, policy, self._memory)

    async def run(self) -> None:
        while True:
            left = self._settled_at - time.monotonic()
            await wait_at_most(self._due.wait(), left if left > 0 else None)
            self._due.clear()
            started = time.monotonic()
            await self._update()
            # Thousands of agents arrive together, and each changes the tree a little.
            await asyncio.sleep(max(0.02, 4 * (time.monotonic() - started)))

    async def _update(self) -> None:
        """Everything is read before the work begins. What changes meanwhile gets the next run."""
        waiting, self._for_next_run = self._for_next_run, set()
        before, memory_before = self._positions, self._memory
        is_incomplete = time.monotonic() < self._settled_at and self._awaits_nodes()
        try:
            self._positions, memory, self.rails = (
                await self.apart(self._policy_store.policy) if self._inputs else Located({}, {})
            )
        except Exception:
            # A defect that some node's facts bring out must not stop all other labels.
            log.exception(
                "the nodes' positions in the network cannot be worked out, so the topology labels "
                "stay; please report this"
            )
            self._positions, memory = dict.fromkeys(self._inputs, NOT_LOCATED), self._memory
        self._faults = {name: one.faults for name, one in self._positions.items() if one.faults}
        self.locating = set(self._for_next_run)
        if is_incomplete:
            for name, found in self._positions.items():
                if found.source in _NEED_ALL_NODES:
                    self._positions[name] = replace(found, faults=(), unsure=True)
        # A term that has begun meanwhile has a memory of its own.
        elif self._memory is memory_before:
            self._memory = memory
        for name in {*before, *self._positions, *waiting}:
            if name in waiting or before.get(name, NOWHERE) != self._positions.get(name, NOWHERE):
                self._on_moved(name)

    def _awaits_nodes(self) -> bool:
        for name, node in self._fleet.nodes.items():
            report = self._fleet.state(name).report
            if report is None or report.facts["network.lldp"].pending:
                producers = read_ownership(node.annotations).producers.values()
                if any(producer.origin is Origin.TOPOLOGY for producer in producers):
                    return True
        return False

    def _inputs_of(self, name: str) -> object:
        node, report = self._fleet.nodes.get(name), self._fleet.state(name).report
        if node is None or report is None:
            return None
        lldp = report.facts["network.lldp"]
        cloud = cloud_path(node.labels) if self._policy_store.config.cloud_labels else ()
        has_files = self._policy_store.files.wiring.value != _NO_WIRING
        if lldp.feature or lldp.blind or cloud or has_files:
            return cloud, *(report.facts[name] for name in FEATURES_READ)
        return None


def _locate_all(
    nodes: Mapping[str, LabelledNode], reports: Mapping[str, Report], policy: Policy, memory: Memory
) -> Located:
    inputs = {}
    for name in reports.keys() & nodes.keys():
        node = nodes[name]
        has = current_position(node, read_ownership(node.annotations), policy.config.topology_keys)
        inputs[name] = NodeInputs(reports[name].facts, node.labels, has)
    return locate(inputs, policy.wiring, policy.config, memory)
