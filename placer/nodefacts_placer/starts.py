"""Starting a gang: reserve its nodes, check that nothing has moved, lift the scheduling gates."""

import asyncio
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from nodefacts_core.base.text import some
from nodefacts_core.kube.objects import Pod
from nodefacts_core.placement import patches
from nodefacts_core.placement.gangs import Gang, claimed_node
from nodefacts_core.placement.layers import JobTopology, Layers
from nodefacts_core.placement.messages import models_warning, quorum_warning, unweighed_warning
from nodefacts_core.placement.plans import Room, still_fits
from nodefacts_core.placement.reasons import GATED
from nodefacts_core.placement.steps import LetGo, Start
from nodefacts_placer.board import Board
from nodefacts_placer.cache import ClusterCache
from nodefacts_placer.events import GangEvents
from nodefacts_placer.mirrors import key_of, version_of
from nodefacts_placer.writes import Writes

log = logging.getLogger(__name__)

# Between reserving and releasing: time for a pod that the scheduler had in hand to show up.
RECHECK_PAUSE = 0.1
_WATCH_PATIENCE = 5


@dataclass(frozen=True, slots=True)
class Starts:
    cache: ClusterCache
    board: Board
    writes: Writes
    events: GangEvents
    nominate: bool

    async def start(self, gang: Gang, step: Start, job: JobTopology, room: Room) -> None:
        pods, layers = [pod for pod, _ in step.pods], room.layers
        nominate = self.nominate and await self.writes.may_nominate()
        nodes = {pod.metadata.uid: node for pod, node in step.pods}
        self._warn_of_caveats(gang, step, job)

        def reserve(pod: Pod) -> Any:
            node = nodes[pod.metadata.uid]
            return patches.status_patch(pod, GATED, f"planned for node {node}", node, nominate)

        paths = self._paths(nodes.values(), layers)
        await self.board.save(gang, step.record)
        reserved = await self.writes.patch_gated(pods, reserve, "/status")
        is_fresh = await self._watch_reaches(max(map(version_of, reserved), default=0))
        await asyncio.sleep(RECHECK_PAUSE)
        is_whole = sum(map(self._is_alive, reserved)) == len(pods)
        is_in_place = paths == self._paths(nodes.values(), layers)
        has_room = still_fits(pods, list(nodes.values()), room)
        if not (is_fresh and is_whole and is_in_place and has_room):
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

    async def let_go(self, step: LetGo) -> None:
        self.events.warn_pods(step.pods, "PlacementCaveat", step.why, "let go")
        await self.writes.patch_gated(step.pods, patches.release)

    def _warn_of_caveats(self, gang: Gang, step: Start, job: JobTopology) -> None:
        pods = [pod for pod, _ in step.pods]
        first, *_ = pods
        homes = (*step.pods, *((pod, claimed_node(pod)) for pod in gang.members))
        placed = [(pod, self.cache.nodes.items.get(("", name))) for pod, name in homes]
        caveats = [*unweighed_warning(pods), *quorum_warning(first, job), *models_warning(placed)]
        if caveats:
            self.events.warn_pods(pods, "PlacementCaveat", "; ".join(caveats), "")

    def _is_alive(self, pod: Pod) -> bool:
        current = self.cache.gang_pods.get(key_of(pod))
        return current is not None and not current.metadata.deletion_timestamp

    def _paths(self, names: Iterable[str], layers: Layers) -> list[list[str]]:
        nodes = filter(None, (self.cache.nodes.items.get(("", name)) for name in names))
        return [[layer.value_on(node.labels) for layer in layers] for node in nodes]

    async def _watch_reaches(self, version: int) -> bool:
        deadline = time.monotonic() + _WATCH_PATIENCE
        while self.cache.pods.version < version and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        return self.cache.pods.version >= version
