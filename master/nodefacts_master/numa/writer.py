"""Keeping each node's NodeResourceTopology object in line with what its agent reports."""

import asyncio
from collections.abc import Callable, Sized

from nodefacts_core.numa.objects import GROUP, PATH, PLURAL, TopologyObject, object_for
from nodefacts_master.ingest.streams import Streams
from nodefacts_master.numa.mirror import TopologyMirror
from nodefacts_master.reconcile.backlog import Backlog
from nodefacts_master.reconcile.custom_kind import CustomKind, as_body
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_proto import numa
from nodefacts_runtime.kube.cluster import ApiError, Cluster

_NO_CRD = (
    f"the CRD {PLURAL}.{GROUP} is not installed; upgrade the chart with "
    "topologyUpdater.createCRDs=true"
)
_NOT_REPORTED = "its agent does not report NUMA zones; give the agent the flag --numa"


class NumaWriter:
    """Only a node with an open stream is written, so nothing is written from an old report."""

    def __init__(
        self,
        cluster: Cluster,
        fleet: Fleet,
        streams: Streams,
        labels_waiting: Sized,
        may_write: Callable[[], bool],
        on_write: Callable[[], None],
    ) -> None:
        self._fleet, self._streams, self._on_write = fleet, streams, on_write
        self.backlog = Backlog(labels_waiting)
        self._mirror = TopologyMirror(self.backlog.add)
        self._kind = CustomKind(cluster, PATH, _NO_CRD, self.backlog, may_write)

    @property
    def problem(self) -> str:
        """What keeps all objects from being written, if anything does."""
        cause = self._kind.problem
        return cause and f"NodeResourceTopology objects are not written, since {cause}"

    def problem_of(self, node: str) -> str:
        """Why this node's object cannot be kept current, if its agent is connected."""
        if (stream := self._streams.get(node)) is None:
            return ""
        return numa.problem_in(stream.numa or b"") if stream.reports_numa else _NOT_REPORTED

    def problem_count(self) -> int:
        """Counts the nodes whose object cannot be kept current."""
        if self.problem:
            return len(self._streams)
        return sum(1 for node in self._streams if self.problem_of(node))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._kind.follow(self._mirror, self._fleet.policy_store.tuning))
            tasks.create_task(self.backlog.run(self._follow))

    async def _follow(self, node: str) -> None:
        await self._kind.until_writable()
        if self._due(node) is None:
            return
        await self.backlog.give_way()
        # A newer report may have come during that wait.
        if (wanted := self._due(node)) is None:
            return
        write = self._kind.patch if node in self._mirror.items else self._kind.create
        try:
            self._mirror.observe_write(await write(as_body(wanted)))
        except ApiError as error:
            await self._kind.failed(node, error)
        else:
            self._on_write()

    def _due(self, name: str) -> TopologyObject | None:
        """Returns the node's object if the stored one differs from it."""
        stream, node = self._streams.get(name), self._fleet.nodes.get(name)
        if stream is None or stream.numa is None or node is None:
            return None
        if (report := numa.unpacked(stream.numa)).problem:
            return None
        wanted, stored = object_for(name, node.uid, report), self._mirror.items.get(name)
        return None if stored and stored.digest == wanted.digest() else wanted
