"""The agents' streams: one for each node."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterator

import grpc

from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.once import Once
from nodefacts_core.facts.settings import Settings
from nodefacts_core.facts.urgency import Urgency
from nodefacts_core.reconcile.pace import Pace
from nodefacts_master.ingest.admission import Admission
from nodefacts_master.ingest.dialling import Dialling
from nodefacts_master.ingest.identity import Refused
from nodefacts_master.ingest.intake import Intake, stream_begun_by
from nodefacts_master.ingest.rivalry import Claim, Rivalries, Ruling
from nodefacts_master.ingest.stream import Stream
from nodefacts_master.metrics import Metrics
from nodefacts_proto import convert, limits
from nodefacts_proto.v1 import facts_pb2 as pb
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[bytes, pb.MasterMessage]
Authenticate = Callable[[str, str], Awaitable[None]]

HELLO_TIMEOUT = 30
# The wait for a term is short, since this replica may only have lost sight of the real leader.
_LONGEST_AWAIT, _LOOK_AGAIN = 3, 0.25
# An agent that was turned away dials again sooner than this.
_REVIEW_MEMORY = 30
_RULE_AGAIN = 0.02


class Streams:
    def __init__(
        self,
        intake: Intake,
        metrics: Metrics,
        authenticate: Authenticate | None,
        max_age: float,
        settings_for: Callable[[str], Settings],
        on_close: Callable[[str], None],
        another_leads: Callable[[], bool],
        pace: Callable[[], Pace],
    ) -> None:
        self._intake, self._metrics = intake, metrics
        self._authenticate, self._max_age = authenticate, max_age
        self._settings_for, self._on_close = settings_for, on_close
        self._streams: dict[str, Stream] = {}
        self._dialling = Dialling()
        self._rivalries = Rivalries()
        self._said = Once()
        self._review_failed_at = -math.inf
        self._closed: str = "this master is still listing the cluster"
        self._another_leads, self._pace = another_leads, pace
        self.admission = Admission()
        self._opened = asyncio.Event()
        # The timers that end the streams of the last term.
        self._draining: dict[Stream, asyncio.TimerHandle] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._streams

    def __iter__(self) -> Iterator[str]:
        return iter(self._streams)

    def __len__(self) -> int:
        return len(self._streams)

    def get(self, name: str) -> Stream | None:
        return self._streams.get(name)

    def has_rival(self, name: str) -> bool:
        """Says whether a second agent keeps dialling for this node."""
        return self._rivalries.has_rival(name, time.monotonic())

    def can_check_tokens(self) -> bool:
        """It is False while the API server does not answer token reviews."""
        return time.monotonic() - self._review_failed_at > _REVIEW_MEMORY

    def open(self) -> None:
        self._closed = ""
        self._opened.set()

    def close(self, why: str) -> None:
        """The streams with news end at once, and so does any other whose agent speaks.

        The rest end one by one. Ending thousands takes seconds, for which news would have to wait.
        """
        self._closed = why
        self._opened.clear()
        self.admission.release_all()
        leaving, self._streams = self._streams, {}
        loop, drain = asyncio.get_running_loop(), self._pace().drain
        for place, stream in enumerate(leaving.values()):
            delay = 0 if stream.has_news else drain * place / len(leaving)
            self._draining[stream] = loop.call_later(delay, self._send_away, stream)

    async def drained(self) -> None:
        while self._draining:
            await asyncio.sleep(0.02)

    def cut_drain_short(self) -> None:
        for stream in list(self._draining):
            self._send_away(stream)

    def _send_away(self, stream: Stream) -> None:
        if timer := self._draining.pop(stream, None):
            timer.cancel()
            stream.send(self._turned_away())

    def _turned_away(self) -> Refused:
        if self._another_leads():
            return _unavailable(limits.ANOTHER_LEADS)
        return _unavailable(self._closed or limits.NOT_LEADER)

    def confirm(self, name: str, urgency: Urgency) -> None:
        """Tell the agent that its last report is on the Node, and what its urgency is from now."""
        if stream := self._streams.get(name):
            stream.confirm(urgency)

    def push_settings(self, name: str) -> None:
        stream = self._streams.get(name)
        if stream and (settings := self._settings_for(name)) != stream.settings:
            stream.settings = settings
            message = convert.encode_settings(settings, self._pace().period)
            stream.send(pb.MasterMessage(settings=message))

    def ask_again(self, name: str) -> None:
        if stream := self._streams.get(name):
            stream.send(pb.MasterMessage(refresh=pb.Refresh()))

    def ask_for_pods(self, name: str, is_for_a_fault: bool = True) -> None:
        if stream := self._streams.get(name):
            stream.send(pb.MasterMessage(list_pods=pb.ListPods(is_for_a_fault=is_for_a_fault)))

    async def serve(self, _: object, context: Context) -> None:
        name = ""
        try:
            stream = await self._hello(context)
            name = stream.name
            await self._await_the_term(stream)
            async with self.admission.turn(stream.urgency):
                await self._check_token(name, context)
            self._intake.spend(name, 1)
            await self._take_place(stream)
            await self._converse(stream, context)
            return
        except BadInput as error:
            refusal = Refused(
                grpc.StatusCode.INVALID_ARGUMENT, "report", f"{error}. No label was changed"
            )
        except Refused as error:
            refusal = error
        if refusal.reason:
            self._metrics.refusals.labels(refusal.reason).inc()
            if self._said.is_new((name, str(refusal))):
                log.warning("refused the agent of node %s: %s", name or "(unnamed)", refusal)
        await context.abort(refusal.code, str(refusal))

    async def _hello(self, context: Context) -> Stream:
        try:
            async with asyncio.timeout(HELLO_TIMEOUT):
                data = await context.read()
        except TimeoutError:
            raise BadInput(f"no Hello came within {HELLO_TIMEOUT}s") from None
        return stream_begun_by(data if isinstance(data, bytes) else b"")

    async def _await_the_term(self, stream: Stream) -> None:
        """Changed health may wait at a replica that is likely to lead next. All else is refused.

        The Hello has been read by now. A refusal that overtook it would reach the agent as an
        error without a cause.
        """
        deadline = time.monotonic() + (_LONGEST_AWAIT if stream.urgency is Urgency.HEALTH else 0)
        while self._closed:
            is_vacant = self._closed == limits.NOT_LEADER and not self._another_leads()
            if not is_vacant or time.monotonic() >= deadline:
                raise self._turned_away()
            await wait_at_most(self._opened.wait(), _LOOK_AGAIN)

    async def _check_token(self, name: str, context: Context) -> None:
        if self._closed:
            raise self._turned_away()
        if not self._authenticate:
            return
        token = _authorization(context)
        try:
            with self._dialling.attempt(context.peer(), token):
                await self._authenticate(token, name)
        except Refused as refusal:
            if refusal.reason == "review":
                self._review_failed_at = time.monotonic()
            raise
        self._review_failed_at = -math.inf

    async def _take_place(self, stream: Stream) -> None:
        """Refuses the stream if another agent reports for its node, and is alive."""
        name, claim = stream.name, Claim(stream.name, stream.presence.instance)
        while not self._closed:
            holder = self._streams[name].presence if name in self._streams else None
            match self._rivalries.rule(claim, holder, time.monotonic()):
                case Ruling.ADMIT:
                    return
                case Ruling.REFUSE:
                    why = f"another agent already reports for node {name}; stop one of the two"
                    raise Refused(grpc.StatusCode.ALREADY_EXISTS, "duplicate", why)
                case Ruling.CHALLENGE:
                    self.ask_again(name)
                case Ruling.WAIT:
                    due = time.monotonic() + _RULE_AGAIN
                    await asyncio.sleep(_RULE_AGAIN)
                    claim.stalled += time.monotonic() - due
        raise self._turned_away()

    def _end_for_age(self, stream: Stream) -> None:
        # A stream that was replaced, but has not closed yet, has no place to keep.
        if self._streams.get(stream.name) is stream:
            self._rivalries.expire(stream.name, stream.presence, time.monotonic())
        stream.send(None)

    async def _converse(self, stream: Stream, context: Context) -> None:
        if older := self._streams.get(stream.name):
            why = (
                f"a newer stream for node {stream.name} has taken over; is a second agent running?"
            )
            older.send(Refused(grpc.StatusCode.ABORTED, "", why))
        self._streams[stream.name] = stream
        self.push_settings(stream.name)
        # The token is checked once, so the stream must not outlive it by much. Ages differ so
        # that the agents do not all come back together.
        age = self._max_age * random.uniform(0.7, 1)
        expiry = asyncio.get_running_loop().call_later(age, self._end_for_age, stream)
        reader = asyncio.create_task(self._read(stream, context))
        try:
            while (item := await stream.next()) is not None:
                if isinstance(item, Exception):
                    raise item
                await context.write(item)
        finally:
            expiry.cancel()
            reader.cancel()
            if timer := self._draining.pop(stream, None):
                timer.cancel()
            # An error's traceback keeps the stream until the collector runs, which is rare at rest.
            stream.upload = None
            if self._streams.get(stream.name) is stream:
                del self._streams[stream.name]
                self._on_close(stream.name)

    async def _read(self, stream: Stream, context: Context) -> None:
        try:
            while isinstance(data := await context.read(), bytes):
                if self._streams.get(stream.name) is not stream:
                    self._send_away(stream)
                    return
                self._intake.take(stream, data)
                del data  # The next message may be a long time coming.
            stream.send(None)
        except Exception as error:
            stream.send(error)


def _authorization(context: Context) -> str:
    return str(dict(tuple(context.invocation_metadata() or ())).get("authorization", ""))


def _unavailable(why: str) -> Refused:
    return Refused(grpc.StatusCode.UNAVAILABLE, "", why)
