"""The master's parts, and what each does when another has news."""

import asyncio
import logging
from collections.abc import Callable

from nodefacts_core.facts.model import SectionState
from nodefacts_core.facts.settings import Settings
from nodefacts_core.node.model import LabelledNode
from nodefacts_master.ingest.fact_store import FactStore
from nodefacts_master.ingest.streams import Authenticate, Streams
from nodefacts_master.metrics import Metrics
from nodefacts_master.policy.files import PolicyFiles
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.policy.templates.sandbox import Sandbox
from nodefacts_master.reconcile.gate import GateController, Probes
from nodefacts_master.reconcile.groups import Groups
from nodefacts_master.reconcile.node_cache import NodeCache
from nodefacts_master.reconcile.planner import Draft, Planner
from nodefacts_master.reconcile.positions import Positions
from nodefacts_master.reconcile.queue import Lane, WorkQueue
from nodefacts_master.reconcile.reconciler import Reconciler
from nodefacts_master.reconcile.recorder import Recorder
from nodefacts_proto.limits import NOT_LEADER
from nodefacts_runtime import open_files
from nodefacts_runtime.kube.access import Access, Impairment
from nodefacts_runtime.kube.cluster import NODES, Cluster, WatchSpec
from nodefacts_runtime.kube.election import Leadership
from nodefacts_runtime.kube.events import Events
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

STREAM_MAX_AGE = 600


class Master:
    def __init__(
        self,
        cluster: Cluster,
        files: PolicyFiles,
        *,
        namespace: str | None = None,
        authenticate: Authenticate | None = None,
        stream_max_age: float = STREAM_MAX_AGE,
        dry_run: bool = False,
        leadership: Leadership | None = None,
    ) -> None:
        cluster = cluster if isinstance(cluster, Access) else Access(cluster)
        self._cluster, self._dry_run = cluster, dry_run
        self.leading = False
        self.listed = asyncio.Event()
        leadership = leadership or Leadership()
        # Gives the seconds for which this master may still write.
        self.time_to_write = leadership.time_to_write
        self._policy_changed = asyncio.Event()

        self.metrics = Metrics()
        self.store = FactStore()
        self.cache = NodeCache(self._on_node_change)
        self.queue = WorkQueue(lambda: self.policy_store.config.parallelism)
        self.policy_store = PolicyStore(
            files, namespace, self._on_policy, self._look_at, self._policy_changed.set
        )
        self._node_features = self.policy_store.node_features
        self.positions = Positions(self.cache, self.store, self.policy_store, self._look_at)
        self.planner = Planner(
            self.cache,
            self.store,
            self.policy_store,
            self.positions,
            Sandbox(self._look_at),
            cluster.clock.now,
        )
        self.gate = GateController(
            self.planner,
            Probes(
                lambda name: self.queue.add(name, Lane.BULK),
                lambda name: self.streams.ask_again(name),
                lambda: self.policy_store.has_current_rules(cluster),
            ),
        )
        self._events = Events(cluster)
        self._groups = Groups(cluster, self.planner, self._may_write)
        self.recorder = Recorder(self.policy_store, self._events, self.metrics, self._may_write)
        self.streams = Streams(
            self.store,
            self.metrics,
            authenticate,
            stream_max_age,
            self._settings_for,
            self._on_report,
            self._on_close,
            leadership.another_leads,
        )
        self._reconciler = Reconciler(
            cluster,
            self.planner,
            self.queue,
            self.gate,
            self._groups,
            self.recorder,
            self.metrics,
            lambda: self.time_to_write() if self.leading else 0,
            lambda: self.dry_run,
        )
        self._add_gauges()

    @property
    def dry_run(self) -> bool:
        return self._dry_run or self.policy_store.config.dry_run

    def faults(self) -> list[Impairment]:
        """Why this master cannot do all of its job."""
        found = self._cluster.faults()
        if failure := self.planner.sandbox.failure:
            found.append(Impairment("run templates", failure, partial=True))
        if shortage := open_files.shortage(len(self.streams)):
            found.append(Impairment("take more agents", shortage, partial=True))
        return found

    def preview(self, draft: Draft) -> None:
        self._reconciler.preview(draft)

    async def run(self) -> None:
        """Follow the cluster. Nothing is written, and no agent is heard, until `lead(True)`."""
        async with asyncio.TaskGroup() as tasks:
            for work in (
                self._cluster.follow(WatchSpec(NODES, self.cache, self.policy_store.tuning)),
                *self.policy_store.tasks(self._cluster),
                self.planner.sandbox.run(),
                self.queue.run(self._reconciler),
                self.gate.run(),
                self.positions.run(),
                self._groups.run(),
                self._node_features.collect(self._cluster, self.cache.nodes, self._may_write),
                self._events.run(),
                self._relabel(),
                self.planner.silence.run(
                    lambda: self.leading,
                    lambda name: name in self.streams,
                    lambda name: self.queue.add(name, Lane.BULK),
                ),
            ):
                tasks.create_task(work)
            await self.cache.listed.wait()
            await self.policy_store.wait_until_listed()
            self.streams.close(NOT_LEADER)
            self.listed.set()

    def lead(self, leading: bool) -> None:
        self.leading = leading
        # Facts from an earlier term may have been overtaken by reports to another leader.
        for name in list(self.store.reports):
            self._drop_facts(name)
        if leading:
            self.gate.begin_term()
            self._groups.begin_term()
            self._node_features.begin_term()
            self.positions.begin_term()
            self.planner.silence.begin_term()
            self._policy_changed.set()
            self.streams.open()
            log.info(
                "watching %d node(s); each keeps its labels until its agent reports",
                len(self.cache.nodes),
            )
        else:
            self.streams.close(NOT_LEADER)

    async def _relabel(self) -> None:
        while True:
            period = self.policy_store.config.resync_period
            await wait_at_most(self._policy_changed.wait(), max(period, 1) if period > 0 else None)
            self._policy_changed.clear()
            self.planner.engine.keep_only(self.policy_store.policy.rules)
            if self.leading:
                self.recorder.review_rules()
                self.streams.push_all_settings()
                for name in self.store.reports:
                    self.queue.add(name, Lane.BULK)

    def _may_write(self) -> bool:
        return self.leading and not self.dry_run and self.time_to_write() > 0

    def _settings_for(self, name: str) -> Settings:
        node, report = self.cache.nodes.get(name), self.store.reports.get(name)
        return self.policy_store.policy.settings(
            node.labels if node else {}, report.facts if report else None
        )

    def _look_at(self, name: str) -> None:
        if name in self.store.reports:
            self.queue.add(name, Lane.REPORT)

    def _on_policy(self) -> None:
        self.gate.policy_changed()
        self.positions.policy_changed()
        self._policy_changed.set()

    def _on_report(self, name: str) -> None:
        if name not in self.cache.nodes:
            self.recorder.no_such_node(name)
        if shortage := open_files.shortage(len(self.streams)):
            self.recorder.warn_once(shortage)
        self.streams.push_settings(name)
        self.planner.silence.heard(name)
        self.gate.reported(name)
        self.positions.review(name)
        self._look_at(name)

    def _on_close(self, name: str) -> None:
        if name not in self.cache.nodes:
            self._drop_facts(name)

    def _on_node_change(self, before: LabelledNode | None, after: LabelledNode | None) -> None:
        self.gate.node_changed(before, after)
        if before and after and before.uid == after.uid:
            self._node_changed(before, after)
            return
        if before:
            self._node_gone(before, is_replaced=after is not None)
        if after:
            self._node_added(after.name)

    def _node_gone(self, node: LabelledNode, is_replaced: bool) -> None:
        self._drop_facts(node.name)
        # Of a deletion that the watch has missed, we know only that it came after that version.
        as_of = int(node.version or 0) if is_replaced else self.cache.version
        self._node_features.node_gone(node.name, as_of)

    def _node_added(self, name: str) -> None:
        # The agent is asked again, since a Node with a new UID may be another machine.
        self._drop_facts(name)
        self.streams.push_settings(name)
        self.streams.ask_again(name)

    def _node_changed(self, before: LabelledNode, after: LabelledNode) -> None:
        name = after.name
        self.streams.push_settings(name)
        our_write = self._reconciler.writing.get(name)
        if name not in self.store.reports or (our_write and our_write.is_echo_of(after)):
            return
        if not our_write:
            self.recorder.hand_edits.note(before, after)
        self.positions.review(name)
        # An exact write fails if anyone else has written, so after one there is nothing to repair.
        self.queue.add(name, Lane.REPORT if our_write and our_write.exact else Lane.REPAIR)

    def _drop_facts(self, name: str) -> None:
        self.store.reports.pop(name, None)
        self.recorder.forget(name)
        self.gate.forget(name)
        self._reconciler.forget(name)
        self._groups.forget(name)
        self.positions.review(name)

    def _add_gauges(self) -> None:
        nodes, reports = self.cache.nodes, self.store.reports

        def with_unknown_sections() -> int:
            return sum(
                any(
                    s.state is SectionState.UNKNOWN and not s.pending for s in report.facts.values()
                )
                for report in reports.values()
            )

        readings: dict[str, tuple[str, Callable[[], float]]] = {
            "leader": ("1 on the replica that writes.", lambda: self.leading),
            "nodes": ("Nodes in the cluster.", lambda: len(nodes)),
            "nodes_unheard": (
                "Nodes that should have an agent, and have no report.",
                lambda: len(self.planner.nodes_in_scope().keys() - reports.keys()),
            ),
            "agents_connected": ("Open streams.", lambda: len(self.streams)),
            "nodes_with_problems": (
                "Nodes with a problem.",
                lambda: len(self.recorder.status.problems),
            ),
            "nodes_with_unknown_facts": ("Nodes on which a read fails.", with_unknown_sections),
            "changes_held": (
                "Changes that the brake holds, over all nodes.",
                lambda: sum(map(len, self.gate.brake.holding().values())),
            ),
            "losses_waiting": (
                "Removals that wait at the gate, over all nodes.",
                lambda: sum(len(self.gate.waiting(name)) for name in self.gate.gatekeeper.pending),
            ),
            "master_faults": (
                "Missing permissions, failing watches and the like. /readyz names them.",
                lambda: len(self.faults()),
            ),
            "sections": ("Distinct sections in memory.", lambda: self.store.section_count),
            "queue_length": ("Nodes waiting to be planned or patched.", lambda: len(self.queue)),
            "config_error": (
                "1 while an edit of the configuration is refused.",
                lambda: bool(self.policy_store.errors),
            ),
        }
        for name, (description, read) in readings.items():
            self.metrics.reading(name, description, read)
        faults = self.recorder.faults
        self.metrics.readings(
            "nodes_with_fault", "Nodes with a hardware fault.", ("check", "level"), faults.by_check
        )
        self.metrics.readings(
            "nodes_by_health", "Nodes by their verdict.", ("hardware", "status"), faults.by_status
        )
