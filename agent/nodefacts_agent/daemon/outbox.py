"""The newest report, and how urgent it is. Older ones that were never sent are of no use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.catalog import SPECS
from nodefacts_core.facts.jobs import SECTION as JOBS
from nodefacts_core.facts.model import Facts, Feature, unknown
from nodefacts_core.facts.urgency import Urgency, changes_health
from nodefacts_proto import convert
from nodefacts_proto.v1 import facts_pb2 as pb

_OF_ONE_NODE = {
    JOBS,
    *(name for name, spec in SPECS.items() if spec.per_node or spec.only_for_rules),
}
# A larger section waits until it is asked for, since the master may have it from another node.
_MOST_UNASKED_BYTES = 8192


class _Encoded(NamedTuple):
    feature: Feature
    content: bytes
    digest: bytes


class Outbox:
    def __init__(self, reports_numa: bool = False) -> None:
        self.report: pb.Report | None = None
        self.contents: dict[bytes, bytes] = {}
        self.due = asyncio.Event()
        self.reports_numa = reports_numa
        self.numa: pb.Numa | None = None
        self.numa_due = asyncio.Event()
        # Only the master's word lowers it. Facts that change back may have been written meanwhile.
        self.urgency = Urgency.FACTS
        self._facts: Facts | None = None
        self._encoded: dict[str, _Encoded] = {}
        self._waiting: asyncio.Timeout | None = None

    def publish(self, facts: Facts) -> None:
        # The caller may go on to change its own copy.
        facts, report, contents = Facts(facts), pb.Report(), {}
        for name, section in facts.items():
            digest = b""
            if feature := section.feature:
                try:
                    content, digest = self._encode(name, feature)
                    contents[digest] = content
                except BadInput as error:
                    # Sent as it is, it would cost the node its whole report.
                    section = unknown(f"too large to report: {error}")
            report.sections.append(convert.encode_section(name, section, digest))
        if changes_health(self._facts, facts):
            self.hurry(Urgency.HEALTH)
        elif facts != self._facts:
            self.hurry(Urgency.FACTS)
        self.report, self.contents, self._facts = report, contents, facts
        self.due.set()

    def message(self, report: pb.Report, before: pb.Report | None) -> pb.AgentMessage:
        """Adds the sections that the master is likely to lack, so that it need not ask for them.

        Those are what has changed since the last report of the stream, or what no other node has.
        """
        if before:
            had = {section.digest for section in before.sections}
            lacking = (one for one in report.sections if one.digest not in had)
        else:
            lacking = (one for one in report.sections if one.name in _OF_ONE_NODE)
        contents = (self.contents[one.digest] for one in lacking if one.digest)
        message = pb.AgentMessage(report=report)
        message.report.urgency = convert.encode_urgency(self.urgency)
        message.report.contents.extend(one for one in contents if len(one) <= _MOST_UNASKED_BYTES)
        return message

    def publish_numa(self, numa: pb.Numa) -> None:
        """This raises no urgency, since the agents with news for a label must be served first."""
        self.numa = numa
        self.numa_due.set()

    def heartbeat(self) -> None:
        self.due.set()

    def hurry(self, urgency: Urgency) -> None:
        if urgency > self.urgency:
            self.urgency = urgency
            if self._waiting and not self._waiting.expired():
                self._waiting.reschedule(0)

    def written(self, report: pb.Report, urgency: Urgency = Urgency.QUIET) -> None:
        if report is self.report:
            self.urgency = max(urgency, Urgency.QUIET)

    @asynccontextmanager
    async def until_hurried(self, seconds: float) -> AsyncIterator[None]:
        """Raises TimeoutError after so long, or as soon as the urgency rises."""
        async with asyncio.timeout(seconds) as waiting:
            self._waiting = waiting
            try:
                yield
            finally:
                if self._waiting is waiting:
                    self._waiting = None

    def fork(self) -> "Outbox":
        """Returns another outbox, which shares what this one has encoded."""
        other = Outbox()
        other._encoded = dict(self._encoded)
        return other

    def _encode(self, name: str, feature: Feature) -> tuple[bytes, bytes]:
        known = self._encoded.get(name)
        if known is None or known.feature is not feature:
            content = convert.encode_feature(feature)
            known = self._encoded[name] = _Encoded(feature, content, convert.digest(content))
        return known.content, known.digest
