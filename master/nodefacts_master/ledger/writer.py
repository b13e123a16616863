"""Keeping the ledger in line with the Nodes' records. It only ever follows them."""

import asyncio
from collections.abc import Callable, Sized

from nodefacts_core.base.cache import Cache
from nodefacts_core.facts.model import Facts
from nodefacts_core.ledger.entries import Scene, Write, episodes_of, writes_for
from nodefacts_core.ledger.episode import API_VERSION, KIND, PATH, Status
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import HEALTH_RECORD
from nodefacts_master.ledger.mirror import EpisodeMirror
from nodefacts_master.ledger.pods import PodTeller
from nodefacts_master.ledger.sweeper import Sweeper
from nodefacts_master.reconcile.backlog import Backlog
from nodefacts_master.reconcile.custom_kind import CustomKind, as_body
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_runtime.kube.cluster import ApiError, Cluster

_MOST_DEPARTED = 2000
_NO_CRD = (
    "the CRD hardwarefaults.nodefacts.io is not installed; upgrade the chart, or apply its "
    "files/hardwarefaults.yaml"
)
# A merge patch drops a field only if it says null.
_EMPTY_STATUS = dict.fromkeys(Status.__struct_encode_fields__)


class Ledger:
    def __init__(
        self, cluster: Cluster, fleet: Fleet, labels_waiting: Sized, may_write: Callable[[], bool]
    ) -> None:
        self._cluster, self._fleet = cluster, fleet
        self.backlog = Backlog(labels_waiting)
        self.mirror = EpisodeMirror(self.backlog.add)
        self._sweeper = Sweeper(cluster, fleet.policy_store, self.mirror, self.backlog, may_write)
        # The last state of Nodes that went before their faults were written.
        self._departed: Cache[LabelledNode] = Cache(_MOST_DEPARTED)
        self._kind = CustomKind(cluster, PATH, _NO_CRD, self.backlog, may_write)

    @property
    def problem(self) -> str:
        """What keeps the ledger from being right, if anything does."""
        if cause := self._kind.problem:
            return f"Faults are not recorded in the ledger, since {cause}"
        if refusal := self._sweeper.refusal:
            return f"Old faults are not deleted from the ledger, since {self._kind.advice(refusal)}"
        return ""

    def begin_term(self) -> None:
        """The last leader may have written a Node and not the ledger."""
        for name in (*self._fleet.nodes, *self.mirror.by_node):
            self.backlog.add(name)

    def node_changed(self, before: LabelledNode | None, after: LabelledNode | None) -> None:
        is_gone = after is None or before is None or after.uid != before.uid
        if before and is_gone and (record := _record_of(before)):
            kept = LabelledNode(before.name, "", before.labels, {HEALTH_RECORD: record})
            self._departed.put(before.name, kept, 1)
        if (node := after or before) and _record_of(before) != _record_of(after):
            self.backlog.add(node.name)

    async def run(self, teller: PodTeller) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._kind.follow(self.mirror, self._fleet.policy_store.tuning))
            tasks.create_task(self.backlog.run(lambda name: self._follow(name, teller)))
            tasks.create_task(self._sweeper.run())

    async def _follow(self, name: str, teller: PodTeller) -> None:
        await self._kind.until_writable()
        if not self._writes(name, teller):
            self._departed.pop(name)
            return
        await self.backlog.give_way()
        try:
            for write in self._writes(name, teller):
                await self._write(write)
        except ApiError as error:
            await self._kind.failed(name, error)
        else:
            self._departed.pop(name)

    def _writes(self, name: str, teller: PodTeller) -> list[Write]:
        policy, report = self._fleet.policy_store.policy, self._fleet.state(name).report
        node, gone = self._fleet.nodes.get(name), self._departed.get(name)
        facts = report.facts if report else Facts()
        pods, why_unknown = teller.pods_of(name), teller.why_unknown(name)
        writes = writes_for(
            episodes_of(Scene(node, facts, policy, pods, why_unknown)) if node else None,
            episodes_of(Scene(gone, Facts(), policy)) if gone else (),
            self.mirror.by_node.get(name, {}),
            self._cluster.clock.now(),
            policy.config.retention,
        )
        deleted = self.mirror.deleted
        return [one for one in writes if one.wanted.is_open or not deleted.get(one.wanted.name)]

    async def _write(self, write: Write) -> None:
        body = as_body(write.wanted)
        if write.stored is None:
            answer = await self._kind.create({"apiVersion": API_VERSION, "kind": KIND, **body})
        else:
            answer = await self._kind.patch(body | {"status": _EMPTY_STATUS | body["status"]})
        self.mirror.observe_write(answer)


def _record_of(node: LabelledNode | None) -> str | None:
    return node.annotations.get(HEALTH_RECORD) if node else None
