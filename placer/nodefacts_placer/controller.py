"""Taking the gangs one at a time, and carrying out the next step of each."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from nodefacts_core.base.cache import Cache
from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.text import some
from nodefacts_core.kube.constraints import not_modelled
from nodefacts_core.kube.objects import Pod
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.placement import patches
from nodefacts_core.placement.gangs import Gang, Phase, Record, gangs_of, is_gated
from nodefacts_core.placement.layers import (
    GROUP,
    JobTopology,
    Layers,
    parse_cluster_topology,
    parse_job_topology,
)
from nodefacts_core.placement.messages import quorum_warning
from nodefacts_core.placement.slots import Site, sites_for
from nodefacts_core.placement.steps import (
    GATED,
    ClusterView,
    Note,
    RollBack,
    Start,
    Wait,
    has_room,
    next_step,
)
from nodefacts_placer.cache import ClusterCache, Custom, version_of
from nodefacts_placer.writes import Writes
from nodefacts_runtime.kube.clock import clock_of
from nodefacts_runtime.kube.cluster import ApiError, Cluster
from nodefacts_runtime.kube.events import Events
from nodefacts_runtime.serving.metrics import Registry

log = logging.getLogger(__name__)

# Between reserving and releasing: time for a pod that the scheduler had in hand to show up.
RECHECK_PAUSE = 0.1
_WATCH_PATIENCE = 5
_IDLE, _RETRY = 30, 1
# A rolled-back gang has no pods for a while, and its record must outlast that.
_RECORD_LIFE = 900
_PODS_WITH_EVENTS = 16
# A waiting gang's figures change with every pod in the cluster. This bounds the writes for it.
_CONDITIONS_PER_SECOND = 20


class Placer:
    def __init__(
        self, cluster: Cluster, metrics: Registry, bind_timeout: float, nominate: bool
    ) -> None:
        self._cluster, self._bind_timeout, self._nominate = cluster, bind_timeout, nominate
        # Records, and the pods' own times, are by the API server's clock.
        self._now = clock_of(cluster).now
        self.state = ClusterCache()
        self.writes = Writes(cluster, self.state)
        self._events = Events(cluster)
        self.leading = False
        self._gangs: list[Gang] = []
        self._records: dict[tuple[tuple[str, str], str], Record] = {}
        self._quiet_until: Cache[float] = Cache(10_000)
        self._said: Cache[bool] = Cache(1000)
        self._jobs_due = 0.0
        self._placed = metrics.counter(
            "gangs_placed", "Gangs, or later parts of them, that were bound."
        )
        self._rollbacks = metrics.counter(
            "gang_rollbacks", "Partly started gangs that were rolled back."
        )
        metrics.reading("placer_leader", "1 on the replica that places.", lambda: self.leading)
        metrics.reading(
            "gangs_waiting",
            "Gangs with gated pods.",
            lambda: sum(bool(g.gated) for g in self._gangs),
        )

    def lead(self, leading: bool) -> None:
        self.leading, self._gangs, self._jobs_due = leading, [], 0
        self.state.changed.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for work in (*self.state.watches(self._cluster), self._events.run()):
                tasks.create_task(work)
            await self.state.wait_until_listed()
            while True:
                self.state.changed.clear()
                started = time.process_time()
                again = await self._round() if self.leading else math.inf
                # Every pod in the cluster can start a round, so rounds get a share of the time.
                await asyncio.sleep(max(0.05, min(2 * (time.process_time() - started), 2)))
                with suppress(TimeoutError):
                    await asyncio.wait_for(
                        self.state.changed.wait(), min(again - self._now(), _IDLE)
                    )

    async def _round(self) -> float:
        """Returns when to look again at the latest."""
        jobs = self.state.jobs.items
        self._records = {(job, key): r for job in jobs for key, r in jobs[job].records().items()}
        self._gangs = gangs_of(self.state.gang_pods.values())
        with_pods = {(gang.job, gang.key) for gang in self._gangs}
        self._gangs += (Gang(job, key, None) for job, key in self._records.keys() - with_pods)
        again = math.inf
        for gang in (*self._gangs, None):
            try:
                due = await (self._advance(gang) if gang else self._resume_jobs())
                again = min(again, due or again)
            except ApiError as error:
                self._say(logging.WARNING, f"{error}; trying again")
                again = min(again, self._now() + max(_RETRY, error.retry_after))
            await asyncio.sleep(0)
        return again

    async def _advance(self, gang: Gang) -> float | None:
        record, now = self._records.get((gang.job, gang.key)), self._now()
        if not gang.pods and not (record and record.phase is Phase.ROLLING_BACK):
            if record and not (record.rollbacks and now < record.since + _RECORD_LIFE):
                await self._record(gang, None)
            return None
        try:
            job, layers = self._policy(gang)
            world = ClusterView(
                layers,
                lambda name: ("", name) in self.state.nodes.items,
                lambda pods: self._sites(gang, pods, layers),
                self._bind_timeout,
                now,
            )
            step = next_step(gang, record or Record(), job, world)
        except BadInput as error:
            return await self._wait(gang, Wait(GATED, f"{error}. The pod stays gated", True))
        match step:
            case Wait():
                if (
                    record
                    and record.phase is Phase.PLANNED
                    and not (gang.members or gang.succeeded)
                ):
                    await self._record(
                        gang, msgspec.structs.replace(record, phase=Phase.ROLLED_BACK, pods=())
                    )
                return await self._wait(gang, step)
            case Start():
                await self._start(gang, step, job, layers)
            case Note():
                await self._record(gang, step.record)
                self._placed.inc(step.record.phase is Phase.PLACED)
            case RollBack():
                await self._roll_back(gang, step)
        return now + _RETRY

    def _policy(self, gang: Gang) -> tuple[JobTopology, Layers]:
        job, cluster = (
            self.state.jobs.items.get(gang.job),
            self.state.layers.items.get(("", "default")),
        )
        if job is None:
            raise BadInput(f"there is no JobNetworkTopology {'/'.join(gang.job)}; create it")
        if cluster is None:
            raise BadInput(
                "there is no ClusterNetworkTopology named default; `nodefacts topology --emit "
                "koordinator` makes one"
            )
        return parse_job_topology(job.as_json()), parse_cluster_topology(cluster.as_json())

    def _sites(self, gang: Gang, pods: Sequence[Pod], layers: Layers) -> list[Site]:
        reserved: dict[str, Counter[str]] = {}
        for other in self._gangs:
            record = self._records.get((other.job, other.key))
            if record and record.phase is Phase.PLANNED and other is not gang:
                planned = {one.uid: one.node for one in record.pods}
                for pod in filter(self._is_still_gated, other.pods):
                    node = planned.get(pod.metadata.uid, "")
                    reserved.setdefault(node, Counter()).update(requests_of(pod.spec))

        def used(name: str) -> Counter[str]:
            taken = self.state.used.get(name) or Counter()
            return taken + reserved[name] if name in reserved else taken

        return sites_for((pod.spec for pod in pods), self.state.nodes.items.values(), used, layers)

    def _is_still_gated(self, pod: Pod) -> bool:
        current = self.state.gang_pods.get((pod.metadata.namespace, pod.name))
        return current is not None and is_gated(current)

    async def _record(self, gang: Gang, record: Record | None) -> None:
        await self.writes.record(gang.job, gang.key, record)
        self._records.pop((gang.job, gang.key), None)
        self._records.update({(gang.job, gang.key): record} if record else {})

    async def _start(self, gang: Gang, step: Start, job: JobTopology, layers: Layers) -> None:
        pods = [pod for pod, _ in step.pods]
        nodes = {pod.metadata.uid: node for pod, node in step.pods}
        unweighed = sorted({name for pod in pods for name in not_modelled(pod.spec)})
        caveats = [f"the placer does not weigh {', '.join(unweighed)}"] if unweighed else []
        caveats += quorum_warning(pods[0], job)
        for pod in pods[:_PODS_WITH_EVENTS] if caveats else ():
            self._events.warn(_about(pod), "PlacementCaveat", "; ".join(caveats), "")

        def reserve(pod: Pod) -> Any:
            node = nodes[pod.metadata.uid]
            return patches.status_patch(
                pod, GATED, f"planned for node {node}", node, self._nominate
            )

        paths = self._paths(nodes.values(), layers)
        await self._record(gang, step.record)
        reserved = await self.writes.patch_gated(pods, reserve, "/status")
        fresh = await self._watch_reaches(max(map(version_of, reserved), default=0))
        await asyncio.sleep(RECHECK_PAUSE)
        alive = (self.state.gang_pods.get((p.metadata.namespace, p.name)) for p in reserved)
        whole = sum(bool(p and not p.metadata.deletion_timestamp) for p in alive) == len(pods)
        in_place = paths == self._paths(nodes.values(), layers)
        if not (
            fresh
            and whole
            and in_place
            and has_room(list(nodes.values()), self._sites(gang, pods, layers))
        ):
            log.info(
                "gang %s: the cluster changed under its plan, so it is planned again", gang.key
            )
            return
        await self.writes.patch_gated(
            pods, lambda pod: patches.release(pod, nodes[pod.metadata.uid])
        )
        where = some(sorted(set(nodes.values())))
        log.info(
            "gang %s: released %d pod(s) in %s: %s", gang.key, len(pods), step.record.domain, where
        )

    def _paths(self, names: Iterable[str], layers: Layers) -> list[list[str]]:
        nodes = filter(None, (self.state.nodes.items.get(("", name)) for name in names))
        return [[layer.value_on(node.labels) for layer in layers] for node in nodes]

    async def _watch_reaches(self, version: int) -> bool:
        deadline = time.monotonic() + _WATCH_PATIENCE
        while self.state.pods.version < version and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        return self.state.pods.version >= version

    async def _wait(self, gang: Gang, step: Wait) -> float | None:
        stale = [
            p
            for p in gang.gated
            if step.reason and not patches.has_condition(p, step.reason, step.message)
        ]
        if not stale:
            return step.until
        quiet_until = self._quiet_until.get(gang.key) or 0
        if self._now() < quiet_until and all(
            patches.has_condition(pod, step.reason) for pod in stale
        ):
            return min(quiet_until, step.until or math.inf)
        self._quiet_until.put(gang.key, self._now() + len(stale) / _CONDITIONS_PER_SECOND, 1)
        await self.writes.patch_gated(
            stale, lambda pod: patches.status_patch(pod, step.reason, step.message), "/status"
        )
        if step.is_fault:
            self._say(logging.INFO, f"gang {gang.key} waits: {step.message}")
            for pod in stale[:_PODS_WITH_EVENTS]:
                self._events.warn(_about(pod), "FailedScheduling", step.message, step.message)
        return step.until

    async def _roll_back(self, gang: Gang, step: RollBack) -> None:
        owner, record = gang.owner, step.record
        if owner is None:
            action = "Nothing would make these pods again, so they are left; delete them to retry"
            record = Record(Phase.PLACED, record.since, (), record.domain, was_whole=True)
        else:
            action = "The stuck pods are replaced" if record.was_whole else "It is rolled back"
        if step.why:
            await self._record(gang, record)
            self._rollbacks.inc()
            message = f"Gang {gang.key} is partly started: {step.why}. {action}."
            log.warning("%s", message)
            subjects = [
                *map(_about, step.pods[:_PODS_WITH_EVENTS]),
                _about(self.state.jobs.items[gang.job]),
            ]
            for about in subjects:
                self._events.warn(about, "PartlyStarted", message, f"{gang.key} {record.since}")
        # Deleting a Job's pods would spend its retries. Suspending it does not.
        if (
            owner
            and (owner.api_version, owner.kind) == ("batch/v1", "Job")
            and not record.was_whole
        ):
            await self.writes.suspend(step.pods[0].metadata.namespace, owner)
            self._jobs_due = 0
        elif owner:
            await self.writes.delete(step.pods)

    async def _resume_jobs(self) -> float:
        def is_due(job: Any) -> bool:
            conditions = job.get("status", {}).get("conditions") or ()
            noticed = any((c["type"], c["status"]) == ("Suspended", "True") for c in conditions)
            running = {gang.owner.uid for gang in self._gangs if gang.owner and gang.pods}
            return not job["spec"].get("suspend") or (
                noticed and job["metadata"]["uid"] not in running
            )

        if self._now() >= self._jobs_due:
            self._jobs_due = self._now() + (0.2 if await self.writes.resume_jobs(is_due) else _IDLE)
        return self._jobs_due

    def _say(self, level: int, text: str) -> None:
        if not self._said.get(key := (text, int(self._now() // 600))):
            self._said.put(key, True, 1)
            log.log(level, "%s", text)


def _about(found: Pod | Custom) -> dict[str, str]:
    meta = found.metadata
    version, kind = (
        ("v1", "Pod") if isinstance(found, Pod) else (f"{GROUP}/v1alpha1", "JobNetworkTopology")
    )
    return {
        "apiVersion": version,
        "kind": kind,
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
    }
