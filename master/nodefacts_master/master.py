"""The master's parts, and what each does when another has news."""

import asyncio
import logging
import time
from collections.abc import Mapping

from nodefacts_core.base.once import Once
from nodefacts_core.facts.settings import Settings
from nodefacts_core.facts.urgency import Urgency
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import awaiting_approval, has_our_keys
from nodefacts_core.reconcile.state import UNHEARD
from nodefacts_master.ingest.fact_store import FactStore
from nodefacts_master.ingest.intake import Intake
from nodefacts_master.ingest.streams import Authenticate, Streams
from nodefacts_master.ledger.pods import PodTeller
from nodefacts_master.ledger.writer import Ledger
from nodefacts_master.lookout import Lookout
from nodefacts_master.metrics import Metrics
from nodefacts_master.numa.writer import NumaWriter
from nodefacts_master.policy.files import PolicyFiles
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.policy.templates.sandbox import Sandbox
from nodefacts_master.quarantining import KeptQuarantines
from nodefacts_master.reconcile.broken_rules import BrokenRules
from nodefacts_master.reconcile.effects import Effects
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_master.reconcile.groups import Groups
from nodefacts_master.reconcile.holds import end_small_holds
from nodefacts_master.reconcile.node_cache import NodeCache
from nodefacts_master.reconcile.planner import Planner
from nodefacts_master.reconcile.positions import Positions
from nodefacts_master.reconcile.queue import Lane, WorkQueue
from nodefacts_master.reconcile.readings import ClusterReadings
from nodefacts_master.reconcile.reconciler import Reconciler
from nodefacts_master.reconcile.silence import watch_for_silence
from nodefacts_proto.limits import NOT_LEADER
from nodefacts_runtime import open_files
from nodefacts_runtime.kube.access import Access, Impairment
from nodefacts_runtime.kube.cluster import NODES, WatchSpec
from nodefacts_runtime.kube.election import Leadership
from nodefacts_runtime.kube.events import Events
from nodefacts_runtime.kube.term import Term
from nodefacts_runtime.waiting import in_turns, wait_at_most

log = logging.getLogger(__name__)

STREAM_MAX_AGE = 600


class Master:
    def __init__(
        self,
        cluster: Access,
        files: PolicyFiles,
        *,
        namespace: str | None = None,
        authenticate: Authenticate | None = None,
        stream_max_age: float = STREAM_MAX_AGE,
        dry_run: bool = False,
        writes_numa: bool = False,
        leadership: Leadership | None = None,
    ) -> None:
        self._cluster, self._dry_run = cluster, dry_run
        self.cluster_time = cluster.clock.now
        self.leading = False
        self.listed = asyncio.Event()
        self._leadership = leadership or Leadership()
        self._policy_changed = asyncio.Event()
        self.metrics = Metrics()
        self._events, self._said = Events(cluster, self.metrics.events_dropped.inc), Once(2000)

        self.policy_store = PolicyStore(
            files, namespace, self._on_policy, self._queue_if_reported, self._policy_changed.set
        )
        self._node_features = self.policy_store.node_features
        self.fleet = Fleet(NodeCache(self._on_node_change), self.policy_store)
        self.fact_store = FactStore(self.fleet.states)
        self.streams = Streams(
            Intake(self.fact_store, self.metrics, self._on_report, self._on_numa),
            self.metrics,
            authenticate,
            stream_max_age,
            self._settings_for,
            self._on_close,
            self._leadership.another_leads,
            lambda: self.fleet.pace,
        )
        self.queue = WorkQueue(
            lambda: self.policy_store.config.parallelism,
            lambda name: self.fleet.state(name).is_urgent,
        )
        self.positions = Positions(self.fleet, self._queue_if_reported)
        self._readings = ClusterReadings(self.fleet, self._queue_in_bulk)
        self.planner = Planner(
            self.fleet,
            self.positions,
            self._readings,
            Sandbox(self._queue_if_reported),
            cluster.clock.now,
            lambda: self.dry_run,
        )
        self.broken_rules = BrokenRules(self.policy_store, self.metrics, self._warn)
        self.ledger = Ledger(cluster.unjudged, self.fleet, self.queue, self._may_write)
        self.teller = PodTeller(
            cluster.unjudged, self.fleet, self.queue, self._warn, self.ledger.backlog.add
        )
        self.lookout = Lookout(
            cluster.unjudged,
            self.fleet,
            self.queue,
            self._may_write,
            self.metrics.events_dropped.inc,
        )
        self._quarantines = KeptQuarantines(cluster, self.fleet, self.queue, self._may_write)
        self.numa: NumaWriter | None = None
        if writes_numa:
            self.numa = NumaWriter(
                cluster.unjudged,
                self.fleet,
                self.streams,
                self.queue,
                self._may_write,
                self.metrics.numa_writes.inc,
            )
        effects = Effects(
            self.fleet,
            self._readings,
            self.broken_rules,
            self.metrics,
            self._warn,
            self.streams.ask_again,
            self.streams.ask_for_pods,
            self._follow_up,
            self.lookout.values_taken,
        )
        self._reconciler = Reconciler(
            cluster,
            self.fleet,
            self.planner,
            effects,
            self.queue,
            self.metrics,
            Term("master", self._time_to_write),
            self.streams.confirm,
        )

    @property
    def dry_run(self) -> bool:
        return self._dry_run or self.policy_store.config.dry_run

    def faults(self) -> list[Impairment]:
        """Why this master cannot do all of its job."""
        found = [*self._cluster.faults(), *self._leadership.faults()]
        if failure := self.planner.sandbox.failure:
            found.append(Impairment("run templates", failure, partial=True))
        if shortage := open_files.shortage(len(self.streams)):
            found.append(Impairment("take more agents", shortage, partial=True))
        return found

    def is_idle(self) -> bool:
        """Whether no node and no agent waits, and no handover is near."""
        if not self.leading:
            return self._leadership.another_leads()
        is_busy = len(self.queue) or len(self.streams.admission)
        return not is_busy and time.monotonic() > self.fleet.all_back_at

    async def run(self) -> None:
        """Follow the cluster. Nothing is written, and no agent is heard, until `lead(True)`."""
        cluster, fleet, store = self._cluster, self.fleet, self.policy_store
        async with asyncio.TaskGroup() as tasks:
            for work in (
                cluster.follow(WatchSpec(NODES, fleet.cache, store.tuning)),
                *store.tasks(cluster),
                self.planner.sandbox.run(),
                self.streams.admission.run(),
                self.queue.run(self._reconciler),
                self._readings.complete_counts(),
                self._readings.list_rules(lambda: store.has_current_rules(cluster)),
                self.positions.run(),
                Groups(cluster, fleet, self._may_write).run(),
                self._node_features.collect(cluster, fleet.nodes, self._may_write),
                self._events.run(),
                self.ledger.run(self.teller),
                self.teller.run(),
                self.lookout.run(),
                self.lookout.events.run(),
                self._quarantines.run(),
                self._relabel(),
                watch_for_silence(
                    fleet, lambda name: name in self.streams, self._can_be_told, self._queue_in_bulk
                ),
                end_small_holds(self.planner, self._queue_in_bulk),
            ):
                tasks.create_task(work)
            if self.numa:
                tasks.create_task(self.numa.run())
            await fleet.cache.listed.wait()
            await store.wait_until_listed()
            self.streams.close(NOT_LEADER)
            self.listed.set()

    def lead(self, leading: bool) -> None:
        self.leading = leading
        # Facts from an earlier term may have been overtaken by reports to another leader.
        for name in list(self.fleet.states):
            self._drop_state(name)
        if not leading:
            self._reconciler.term.end()
            self.streams.close(NOT_LEADER)
            return
        self.fleet.begin_term(self._cluster.clock.now())
        for name in self.fleet.earlier.names():
            self._restore(name)
        for part in (
            self._readings,
            self._node_features,
            self.positions,
            self.ledger,
            self.lookout,
        ):
            part.begin_term()
        self._policy_changed.set()
        self.streams.open()
        count = len(self.fleet.nodes)
        log.info("watching %d node(s); each keeps its labels until its agent reports", count)

    async def _relabel(self) -> None:
        while True:
            period = self.policy_store.config.resync_period
            await wait_at_most(self._policy_changed.wait(), max(period, 1) if period > 0 else None)
            self._policy_changed.clear()
            self.planner.engine.keep_only(self.policy_store.policy.rules)
            if self.leading:
                self.broken_rules.refresh()
                # Nodes with neighbouring names tend to be alike, and so to share a plan.
                async for name in in_turns(sorted({*self.streams, *self.fleet.states})):
                    self.streams.push_settings(name)
                    if self.fleet.state(name).report:
                        self._queue_in_bulk(name)

    def _time_to_write(self) -> float:
        """The seconds for which this master may still write."""
        return self._leadership.time_to_write() if self.leading else 0

    def _can_be_told(self) -> bool:
        """Whether an agent that dialled now would be heard."""
        is_served = self._cluster.is_watching(NODES) and self.streams.can_check_tokens()
        return self._time_to_write() > 0 and is_served

    def _may_write(self) -> bool:
        return not self.dry_run and self._time_to_write() > 0

    def _warn(self, about: Mapping[str, str], reason: str, message: str, occasion: str) -> None:
        if not self.dry_run:
            self._events.warn(about, reason, message, occasion)

    def _settings_for(self, name: str) -> Settings:
        node, report = self.fleet.nodes.get(name), self.fleet.state(name).report
        return self.policy_store.policy.settings(node, report.facts if report else None)

    def _queue_if_reported(self, name: str) -> None:
        if self.fleet.state(name).report:
            self.queue.add(name, Lane.REPORT)

    def _queue_in_bulk(self, name: str) -> None:
        self.queue.add(name, Lane.BULK)

    def _follow_up(self, name: str) -> None:
        self.teller.backlog.add(name)
        self.ledger.backlog.add(name)

    def _on_policy(self) -> None:
        self._readings.is_count_complete = False
        self.fleet.brake.forget_before(time.monotonic() - self.policy_store.config.brake_window)
        self.positions.policy_changed()
        self._policy_changed.set()

    def _on_report(self, name: str, urgency: Urgency) -> None:
        if name not in self.fleet.nodes and self._said.is_new(name):
            log.warning(
                "an agent reports for node %s, which does not exist; it is labelled once it does",
                name,
            )
        if (shortage := open_files.shortage(len(self.streams))) and self._said.is_new(shortage):
            log.warning("%s", shortage)
        self.streams.push_settings(name)
        self._readings.reported(name)
        self.positions.refresh(name)
        self.queue.add(name, self._lane_of_report(name, urgency))

    def _on_numa(self, name: str) -> None:
        if self.numa:
            self.numa.backlog.add(name)

    def _lane_of_report(self, name: str, urgency: Urgency) -> Lane:
        node, state = self.fleet.nodes.get(name), self.fleet.state(name)
        if state.has_health_news:
            return Lane.HEALTH
        is_labelled = node is not None and has_our_keys(node)
        is_only_back = urgency is Urgency.QUIET and is_labelled and not state.gate.pending
        return Lane.BULK if is_only_back else Lane.REPORT

    def _restore(self, name: str) -> None:
        """The node has not reported, so its earlier version is all that there is to go by."""
        if self.leading and name in self.fleet.nodes and self.fleet.earlier_node(name):
            self.fleet.states.setdefault(name, UNHEARD)
            self.queue.add(name, Lane.REPAIR)

    def _on_close(self, name: str) -> None:
        if name not in self.fleet.nodes:
            self._drop_state(name)

    def _on_node_change(self, before: LabelledNode | None, after: LabelledNode | None) -> None:
        self.ledger.node_changed(before, after)
        self._quarantines.node_changed(before, after)
        if before and after and before.uid == after.uid:
            self._node_changed(before, after)
            return
        if before:
            self._node_gone(before, is_replaced=after is not None)
        if after:
            self._node_added(after)

    def _node_gone(self, node: LabelledNode, is_replaced: bool) -> None:
        if self.fleet.state(node.name).report is None:
            self.fleet.earlier.node_gone(node)
        self.fleet.node_gone(node)
        self.teller.node_gone(node.name)
        self.lookout.node_gone(node)
        self._drop_state(node.name)
        self.fleet.brake.set_holds(node.name, ())
        # Of a deletion that the watch has missed, we know only that it came after that version.
        as_of = int(node.version or 0) if is_replaced else self.fleet.cache.version
        self._node_features.node_gone(node.name, as_of)

    def _node_added(self, node: LabelledNode) -> None:
        # The agent is asked again, since a Node with a new UID may be another machine.
        self._drop_state(node.name)
        self.fleet.node_added(node)
        self.fleet.brake.set_holds(node.name, awaiting_approval(node))
        self.streams.push_settings(node.name)
        self.streams.ask_again(node.name)
        self._on_numa(node.name)
        self._restore(node.name)

    def _node_changed(self, before: LabelledNode, after: LabelledNode) -> None:
        name, our_write = after.name, self._reconciler.writing.get(after.name)
        if awaiting_approval(before) != awaiting_approval(after):
            self.fleet.brake.set_holds(name, awaiting_approval(after))
        self.streams.push_settings(name)
        if (state := self.fleet.state(name)).report is None:
            self.fleet.earlier.node_changed(before, after)
            self._restore(name)
            if state.is_silent and not our_write:
                self.queue.add(name, Lane.REPAIR)
            return
        self.positions.refresh(name)
        if not our_write:
            self.fleet.update(name, lambda state: state.edited(before, after))
        elif our_write.is_echo_of(after):
            return
        # A write that checks the version fails if anyone else has written, so it needs no repair.
        is_ours_alone = our_write and our_write.needs_version_check
        self.queue.add(name, Lane.REPORT if is_ours_alone else Lane.REPAIR)

    def _drop_state(self, name: str) -> None:
        self.fleet.states.pop(name, None)
        self.positions.refresh(name)
