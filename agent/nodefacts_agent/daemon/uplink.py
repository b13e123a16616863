"""The stream to the master. It is redialled for ever, and a failure is said once."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import grpc
from google.protobuf.message import Message

from nodefacts_agent.daemon.resolver import Resolver
from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.once import Once
from nodefacts_core.facts.model import Facts, Feature, unknown
from nodefacts_core.facts.settings import Settings
from nodefacts_core.version import VERSION
from nodefacts_proto import convert, limits
from nodefacts_proto.v1 import facts_pb2 as pb

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.1, 5.0
# A new leader has every agent's token to check, and giving up would only lengthen its queue.
ANSWER_TIMEOUT = 60
# A Service picks a replica at random, so a follower's answer is worth this many quick tries.
QUICK_TRIES = 20
# Below the master's rate limit, however fast the machine changes.
REPORT_PAUSE = 0.1
# A frozen master is left within 30 s: this, the 10 s for an answer, and two timers that may each
# be a second late.
PING_PAUSE = 18
MAX_CREDENTIAL_BYTES = 2**20
# When a master goes, every agent notices at once. Their first tries are spread over this long.
SPREAD = 0.5
_NO_SUCH_NAME = "its name does not resolve"

Call = grpc.aio.StreamStreamCall[Message, pb.MasterMessage]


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


class _Encoded(NamedTuple):
    feature: Feature
    content: bytes
    digest: bytes


class Outbox:
    """The newest report. Older ones that were never sent are of no use."""

    def __init__(self) -> None:
        self.report: pb.Report | None = None
        self.contents: dict[bytes, bytes] = {}
        self.due = asyncio.Event()
        self._encoded: dict[str, _Encoded] = {}

    def publish(self, facts: Facts) -> None:
        report, contents = pb.Report(), {}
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
        self.report, self.contents = report, contents
        self.due.set()

    def fork(self) -> "Outbox":
        """Returns another outbox, which shares what this one has encoded."""
        other = Outbox()
        other._encoded = dict(self._encoded)
        return other

    def heartbeat(self) -> None:
        self.due.set()

    def _encode(self, name: str, feature: Feature) -> tuple[bytes, bytes]:
        known = self._encoded.get(name)
        if known is None or known.feature is not feature:
            content = convert.encode_feature(feature)
            known = self._encoded[name] = _Encoded(feature, content, convert.digest(content))
        return known.content, known.digest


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
        # Whether a master holds this node's facts now.
        self.ready = False

    async def run(self) -> None:
        pause, quick_tries = FIRST_RETRY, QUICK_TRIES
        untried: list[Resolver] = []
        while True:
            untried = untried or random.sample(self._masters, len(self._masters))
            started, self._master = time.monotonic(), untried.pop()
            problem = await self._attempt()
            was_ready, self.ready = self.ready, False
            if was_ready and problem and not untried:
                await asyncio.sleep(random.uniform(0, SPREAD))
            if was_ready and time.monotonic() - started > LAST_RETRY:
                pause = FIRST_RETRY
                self._said.reset()
            quick_tries = QUICK_TRIES if was_ready else quick_tries
            if problem == limits.ANOTHER_LEADS and quick_tries:
                quick_tries -= 1
                await asyncio.sleep(random.uniform(0, 3 * FIRST_RETRY))
                continue
            if problem and self._said.is_new(problem):
                log.warning(
                    "master %s: %s. Labels stay as they are; trying again",
                    self._master.address,
                    problem,
                )
            # One replica that is down is no reason to keep another waiting.
            if not untried:
                await asyncio.sleep(random.uniform(pause / 2, pause))
                pause = min(pause * 2, LAST_RETRY)

    async def _attempt(self) -> str:
        """Hold one stream for as long as it lasts, and say what ended it, unless routine."""
        problem = _NO_SUCH_NAME
        for target in await self._master.targets():
            problem = await self._attempt_at(target)
            if self.ready or problem == limits.ANOTHER_LEADS:
                return problem
        self._master.failed()
        return problem

    async def _attempt_at(self, target: str) -> str:
        try:
            channel, metadata = self._dial(target)
        except OSError as error:
            return f"cannot read {error.filename}: {error.strerror}"
        try:
            call: Call = channel.stream_stream(
                limits.CONNECT, pb.AgentMessage.SerializeToString, pb.MasterMessage.FromString
            )(metadata=metadata)
            try:
                await self._converse(call)
            except TimeoutError:
                return f"no answer in {ANSWER_TIMEOUT}s"
            except _STREAM_ENDED:
                pass
            return _describe(await call.code(), await call.details())
        finally:
            await channel.close(None)

    def _dial(self, target: str) -> tuple[grpc.aio.Channel, tuple[tuple[str, str], ...]]:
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
        async with asyncio.timeout(ANSWER_TIMEOUT):
            await call.write(pb.AgentMessage(hello=hello))
            self._listener.configure(convert.decode_settings((await _next(call)).settings))
        answers: asyncio.Queue[pb.MasterMessage] = asyncio.Queue()
        tasks = [
            asyncio.create_task(_until_ended(lambda: self._listen(call, answers.put_nowait))),
            asyncio.create_task(_until_ended(lambda: self._report(call, answers))),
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

    async def _listen(self, call: Call, answer: Callable[[pb.MasterMessage], None]) -> None:
        while True:
            message = await _next(call)
            match message.WhichOneof("body"):
                case "settings":
                    self._listener.configure(convert.decode_settings(message.settings))
                case "refresh":
                    self._listener.refresh()
                case "list_pods":
                    self._listener.list_pods(message.list_pods.is_for_a_fault)
                case "need" | "accepted":
                    answer(message)
                case _:
                    pass  # An unknown message is skipped, since a newer master may send one.

    async def _report(self, call: Call, answers: asyncio.Queue[pb.MasterMessage]) -> None:
        outbox, sent = self._outbox, None
        outbox.due.set()
        while True:
            await outbox.due.wait()
            outbox.due.clear()
            report, contents = outbox.report, outbox.contents
            if report is None:
                continue
            if report is sent:
                await call.write(pb.AgentMessage(heartbeat=pb.Heartbeat()))
                continue
            await call.write(pb.AgentMessage(report=report))
            while (answer := await answers.get()).HasField("need"):
                features = [
                    contents[digest] for digest in answer.need.digests if digest in contents
                ]
                await call.write(pb.AgentMessage(contents=pb.Contents(features=features)))
            if not self.ready:
                log.info("reporting as node %s to master %s", self._node_name, self._master.address)
                self._on_ready()
            sent, self.ready = report, True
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


def _describe(code: grpc.StatusCode, details: str) -> str:
    if code is grpc.StatusCode.OK:
        return ""  # The stream reached its maximum age.
    if code is not grpc.StatusCode.UNAVAILABLE:
        return f"{details} ({code.name})"
    # gRPC's own text holds addresses and counters that differ from one try to the next.
    for sign, plain in (
        ("Connection refused", "connection refused; is the master running?"),
        ("CERTIFICATE_VERIFY_FAILED", "its certificate is not signed by the CA in --ca-file"),
        ("Hostname Verification", "its certificate is for another name; set --server-name"),
        ("andshake", "the TLS handshake failed; if that lasts, check --insecure on both ends"),
        ("failed to connect", "cannot connect; check the network, and --insecure on both ends"),
    ):
        if sign in details:
            return plain
    return details
