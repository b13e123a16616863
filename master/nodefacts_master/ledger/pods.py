"""Telling the pods that had a device of its fault. Pods are read only at such a moment."""

import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence, Sized
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from nodefacts_core.base.budgets import Budgets
from nodefacts_core.base.cache import Cache
from nodefacts_core.facts.jobs import Sighting
from nodefacts_core.health.record import Record, read_record
from nodefacts_core.kube.dra import ResourceSlice
from nodefacts_core.ledger.episode import MOST_PODS
from nodefacts_core.ledger.jobs import (
    Held,
    Notice,
    Presence,
    Reason,
    SightedPod,
    devices_by_name,
    held_devices,
    notices_for,
    presence_of,
    why_unknown,
)
from nodefacts_core.node.ownership import HEALTH_RECORD
from nodefacts_master.reconcile.backlog import Backlog
from nodefacts_master.reconcile.broken_rules import Warn
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_runtime.kube.cluster import ApiError, Cluster, tolerating
from nodefacts_runtime.kube.events import reference_to
from nodefacts_runtime.kube.listing import each

log = logging.getLogger(__name__)

# A node may have so many pods looked up at once, which is all of its own, and then in a second.
BURST, PER_SECOND = 120, 0.5
# A pod that keeps being sighted is looked up again after this long, since it may be a successor.
_LOOK_AGAIN = 30
_SLICES_LAST = 5
_SLICES = "/apis/resource.k8s.io/v1/resourceslices"


class _Listed(NamedTuple):
    at: float
    slices: list[ResourceSlice]


class _OverBudget(Exception):
    """The node has caused too many requests for now."""


class PodTeller:
    def __init__(
        self,
        cluster: Cluster,
        fleet: Fleet,
        labels_waiting: Sized,
        warn: Warn,
        on_named: Callable[[str], None],
    ) -> None:
        self._cluster, self._fleet, self._warn, self._on_named = cluster, fleet, warn, on_named
        self.backlog = Backlog(labels_waiting)
        self._budgets = Budgets(BURST, PER_SECOND)
        # The pods of each node's episodes, until the ledger has them and beyond.
        self._named: dict[str, dict[str, list[str]]] = {}
        # When the pod of each notice that was dealt with had been sighted.
        self._told: Cache[int] = Cache(50_000)
        self._slices: Cache[_Listed] = Cache(200)
        # The rights that the master lacks, by resource.
        self.refusals: dict[str, str] = {}

    def pods_of(self, name: str) -> Mapping[str, Sequence[str]]:
        return self._named.get(name, {})

    def why_unknown(self, name: str) -> str:
        report = self._fleet.state(name).report
        return why_unknown(report.jobs) if report else ""

    def node_gone(self, name: str) -> None:
        self._named.pop(name, None)

    async def run(self) -> None:
        await self.backlog.run(self._tell)

    async def holders(
        self, name: str, record: Record, sightings: Collection[Sighting]
    ) -> list[Held]:
        slices = await self._slices_of(name) if any(one.dra for one in sightings) else ()
        return list(held_devices(sightings, record, devices_by_name(slices)))

    async def pod_of(self, seen: Sighting) -> SightedPod | None:
        """Returns None if there is none, or if the master may not read it."""
        path = f"/api/v1/namespaces/{seen.namespace}/pods/{seen.pod}"
        try:
            pod = msgspec.json.decode(await self._cluster.call("GET", path), type=SightedPod)
        except ApiError as error:
            if error.status not in (400, 404):
                self._refused("pods", "No pod gets an Event about a fault", error)
            return None
        self.refusals.pop("pods", None)
        return pod

    async def _tell(self, name: str) -> None:
        node, state = self._fleet.nodes.get(name), self._fleet.state(name)
        record = read_record(node.annotations.get(HEALTH_RECORD)) if node else None
        if not (record and state.health and state.sighted):
            return
        try:
            holders = await self.holders(name, record, state.sighted)
            for notice in notices_for(name, record, state.health.faults, holders, state.sighted):
                await self._deliver(name, notice)
        except (ApiError, _OverBudget):
            self.backlog.add_later(name)
        recorded = {one.episode for one in (*record.faults, *(end.fault for end in record.ended))}
        if kept := {
            one: pods for one, pods in self._named.pop(name, {}).items() if one in recorded
        }:
            self._named[name] = kept

    async def _deliver(self, name: str, notice: Notice) -> None:
        seen = notice.seen
        key = (name, seen.namespace, seen.pod, notice.occasion, notice.episodes)
        if (last := self._told.get(key)) is not None and seen.time < last + _LOOK_AGAIN:
            return
        await self._spend(name)
        pod = await self.pod_of(seen)
        self._told.put(key, seen.time, 1)
        presence = presence_of(pod, name, seen)
        if pod and presence is Presence.THERE:
            # A program that is started again and errs again is told again.
            run = pod.restarts if notice.reason is Reason.PROGRAM_ERROR else 0
            about = reference_to("v1", "Pod", pod.metadata)
            self._warn(about, notice.reason.value, notice.message, f"{notice.occasion} {run}")
        if presence is not Presence.NOT_THERE:
            for episode in notice.episodes:
                self._name(name, episode, f"{seen.namespace}/{seen.pod}")

    def _name(self, node: str, episode: str, pod: str) -> None:
        pods = self._named.setdefault(node, {}).setdefault(episode, [])
        if pod not in pods and len(pods) < MOST_PODS:
            pods.append(pod)
            self._on_named(node)

    async def _spend(self, name: str) -> None:
        if not self._budgets.take(name, time.monotonic()):
            raise _OverBudget
        await self.backlog.give_way()

    async def _slices_of(self, name: str) -> list[ResourceSlice]:
        """One list serves a storm of reports."""
        if (listed := self._slices.get(name)) and time.monotonic() - listed.at < _SLICES_LAST:
            return listed.slices
        await self.backlog.give_way()
        slices, query = [], urlencode({"fieldSelector": f"spec.nodeName={name}"})
        try:
            with tolerating(404):
                slices = [
                    one async for one in each(self._cluster, f"{_SLICES}?{query}", ResourceSlice)
                ]
            self.refusals.pop("resourceslices", None)
        except ApiError as error:
            self._refused("resourceslices", "A device of DRA is known only by its name", error)
        self._slices.put(name, _Listed(time.monotonic(), slices), 1)
        return slices

    def _refused(self, resource: str, consequence: str, error: ApiError) -> None:
        """Any other error than a lack of the right is worth another try."""
        if error.status != 403:
            raise error
        problem = f"{consequence}, since the master may not read {resource}"
        problem += "; give its role the rights that the chart has"
        if self.refusals.get(resource) != problem:
            log.warning("%s", problem)
        self.refusals[resource] = problem
