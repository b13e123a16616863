"""Taking in the messages of one agent, within its node's budget."""

import time
from collections.abc import Callable, Sequence

import grpc
from google.protobuf.message import DecodeError

from nodefacts_core.base.budgets import Budgets
from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.facts.urgency import Urgency
from nodefacts_core.kube.syntax import is_subdomain
from nodefacts_master.ingest.fact_store import FactStore, Upload
from nodefacts_master.ingest.identity import Refused
from nodefacts_master.ingest.rivalry import Presence
from nodefacts_master.ingest.stream import Stream
from nodefacts_master.metrics import Metrics
from nodefacts_proto import convert, numa
from nodefacts_proto.v1 import facts_pb2 as pb

# Each node has a budget that refills at this rate. A message costs 1, and 1 more for each 32 KiB.
BUDGET, REFILL_PER_SECOND, BYTES_PER_UNIT = 400, 40, 32 * 1024
# Small elements take far longer to parse than their bytes suggest, so they cost too.
ELEMENTS_PER_UNIT = 1000


def stream_begun_by(first_message: bytes) -> Stream:
    message = _decode(first_message)
    if not message.HasField("hello"):
        raise BadInput("the first message must be Hello")
    if not is_subdomain(message.hello.node_name):
        raise BadInput(f"{quoted(message.hello.node_name)} is not a Node's name; check --node-name")
    hello = message.hello
    presence, urgency = Presence(hello.instance[:64]), convert.decode_urgency(hello.urgency)
    return Stream(hello.node_name, hello.agent_version[:64], presence, urgency, hello.reports_numa)


class Intake:
    def __init__(
        self,
        store: FactStore,
        metrics: Metrics,
        on_report: Callable[[str, Urgency], None],
        on_numa: Callable[[str], None],
    ) -> None:
        self._store, self._metrics, self._on_report = store, metrics, on_report
        self._on_numa = on_numa
        self._budgets = Budgets(BUDGET, REFILL_PER_SECOND)

    def take(self, stream: Stream, data: bytes) -> None:
        self._metrics.report_bytes.inc(len(data))
        self.spend(stream.name, 1 + len(data) / BYTES_PER_UNIT)
        stream.presence.heard_at = time.monotonic()
        # An agent that sends without reading would pile up our answers.
        if len(stream.outgoing) > 100:
            raise BadInput("the agent does not read what it is sent")
        self._receive(stream, _decode(data))

    def _receive(self, stream: Stream, message: pb.AgentMessage) -> None:
        match message.WhichOneof("body"):
            case "report":
                upload = stream.upload = self._store.begin(message.report)
                self._parse(stream.name, upload, upload.offer, message.report.contents)
            case "contents":
                if stream.upload is None or not message.contents.features:
                    raise BadInput("Contents came empty, or without having been asked for")
                upload = stream.upload
                self._parse(stream.name, upload, upload.add, message.contents.features)
            case "heartbeat":
                self._store.heard(stream.name, time.monotonic())
                return
            case "numa":
                stream.numa = numa.packed(message.numa)
                self._on_numa(stream.name)
                return
            case _:
                return  # An unknown message is skipped, since a newer agent may send one.
        if stream.upload.missing:
            need = pb.Need(digests=sorted(stream.upload.missing))
            stream.send(pb.MasterMessage(need=need))
            return
        self._store.commit(stream.name, stream.upload, stream.agent_version, time.monotonic())
        stream.urgency = convert.decode_urgency(stream.upload.message.urgency)
        stream.upload = None
        stream.accepted += 1
        self._metrics.reports.inc()
        stream.send(pb.MasterMessage(accepted=pb.Accepted()))
        self._on_report(stream.name, stream.urgency)

    def _parse(
        self, name: str, upload: Upload, take: Callable[[bytes], None], contents: Sequence[bytes]
    ) -> None:
        parsed = upload.parsed
        try:
            for data in contents:
                take(data)
        finally:
            # The debt refuses the next message, since this one's work is done already.
            units = (upload.parsed - parsed) / ELEMENTS_PER_UNIT
            self._budgets.spend(name, units, time.monotonic())

    def spend(self, name: str, units: float) -> None:
        """The budget is the node's, not the stream's, so dialling again does not refill it."""
        if self._budgets.spend(name, units, time.monotonic()) > 0:
            limit = (
                f"the limit is {REFILL_PER_SECOND} messages or "
                f"{REFILL_PER_SECOND * BYTES_PER_UNIT >> 10} KiB a second"
            )
            raise Refused(
                grpc.StatusCode.RESOURCE_EXHAUSTED, "rate", f"this node sends too much; {limit}"
            )


def _decode(data: bytes) -> pb.AgentMessage:
    try:
        return pb.AgentMessage.FromString(data)
    except DecodeError:
        raise BadInput("the message is not a nodefacts.v1.AgentMessage") from None
