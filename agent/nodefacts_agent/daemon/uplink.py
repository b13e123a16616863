"""The stream to the master. It is redialled for ever, and a failure is said once."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import grpc
from google.protobuf.message import Message

from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_agent.daemon.redial import LAST_RETRY, Ending, Pauses, Redial
from nodefacts_agent.daemon.resolver import Resolver
from nodefacts_core.base.once import Once
from nodefacts_core.facts.settings import Settings
from nodefacts_core.facts.urgency import Urgency
from nodefacts_core.version import VERSION
from nodefacts_proto import convert, limits
from nodefacts_proto.v1 import facts_pb2 as pb

log = logging.getLogger(__name__)

# A new leader has every agent's token to check, and giving up would only lengthen its queue.
ANSWER_TIMEOUT = 180
# Below the master's rate limit, however fast the machine changes.
REPORT_PAUSE = 0.1
# A frozen master is left within 30 s: this, the 10 s for an answer, and two timers that may each
# be a second late.
PING_PAUSE = 18
MAX_CREDENTIAL_BYTES = 2**20
_NO_SUCH_NAME = "its name does not resolve"
_RANDOM = random.Random()
# With these the master itself turns an agent away.
_REFUSALS = (
    *(grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED),
    *(grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED),
    *(grpc.StatusCode.ALREADY_EXISTS, grpc.StatusCode.ABORTED),
)

Call = grpc.aio.StreamStreamCall[Message, pb.MasterMessage]
_Metadata = tuple[tuple[str, str], ...]
_Answers = asyncio.Queue[pb.MasterMessage]


class Listener(Protocol):
    def configure(self, settings: Settings) -> None: ...

    def refresh(self) -> None: ...

    def list_pods(self, is_for_a_fault: bool) -> None: ...


@dataclass(frozen=True, slots=True)
class Credentials:
    """Both files are read at every dial, since Kubernetes replaces them while we run."""

    ca_file: Path
    token_file: Path
    server_name: str = ""


class _Result(NamedTuple):
    """How a try has ended."""

    ending: Ending
    # For the log. It is empty if the end was routine.
    problem: str = ""


@dataclass(slots=True)
class _Sent:
    """The last report of a stream, and its number there."""

    report: pb.Report | None = None
    number: int = 0


class _Dropped(Exception):
    """The stream ended without a gRPC error."""


_STREAM_ENDED = (grpc.aio.AioRpcError, asyncio.InvalidStateError, _Dropped)


class Uplink:
    def __init__(
        self,
        addresses: Sequence[str],
        node_name: str,
        outbox: Outbox,
        listener: Listener,
        credentials: Credentials | None,
        known_ip: str = "",
        on_ready: Callable[[], None] = lambda: None,
    ) -> None:
        """`known_ip` is tried for a master's name before DNS is asked.

        `on_ready` is called once for each stream, when the master has accepted a report.
        """
        self._masters = [Resolver(address, known_ip) for address in addresses]
        self._master, *_ = self._masters
        self._node_name = node_name
        self._outbox = outbox
        self._listener = listener
        self._credentials = credentials
        self._on_ready = on_ready
        self._instance = random.randbytes(8).hex()
        self._said = Once()
        self._redial = Redial(_RANDOM)
        # Whether a master holds this node's facts now.
        self.ready = False
        self._lost_stream_at = -math.inf

    @property
    def is_well(self) -> bool:
        """An agent that waits for its turn counts too, or a handover would upset its DaemonSet."""
        # Its first turn may come before there is a new leader.
        is_between_turns = time.monotonic() < self._lost_stream_at + 2 * self._redial.period
        return self.ready or (self._outbox.urgency is Urgency.QUIET and is_between_turns)

    async def run(self) -> None:
        untried: list[Resolver] = []
        while True:
            untried = untried or random.sample(self._masters, len(self._masters))
            started, self._master = time.monotonic(), untried.pop()
            ending, problem = await self._attempt()
            was_ready, self.ready, now = self.ready, False, time.monotonic()
            if was_ready:
                self._lost_stream_at = now
                untried = self._to_try_after(ending)
                pauses = self._redial.after_stream(ending, now - started, now)
            else:
                pauses = self._redial.after_failure(ending, bool(untried), now)
            if was_ready and now - started > LAST_RETRY:
                self._said.reset()
            is_routine = ending is Ending.ANOTHER_LEADS and self._redial.has_quick_tries
            if problem and not is_routine and self._said.is_new(problem):
                log.warning(
                    "master %s: %s. Labels stay as they are; trying again",
                    self._master.address,
                    problem,
                )
            await self._pause(pauses)

    def _to_try_after(self, ending: Ending) -> list[Resolver]:
        """The last of the list is dialled first. A master that has just gone is the worst bet."""
        others = [one for one in self._masters if one is not self._master]
        return [*others, self._master] if ending is Ending.EXPIRED else [self._master, *others]

    async def _pause(self, pauses: Pauses) -> None:
        started = time.monotonic()
        while (left := started + pauses.of(self._outbox.urgency) - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with self._outbox.until_hurried(left):
                    await asyncio.Future()
        self._redial.waited(time.monotonic() - started)

    async def _attempt(self) -> _Result:
        """Hold one stream for as long as it lasts."""
        result = _Result(Ending.UNAVAILABLE, _NO_SUCH_NAME)
        for target in await self._master.targets():
            result = await self._attempt_at(target)
            if self.ready or result.ending is Ending.ANOTHER_LEADS:
                return result
        self._master.failed()
        return result

    async def _attempt_at(self, target: str) -> _Result:
        try:
            channel, metadata = self._dial(target)
        except OSError as error:
            return _Result(Ending.REFUSED, f"cannot read {error.filename}: {error.strerror}")
        try:
            return await self._call_until_heard(channel, metadata)
        finally:
            await channel.close(None)

    async def _call_until_heard(self, channel: grpc.aio.Channel, metadata: _Metadata) -> _Result:
        """News that comes during the wait is worth a new call, which needs no new handshake."""
        urgent_method = limits.CONNECT_URGENTLY
        while True:
            urgency = self._outbox.urgency
            method = urgent_method if urgency is Urgency.HEALTH else limits.CONNECT
            call: Call = channel.stream_stream(
                method, pb.AgentMessage.SerializeToString, pb.MasterMessage.FromString
            )(metadata=metadata)
            try:
                await self._converse(call)
            except TimeoutError:
                if self._outbox.urgency is urgency:
                    return _Result(Ending.UNAVAILABLE, f"no answer in {ANSWER_TIMEOUT}s")
                call.cancel()
                continue
            except _STREAM_ENDED:
                pass
            code = await call.code()
            if code is not grpc.StatusCode.UNIMPLEMENTED or method == limits.CONNECT:
                return _result_of(code, await call.details())
            # In a rolling upgrade the master may be older than this agent.
            urgent_method = limits.CONNECT

    def _dial(self, target: str) -> tuple[grpc.aio.Channel, _Metadata]:
        # A connection of its own each time, so that a Service can lead it to another replica.
        options: list[tuple[str, int | str]] = [
            *limits.keepalive(PING_PAUSE),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", 0),
            ("grpc.enable_retries", 0),
        ]
        if self._credentials is None:
            return grpc.aio.insecure_channel(target, options), ()
        authority = grpc.ssl_channel_credentials(_read(self._credentials.ca_file))
        token = _read(self._credentials.token_file).decode(errors="replace").strip()
        if not (token.isascii() and token.isprintable()):
            raise OSError(0, "it does not hold a token", str(self._credentials.token_file))
        if self._credentials.server_name or self._master.is_name:
            name = self._credentials.server_name or self._master.host
            options.append(("grpc.ssl_target_name_override", name))
        channel = grpc.aio.secure_channel(target, authority, options)
        return channel, (("authorization", f"Bearer {token}"),)

    async def _converse(self, call: Call) -> None:
        hello = pb.Hello(node_name=self._node_name, agent_version=VERSION, instance=self._instance)
        hello.urgency = convert.encode_urgency(self._outbox.urgency)
        async with self._outbox.until_hurried(ANSWER_TIMEOUT):
            await call.write(pb.AgentMessage(hello=hello))
            self._configure((await _next(call)).settings)
        answers: _Answers = asyncio.Queue()
        sent = _Sent()
        tasks = [
            asyncio.create_task(_until_ended(lambda: self._listen(call, answers, sent))),
            asyncio.create_task(_until_ended(lambda: self._report(call, answers, sent))),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                if not task.cancelled():
                    task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _configure(self, settings: pb.Settings) -> None:
        self._redial.period = convert.decode_return_period(settings)
        self._listener.configure(convert.decode_settings(settings))

    async def _listen(self, call: Call, answers: _Answers, sent: _Sent) -> None:
        while True:
            message = await _next(call)
            match message.WhichOneof("body"):
                case "settings":
                    self._configure(message.settings)
                case "refresh":
                    # Something waits for the answer, so the next leader must get it too.
                    self._outbox.hurry(Urgency.FACTS)
                    self._listener.refresh()
                case "list_pods":
                    self._listener.list_pods(message.list_pods.is_for_a_fault)
                case "need" | "accepted":
                    answers.put_nowait(message)
                case "written":
                    if sent.report and message.written.report == sent.number:
                        urgency = convert.decode_urgency(message.written.urgency)
                        self._outbox.written(sent.report, urgency)
                case _:
                    pass  # An unknown message is skipped, since a newer master may send one.

    async def _report(self, call: Call, answers: _Answers, sent: _Sent) -> None:
        outbox = self._outbox
        outbox.due.set()
        while True:
            await outbox.due.wait()
            outbox.due.clear()
            report, contents = outbox.report, outbox.contents
            if report is None:
                continue
            if report is sent.report:
                await call.write(pb.AgentMessage(heartbeat=pb.Heartbeat()))
                continue
            message = outbox.message(report, before=sent.report)
            sent.report, sent.number = report, sent.number + 1
            await call.write(message)
            while (answer := await answers.get()).HasField("need"):
                features = [
                    contents[digest] for digest in answer.need.digests if digest in contents
                ]
                await call.write(pb.AgentMessage(contents=pb.Contents(features=features)))
            if not self.ready:
                log.info("reporting as node %s to master %s", self._node_name, self._master.address)
                self._on_ready()
            self.ready = True
            await asyncio.sleep(REPORT_PAUSE)


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_CREDENTIAL_BYTES + 1)
    if len(data) > MAX_CREDENTIAL_BYTES:
        raise OSError(0, f"it is larger than {MAX_CREDENTIAL_BYTES >> 20} MiB", str(path))
    return data


async def _until_ended(work: Callable[[], Awaitable[None]]) -> None:
    """A stream's end is not raised out of its task.

    The error's traceback would keep the call, and so its connection, until the collector runs.
    """
    with suppress(*_STREAM_ENDED):
        await work()


async def _next(call: Call) -> pb.MasterMessage:
    message = await call.read()
    if not isinstance(message, pb.MasterMessage):
        raise _Dropped
    return message


def _result_of(code: grpc.StatusCode, details: str) -> _Result:
    if code is grpc.StatusCode.OK:
        return _Result(Ending.EXPIRED)
    if code is not grpc.StatusCode.UNAVAILABLE:
        ending = Ending.REFUSED if code in _REFUSALS else Ending.UNAVAILABLE
        return _Result(ending, f"{details} ({code.name})")
    if details == limits.NOT_LEADER:
        return _Result(Ending.NO_LEADER, details)
    if details == limits.ANOTHER_LEADS:
        return _Result(Ending.ANOTHER_LEADS, details)
    return _Result(Ending.UNAVAILABLE, _in_plain_words(details))


def _in_plain_words(details: str) -> str:
    # gRPC's own text holds addresses and counters that differ from one try to the next.
    for sign, plain in (
        ("Connection refused", "connection refused; check that the master runs"),
        ("CERTIFICATE_VERIFY_FAILED", "its certificate is not signed by the CA in --ca-file"),
        ("Hostname Verification", "its certificate is for another name; set --server-name"),
        ("andshake", "the TLS handshake failed; if that lasts, check --insecure on both ends"),
        ("failed to connect", "cannot connect; check the network, and --insecure on both ends"),
    ):
        if sign in details:
            return plain
    return details
