"""The job of `quarantine`, and carrying a quarantine over to a Node that is made again."""

import logging
from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from nodefacts_core.base.cache import Cache
from nodefacts_core.health.acceptance import open_faults
from nodefacts_core.health.life import State
from nodefacts_core.health.machine import are_of_one_machine
from nodefacts_core.health.record import Record, read_record
from nodefacts_core.maintenance.quarantine import hold, is_held, release, standing_failures
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import HEALTH_RECORD, stored_health
from nodefacts_core.node.quarantine import Quarantine, read_quarantine
from nodefacts_core.reports.quarantine import Outcome, QuarantineLine, QuarantineView
from nodefacts_master.maintenance import apply_to
from nodefacts_master.reconcile.backlog import Backlog
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_runtime.kube.cluster import ApiError, Cluster
from nodefacts_runtime.kube.nodes import read_named_node, read_node

log = logging.getLogger(__name__)


async def quarantine_nodes(
    cluster: Cluster, names: Sequence[str], reason: str, is_release: bool, dry_run: bool
) -> QuarantineView:
    """A name that is wrong stops all before any write."""
    nodes = [await read_named_node(cluster, name) for name in dict.fromkeys(names)]
    word = Quarantine(1, reason, int(cluster.clock.now()), await _user(cluster))
    view: QuarantineView = {"dryRun": dry_run, "nodes": [], "failed": {}}
    for node in nodes:
        if not dry_run:
            result = await apply_to(
                cluster, node, partial(release if is_release else hold, word), ()
            )
            if result.error:
                view["failed"][node.name] = result.error
                continue
        if not is_release:
            view["nodes"].append(_line(node, Outcome.HELD))
        elif not is_held(node):
            view["nodes"].append(_line(node, Outcome.NOT_HELD))
        else:
            # A check may have begun to fail since the Node was read.
            after = node if dry_run else await read_node(cluster, node.name)
            is_refused = is_held(after) and any(standing_failures(after))
            view["nodes"].append(_line(after, Outcome.REFUSED if is_refused else Outcome.RELEASED))
    return view


def _line(node: LabelledNode, outcome: Outcome) -> QuarantineLine:
    faults = open_faults(stored_health(node.annotations))
    earlier = read_quarantine(node.annotations)
    return {
        "name": node.name,
        "outcome": outcome,
        "earlierReason": earlier.reason if earlier and outcome is Outcome.HELD else "",
        "failures": list(standing_failures(node)),
        "unverified": [f"{one} [{one.check}]" for one in faults if one.state is State.UNVERIFIED],
    }


async def _user(cluster: Cluster) -> str:
    with suppress(ApiError, KeyError):
        answer = await cluster.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        return str(msgspec.json.decode(answer)["status"]["userInfo"]["username"])
    return ""


class _Kept(NamedTuple):
    quarantine: Quarantine
    record: Record


class KeptQuarantines:
    """A repair often makes a machine register again, and only a person may end its quarantine."""

    def __init__(
        self, cluster: Cluster, fleet: Fleet, labels_waiting: Sized, may_write: Callable[[], bool]
    ) -> None:
        self._cluster, self._fleet, self._may_write = cluster, fleet, may_write
        self._backlog = Backlog(labels_waiting)
        self._kept: Cache[_Kept] = Cache(1000)

    def node_changed(self, before: LabelledNode | None, after: LabelledNode | None) -> None:
        if before and (after is None or after.uid != before.uid):
            quarantine = read_quarantine(before.annotations)
            if quarantine and (record := read_record(before.annotations.get(HEALTH_RECORD))):
                self._kept.put(before.name, _Kept(quarantine, record), 1)
        if after and self._kept.get(after.name):
            if is_held(after):
                self._kept.pop(after.name)
            else:
                self._backlog.add(after.name)

    async def run(self) -> None:
        await self._backlog.run(self._restore)

    async def _restore(self, name: str) -> None:
        node, kept = self._fleet.nodes.get(name), self._kept.get(name)
        record = read_record(node.annotations.get(HEALTH_RECORD)) if node else None
        if not (node and kept and record and are_of_one_machine(kept.record, record)):
            return
        step = partial(hold, kept.quarantine)
        if not self._may_write() or (await apply_to(self._cluster, node, step, ())).error:
            self._backlog.add_later(name)
            return
        log.info("node %s is a machine that was in quarantine, so it is quarantined again", name)
