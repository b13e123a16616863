"""Taking the gangs one at a time, and carrying out the next step of each."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable

from nodefacts_core.base.cache import Cache
from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.once import Once
from nodefacts_core.kube.objects import Pod
from nodefacts_core.placement import patches
from nodefacts_core.placement.constraints import Volumes, claims_of
from nodefacts_core.placement.gangs import Gang, Phase, Record
from nodefacts_core.placement.layers import (
    JobTopology,
    Layers,
    parse_cluster_topology,
    parse_job_topology,
    with_domain_layer,
)
from nodefacts_core.placement.plans import Room
from nodefacts_core.placement.reasons import GATED, reason_for
from nodefacts_core.placement.records import while_waiting
from nodefacts_core.placement.steps import (
    LetGo,
    Note,
    PlacerView,
    RollBack,
    Start,
    Wait,
    next_step,
    stays_gated,
)
from nodefacts_placer.board import Board
from nodefacts_placer.cache import ClusterCache
from nodefacts_placer.events import GangEvents
from nodefacts_placer.mirrors import version_of
from nodefacts_placer.rollbacks import Rollbacks
from nodefacts_placer.starts import Starts
from nodefacts_placer.volumes import read_volumes
from nodefacts_placer.writes import Writes
from nodefacts_runtime.kube.cluster import ApiError, Cluster
from nodefacts_runtime.kube.election import Leadership
from nodefacts_runtime.serving.metrics import Registry
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

_IDLE, _RETRY = 30, 1
# A waiting gang's figures change with every pod in the cluster. This bounds the writes for it.
_CONDITIONS_PER_SECOND = 20


class Placer:
    def __init__(
        self,
        cluster: Cluster,
        metrics: Registry,
        bind_timeout: float,
        nominate: bool,
        leadership: Leadership | None,
    ) -> None:
        self._cluster, self._bind_timeout = cluster, bind_timeout
        # Records, and the pods' own times, are by the API server's clock.
        self._now = cluster.clock.now
        self.leading = False
        self.state = ClusterCache()
        self.writes = Writes(cluster, self.state, leadership)
        self._events = GangEvents(cluster)
        self._board = Board(self.state, self.writes)
        self._starts = Starts(self.state, self._board, self.writes, self._events, nominate)
        count = metrics.counter("gang_rollbacks", "Partly started gangs that were rolled back.")
        self._rollbacks = Rollbacks(self.state, self._board, self.writes, self._events, count)
        self._quiet_until: Cache[float] = Cache(10_000)
        self._volumes: Cache[Volumes] = Cache(100_000)
        self._said = Once()
        self._placed = metrics.counter(
            "gangs_placed", "Gangs, or later parts of them, that were bound."
        )
        metrics.reading("placer_leader", "1 on the replica that places.", lambda: self.leading)
        metrics.reading(
            "gangs_waiting",
            "Gangs with gated pods.",
            lambda: sum(1 for gang in self._board.gangs if gang.gated),
        )

    def lead(self, leading: bool) -> None:
        self.leading = leading
        if not leading:
            self.writes.term.end()
        self._board.clear()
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
                # The placer rests for twice a round's cost, since any pod's change starts a round.
                await asyncio.sleep(max(0.05, min(2 * (time.process_time() - started), 2)))
                await wait_at_most(self.state.changed.wait(), min(again - self._now(), _IDLE))

    async def _round(self) -> float:
        """Returns when to look again at the latest."""
        self._board.refresh()
        times = [await self._attempt(self._advance_or_report(gang)) for gang in self._board.gangs]
        times.append(await self._attempt(self._rollbacks.resume_jobs()))
        return min(times)

    async def _attempt(self, work: Awaitable[float | None]) -> float:
        """One gang's failure does not end the round."""
        try:
            due = await work
        except ApiError as error:
            self._say(logging.WARNING, f"{error}; trying again")
            due = self._now() + max(_RETRY, error.retry_after)
        await asyncio.sleep(0)
        return due or math.inf

    async def _advance_or_report(self, gang: Gang) -> float | None:
        try:
            return await self._advance(gang)
        except ApiError:
            raise
        except Exception as error:
            # A defect that one gang's objects bring out must not stop the others, or the webhook.
            if self._said.is_new((gang.key, repr(error))):
                log.exception("gang %s cannot be placed; please report this", gang.key)
            message = f"the placer fails on this gang with {error!r}; check its objects"
            return await self._wait(gang, Wait(GATED, message, is_fault=True))

    async def _advance(self, gang: Gang) -> float | None:
        record, now = self._board.record_of(gang), self._now()
        if not gang.pods and not (record and record.is_under_way):
            await self._board.forget_if_spent(gang)
            return None
        try:
            job, layers = self._policy(gang)
            self._warn_of_bad_records(gang)
            view = self._view(gang, layers, now, await self._volumes_of(gang))
            step = next_step(gang, record or Record(), job, view)
        except BadInput as error:
            return await self._wait(gang, stays_gated(str(error)))
        match step:
            case Wait():
                if changed := while_waiting(gang, record, now):
                    await self._board.save(gang, changed)
                return await self._wait(gang, step)
            case Start():
                await self._starts.start(gang, step, job, view.room)
            case LetGo():
                await self._starts.let_go(step)
            case Note():
                await self._board.save(gang, step.record)
                if record and record.is_under_way and step.record.phase is Phase.PLACED:
                    self._placed.inc()
            case RollBack():
                await self._rollbacks.roll_back(gang, step)
        return now + _RETRY

    def _view(self, gang: Gang, layers: Layers, now: float, volumes: Volumes) -> PlacerView:
        room = Room(
            layers,
            sites=lambda pods: self._board.sites(gang, pods, layers),
            neighbours=self.state.gang_pods.values(),
            volumes=volumes,
        )
        return PlacerView(
            room,
            has_node=lambda name: ("", name) in self.state.nodes.items,
            bind_timeout=self._bind_timeout,
            now=now,
            never_bound=self.state.pods.was_never_bound,
            uncounted=lambda pods: self._board.offers(pods).uncounted,
        )

    async def _volumes_of(self, gang: Gang) -> Volumes:
        """Volumes are read again only when a watch shows that a claim or a class has changed."""
        gated = gang.gated
        if not (claims := sorted(claim for pod in gated for claim in claims_of(pod))):
            return Volumes()
        watched = (
            *map(self.state.volume_claims.items.get, claims),
            *self.state.storage_classes.items.values(),
        )
        key = (*claims, *(version_of(one) if one else 0 for one in watched))
        volumes = self._volumes.get(key)
        if volumes is None or not self.state.volume_claims.listed.is_set():
            volumes = await read_volumes(self._cluster, gated)
            self._volumes.put(key, volumes, len(claims))
        return volumes

    def _warn_of_bad_records(self, gang: Gang) -> None:
        job = self.state.jobs.items[gang.job]
        if gang.gated and job.stored().is_malformed:
            message = (
                f"status.gangs of JobNetworkTopology {job.metadata.name} holds what the placer has "
                "not written, which is ignored; find out who edits it"
            )
            self._events.warn_job(job, "MalformedStatus", message, "")
            self._events.warn_pods(gang.gated, "MalformedStatus", message, "")

    def _policy(self, gang: Gang) -> tuple[JobTopology, Layers]:
        job = self.state.jobs.items.get(gang.job)
        cluster = self.state.layers.items.get(("", "default"))
        if job is None:
            raise BadInput(f"there is no JobNetworkTopology {'/'.join(gang.job)}; create it")
        if cluster is None:
            raise BadInput(
                "there is no ClusterNetworkTopology named default; `nodefacts topology --emit "
                "koordinator` makes one"
            )
        layers = parse_cluster_topology(cluster.as_json())
        return parse_job_topology(job.as_json()), with_domain_layer(layers, self._board.domain_keys)

    async def _wait(self, gang: Gang, step: Wait) -> float | None:
        if not step.reason:
            return step.until

        def shows(pod: Pod, message: str | None) -> bool:
            return patches.has_condition(pod, reason_for(pod, step.reason), message)

        stale = [pod for pod in gang.gated if not shows(pod, step.message)]
        if not stale:
            return step.until
        quiet_until = self._quiet_until.get(gang.key) or 0
        if self._now() < quiet_until and all(shows(pod, None) for pod in stale):
            return min(quiet_until, step.until or math.inf)
        self._quiet_until.put(gang.key, self._now() + len(stale) / _CONDITIONS_PER_SECOND, 1)
        await self.writes.patch_gated(
            stale,
            lambda pod: patches.status_patch(pod, reason_for(pod, step.reason), step.message),
            "/status",
        )
        if step.is_fault:
            self._say(logging.INFO, f"gang {gang.key} waits: {step.message}")
            self._events.warn_pods(stale, "FailedScheduling", step.message, step.message)
        return step.until

    def _say(self, level: int, text: str) -> None:
        # The same text is logged once in ten minutes.
        if self._said.is_new((text, int(self._now() // 600))):
            log.log(level, "%s", text)
