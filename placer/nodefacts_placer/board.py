"""The gangs of one round with their records, and the room that those leave."""

from collections import Counter
from collections.abc import Sequence

from nodefacts_core.kube.objects import Pod
from nodefacts_core.placement.gangs import Gang, Phase, Record, gangs_of, is_gated
from nodefacts_core.placement.layers import Layers, domain_keys
from nodefacts_core.placement.slots import Site, needs_of, sites_for
from nodefacts_placer.cache import ClusterCache, ObjectKey, key_of
from nodefacts_placer.writes import Writes


class Board:
    def __init__(self, cache: ClusterCache, writes: Writes) -> None:
        self._cache, self._writes = cache, writes
        self.gangs: list[Gang] = []
        self.domain_keys: tuple[str, ...] = ()
        self._records: dict[tuple[ObjectKey, str], Record] = {}

    def refresh(self) -> None:
        jobs = self._cache.jobs.items
        self._records = {(job, key): r for job in jobs for key, r in jobs[job].records().items()}
        self.gangs = gangs_of(
            self._cache.gang_pods.values(),
            lambda job: jobs[job].workers if job in jobs else 0,
            self._records,
        )
        self.domain_keys = domain_keys(self._cache.nodes.items.values()) if self.gangs else ()
        with_pods = {(gang.job, gang.key) for gang in self.gangs}
        self.gangs += (Gang(job, key, None) for job, key in self._records.keys() - with_pods)

    def record_of(self, gang: Gang) -> Record | None:
        return self._records.get((gang.job, gang.key))

    async def save(self, gang: Gang, record: Record | None) -> None:
        await self._writes.record(gang.job, gang.key, record)
        self._records.pop((gang.job, gang.key), None)
        if record:
            self._records[gang.job, gang.key] = record

    def sites(self, gang: Gang, pods: Sequence[Pod], layers: Layers) -> list[Site]:
        reserved = self._reserved_by_others(gang)

        def used(name: str) -> Counter[str]:
            taken = self._cache.used.get(name) or Counter()
            return taken + reserved[name] if name in reserved else taken

        return sites_for((pod.spec for pod in pods), self._cache.nodes.items.values(), used, layers)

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
