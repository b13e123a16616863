"""What an agent and its master say to each other on one stream."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import grpc
from google.protobuf.message import Message

from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_core.facts.settings import Settings
from nodefacts_core.facts.urgency import Urgency
from nodefacts_proto import convert
from nodefacts_proto.v1 import facts_pb2 as pb

# A new leader has every agent's token to check, and giving up would only lengthen its queue.
ANSWER_TIMEOUT = 180
# Below the master's rate limit, however fast the machine changes.
REPORT_PAUSE = 0.1

Call = grpc.aio.StreamStreamCall[Message, pb.MasterMessage]


class Listener(Protocol):
    def configure(self, settings: Settings) -> None: ...

    def refresh(self) -> None: ...

    def list_pods(self, is_for_a_fault: bool) -> None: ...


class _Dropped(Exception):
    """The stream ended without a gRPC error."""


_STREAM_ENDED = (grpc.aio.AioRpcError, asyncio.InvalidStateError, _Dropped)


class Conversation:
    def __init__(
        self,
        call: Call,
        outbox: Outbox,
        listener: Listener,
        on_period: Callable[[float], None],
        on_accepted: Callable[[], None],
    ) -> None:
        self._call, self._outbox, self._listener = call, outbox, listener
        self._on_period, self._on_accepted = on_period, on_accepted
        self._answers: asyncio.Queue[pb.MasterMessage] = asyncio.Queue()
        # These are the last report of this stream, and its number there.
        self._sent: pb.Report | None = None
        self._number = 0
        self._accepted = asyncio.Event()
        # gRPC takes one write at a time on a call.
        self._writing = asyncio.Lock()

    async def hold(self, hello: pb.Hello) -> None:
        """Returns once the stream has ended.

        Raises TimeoutError if the Hello gets no answer in time, or the urgency rises before one.
        """
        with suppress(*_STREAM_ENDED):
            async with self._outbox.until_hurried(ANSWER_TIMEOUT):
                await self._write(pb.AgentMessage(hello=hello))
                self._configure((await self._next()).settings)
            await self._listen_and_report()

    async def _listen_and_report(self) -> None:
        jobs = [self._listen, self._report]
        if self._outbox.reports_numa:
            jobs.append(self._report_numa)
        tasks = [asyncio.create_task(_until_ended(work)) for work in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                if not task.cancelled():
                    task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _write(self, message: pb.AgentMessage) -> None:
        async with self._writing:
            await self._call.write(message)

    async def _next(self) -> pb.MasterMessage:
        message = await self._call.read()
        if not isinstance(message, pb.MasterMessage):
            raise _Dropped
        return message

    def _configure(self, settings: pb.Settings) -> None:
        self._on_period(convert.decode_return_period(settings))
        self._listener.configure(convert.decode_settings(settings))

    async def _listen(self) -> None:
        while True:
            message = await self._next()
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
                    self._answers.put_nowait(message)
                case "written":
                    if self._sent and message.written.report == self._number:
                        urgency = convert.decode_urgency(message.written.urgency)
                        self._outbox.written(self._sent, urgency)
                case _:
                    pass  # An unknown message is skipped, since a newer master may send one.

    async def _report(self) -> None:
        outbox = self._outbox
        outbox.due.set()
        while True:
            await outbox.due.wait()
            outbox.due.clear()
            report, contents = outbox.report, outbox.contents
            if report is None:
                continue
            if report is self._sent:
                await self._write(pb.AgentMessage(heartbeat=pb.Heartbeat()))
                continue
            message = outbox.message(report, before=self._sent)
            self._sent, self._number = report, self._number + 1
            await self._write(message)
            while (answer := await self._answers.get()).HasField("need"):
                features = [
                    contents[digest] for digest in answer.need.digests if digest in contents
                ]
                await self._write(pb.AgentMessage(contents=pb.Contents(features=features)))
            self._on_accepted()
            self._accepted.set()
            await asyncio.sleep(REPORT_PAUSE)

    async def _report_numa(self) -> None:
        """Each stream gets the zones anew, but only after the facts that labels wait for."""
        await self._accepted.wait()
        while True:
            self._outbox.numa_due.clear()
            if self._outbox.numa is not None:
                await self._write(pb.AgentMessage(numa=self._outbox.numa))
            await self._outbox.numa_due.wait()


async def _until_ended(work: Callable[[], Awaitable[None]]) -> None:
    """A stream's end is not raised out of its task.

    The error's traceback would keep the call, and so its connection, until the collector runs.
    """
    with suppress(*_STREAM_ENDED):
        await work()
