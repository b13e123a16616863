"""The gangs of one round with their records, and the room that those leave."""

import time
from collections import Counter
from collections.abc import Sequence

from nodefacts_core.kube.objects import Owner, Pod
from nodefacts_core.placement.devices import Offers, offers_of, resources_of
from nodefacts_core.placement.gangs import Gang, Phase, Record, gangs_of, is_gated
from nodefacts_core.placement.layers import Layers, domain_keys
from nodefacts_core.placement.records import is_spent
from nodefacts_core.placement.slots import Site, needs_of, sites_for, used_in
from nodefacts_placer.cache import ClusterCache
from nodefacts_placer.mirrors import ObjectKey, key_of
from nodefacts_placer.writes import Writes


class Board:
    def __init__(self, cache: ClusterCache, writes: Writes) -> None:
        self._cache, self._writes = cache, writes
        self.gangs: list[Gang] = []
        self.domain_keys: tuple[str, ...] = ()
        self._records: dict[tuple[ObjectKey, str], Record] = {}
        # Since when this leader has seen each gang without a live pod.
        self._empty_since: dict[tuple[ObjectKey, str], float] = {}

    def clear(self) -> None:
        self.gangs, self._empty_since = [], {}

    def refresh(self) -> None:
        jobs = self._cache.jobs.items
        self._records = {
            (job, key): record for job in jobs for key, record in jobs[job].stored().records.items()
        }
        self.gangs = gangs_of(
            self._cache.gang_pods.values(),
            lambda job: jobs[job].workers if job in jobs else 0,
            self._records,
            self._successes_of,
        )
        self.domain_keys = domain_keys(self._cache.nodes.items.values()) if self.gangs else ()
        with_pods = {(gang.job, gang.key) for gang in self.gangs}
        self.gangs += (Gang(job, key) for job, key in self._records.keys() - with_pods)
        empty = ((gang.job, gang.key) for gang in self.gangs if not gang.pods)
        now = time.monotonic()
        self._empty_since = {key: self._empty_since.get(key, now) for key in empty}

    def record_of(self, gang: Gang) -> Record | None:
        return self._records.get((gang.job, gang.key))

    async def save(self, gang: Gang, record: Record | None) -> None:
        await self._writes.record(gang.job, gang.key, record)
        self._records.pop((gang.job, gang.key), None)
        if record:
            self._records[gang.job, gang.key] = record

    async def forget_if_spent(self, gang: Gang) -> None:
        """The record of a gang without live pods is kept for as long as more may come."""
        now = time.monotonic()
        seconds = now - self._empty_since.get((gang.job, gang.key), now)
        record = self.record_of(gang)
        if record and is_spent(record, self._cache.batch_jobs_by_uid, seconds):
            await self.save(gang, None)

    def offers(self, pods: Sequence[Pod]) -> Offers:
        cache = self._cache
        return offers_of(
            cache.nodes.items.values(), cache.dra(), resources_of(pods), cache.pod_with_room
        )

    def sites(self, gang: Gang, pods: Sequence[Pod], layers: Layers) -> list[Site]:
        offers, reserved = self.offers(pods), self._reserved_by_others(gang)
        used = used_in(self._cache.used, reserved, offers.taken)
        return sites_for((pod.spec for pod in pods), offers.nodes, used, layers)

    def _successes_of(self, owner: Owner) -> int:
        job = self._cache.batch_jobs_by_uid.get(owner.uid)
        return job.status.succeeded if job else 0

    def _reserved_by_others(self, gang: Gang) -> dict[str, Counter[str]]:
        reserved: dict[str, Counter[str]] = {}
        for other in self.gangs:
            record = self.record_of(other)
            if record and record.phase is Phase.PLANNED and other is not gang:
                planned = {one.uid: one.node for one in record.pods}
                for pod in filter(self._is_still_gated, other.pods):
                    node = planned.get(pod.metadata.uid, "")
                    reserved.setdefault(node, Counter()).update(needs_of(pod.spec))
        return reserved

    def _is_still_gated(self, pod: Pod) -> bool:
        current = self._cache.gang_pods.get(key_of(pod))
        return current is not None and is_gated(current)
