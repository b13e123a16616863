"""One agent's stream: what waits to be sent on it, and how far its reports have come."""

import asyncio
from dataclasses import dataclass, field

from nodefacts_core.facts.settings import Settings
from nodefacts_core.facts.urgency import Urgency
from nodefacts_master.ingest.fact_store import Upload
from nodefacts_master.ingest.rivalry import Presence
from nodefacts_proto import convert
from nodefacts_proto.v1 import facts_pb2 as pb

# An exception ends the stream with it, and None ends it in good order.
Outgoing = pb.MasterMessage | Exception | None


@dataclass(slots=True, eq=False)
class Stream:
    name: str
    agent_version: str
    presence: Presence
    # What the agent has said is not on its Node, in its Hello or in its last report.
    urgency: Urgency
    reports_numa: bool
    # The last Numa message, serialized.
    numa: bytes | None = None
    settings: Settings | None = None
    upload: Upload | None = None
    # How many reports have been accepted, and how many of those are on the Node.
    accepted: int = 0
    written: int = 0
    # A list and a future, since an asyncio.Queue weighs 3 kB and there is one for each node.
    outgoing: list[Outgoing] = field(default_factory=list)
    _wake: asyncio.Future[None] | None = None

    @property
    def has_news(self) -> bool:
        is_unwritten = self.written < self.accepted or not self.accepted
        return self.upload is not None or (is_unwritten and self.urgency is not Urgency.QUIET)

    def confirm(self, urgency: Urgency) -> None:
        """The last report is on the Node. An agent that thinks so already is not told."""
        if self.written < self.accepted and self.urgency > Urgency.QUIET:
            written = pb.Written(report=self.accepted, urgency=convert.encode_urgency(urgency))
            self.send(pb.MasterMessage(written=written))
        self.written = self.accepted

    def send(self, item: Outgoing) -> None:
        self.outgoing.append(item)
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def next(self) -> Outgoing:
        if not self.outgoing:
            self._wake = asyncio.get_running_loop().create_future()
            await self._wake
        return self.outgoing.pop(0)
