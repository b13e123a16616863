"""Telling the workloads that our writes have stranded. They are listed only after such a write."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence, Sized
from typing import Any, TypeVar

from nodefacts_core.kube.objects import PodSpec
from nodefacts_core.node.label_changes import LabelChange, recorded_changes
from nodefacts_core.node.model import LabelledNode, as_schedulable
from nodefacts_core.placement.slots import shape_of
from nodefacts_core.waiting.matcher import Matcher
from nodefacts_core.waiting.pace import LONGEST_PAUSE, Pace, Suspicion
from nodefacts_core.waiting.roster import LiveWorkload, Outlook
from nodefacts_core.waiting.stranding import STRANDED, event_message
from nodefacts_core.waiting.strandings import Departure, Strandings
from nodefacts_master.plugin_lag import PluginLags
from nodefacts_master.reconcile.backlog import give_way
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_runtime.kube.cluster import ApiError, Cluster, WatchSpec
from nodefacts_runtime.kube.events import Events, reference_to
from nodefacts_runtime.kube.listing import Lister
from nodefacts_runtime.kube.workloads import visible_workloads
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)
T = TypeVar("T")

# A relabel of the whole fleet ends before the workloads are listed, unless it takes longer.
_PATIENCE = 60
# A new leader takes up the changes of so many seconds, since the last may not have judged them.
_RECALLED = LONGEST_PAUSE + _PATIENCE
# The workloads that a change strands together all get their Event, up to this many.
_ROOM_FOR_EVENTS = 10_000
_LOOK_AGAIN = 1.0
# Between two looks the master rests so many times as long as the last one took.
_REST = 50
# The master's other work gets its turn after so many seconds.
_IN_ONE_GO = 0.005


class Lookout:
    def __init__(
        self,
        cluster: Cluster,
        fleet: Fleet,
        labels_waiting: Sized,
        may_write: Callable[[], bool],
        on_drop: Callable[[], None],
    ) -> None:
        self._cluster, self._fleet = _GivingWay(cluster, labels_waiting), fleet
        self._labels_waiting, self._may_write = labels_waiting, may_write
        # These have a queue of their own, so that they never delay the Events of a fault.
        self.events = Events(cluster, on_drop, _ROOM_FOR_EVENTS)
        self._pace, self._due = Pace(), asyncio.Event()
        # The changes that no list of workloads has been held against yet.
        self._changes: list[LabelChange] = []
        self._recall_since: float | None = None
        # A node that has gone since those changes was still there at them, as in a scale-down.
        self._departures: list[Departure] = []
        self._lags = PluginLags(fleet)
        # What the workloads of the last list ask for, each shape once.
        self._known: Sequence[PodSpec] = ()
        self._suspicion, self._weighed = Suspicion.SLIGHT, 0
        # The right that the master lacks, for `status`.
        self.problem = ""

    def begin_term(self) -> None:
        self._recall_since = self._cluster.clock.now() - _RECALLED
        self._due.set()

    def values_taken(self, changes: Sequence[LabelChange]) -> None:
        self._changes += changes
        self._lags.note(changes)
        self._pace.changed(time.monotonic())
        self._due.set()

    def node_gone(self, node: LabelledNode) -> None:
        if self._changes:
            now = int(self._cluster.clock.now())
            self._departures.append(Departure(as_schedulable(node), now))

    async def run(self) -> None:
        while True:
            await wait_at_most(self._due.wait(), _LOOK_AGAIN if self._lags.by_node else None)
            await self._follow_plugins()
            if not self._due.is_set():
                continue
            await give_way(self._labels_waiting, _PATIENCE)
            self._due.clear()
            rest = _LOOK_AGAIN
            try:
                await self._recall()
                rest = await self._look()
            except ApiError as error:
                log.warning("cannot list the workloads: %s; trying again", error)
            except Exception:
                # A defect that one workload brings out must not stop the master.
                log.exception("cannot record Events on stranded workloads; please report this")
                self._forget()
            if self._changes:
                self._due.set()
                await asyncio.sleep(rest)

    async def _recall(self) -> None:
        since, self._recall_since = self._recall_since, None
        if since is None:
            return
        recalled: list[LabelChange] = []
        async for node in _in_turns(list(self._fleet.nodes.values())):
            changes = recorded_changes(node.name, node.annotations)
            recalled += (change for change in changes if change.time >= since)
        self._changes = [*recalled, *self._changes]
        self._lags.note(recalled)

    async def _follow_plugins(self) -> None:
        async for name in _in_turns(list(self._lags.by_node)):
            if changes := self._lags.take_followed(name):
                self.values_taken(changes)

    async def _look(self) -> float:
        """Returns how long to rest before the next look."""
        if not (self._changes and self._may_write()):
            self._forget()
            return _LOOK_AGAIN
        started = time.monotonic()
        if not self._pace.take(started, await self._how_suspect()):
            return max(_LOOK_AGAIN, _REST * (time.monotonic() - started))
        workloads = await self._list()
        strandings = self._strandings()
        self._forget()
        async for live in _in_turns(workloads):
            stranding = strandings.of(live)
            # A pod that was left behind by some other write is not ours to tell.
            if stranding and (change := stranding.change) and self._may_write():
                about = reference_to(live.api_version, live.workload.kind, live.workload.metadata)
                message = event_message(live, stranding)
                self.events.warn(about, STRANDED, message, f"{change.node} {change.time}")
        return _LOOK_AGAIN

    async def _how_suspect(self) -> Suspicion:
        if self._suspicion is Suspicion.SLIGHT and self._weighed < len(self._changes):
            self._weighed, strandings = len(self._changes), self._strandings()
            if strandings.has_a_value_gone() or any(
                [strandings.last_change_for(spec) async for spec in _in_turns(self._known)]
            ):
                self._suspicion = Suspicion.STRONG
        return self._suspicion

    async def _list(self) -> list[LiveWorkload]:
        lister = Lister(self._cluster)
        listed = await visible_workloads(lister)
        problem = ""
        if lister.refusals:
            problem = (
                "Some stranded workloads get no Event, since the master may not list "
                f"{', '.join(lister.refusals)}; give its role the rights that the chart has"
            )
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem
        workloads = [live for live in listed if live.outlook is Outlook.MAKES_PODS]
        specs = [live.likely_spec async for live in _in_turns(workloads)]
        self._known = list({shape_of(spec): spec for spec in specs}.values())
        return workloads

    def _strandings(self) -> Strandings:
        matcher = Matcher(list(map(as_schedulable, self._fleet.nodes.values())))
        # A change that has waited for its device plugin comes after later ones.
        changes = sorted(self._changes, key=lambda change: change.time)
        return Strandings(matcher, changes, list(self._departures))

    def _forget(self) -> None:
        self._changes, self._departures = [], []
        self._suspicion, self._weighed = Suspicion.SLIGHT, 0


async def _in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    turn_ends = time.monotonic() + _IN_ONE_GO
    for item in items:
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _IN_ONE_GO
        yield item


class _GivingWay:
    """A Cluster each of whose requests waits for the nodes that wait for their labels."""

    def __init__(self, cluster: Cluster, labels_waiting: Sized) -> None:
        self._cluster, self._labels_waiting, self.clock = cluster, labels_waiting, cluster.clock

    async def call(self, method: str, path: str, body: Any = None, timeout: float = 10) -> bytes:
        await give_way(self._labels_waiting)
        return await self._cluster.call(method, path, body, timeout)

    async def follow(self, spec: WatchSpec) -> None:
        await self._cluster.follow(spec)
