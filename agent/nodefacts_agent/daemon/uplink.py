"""The stream to the master. It is redialled for ever, and a failure is said once."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import grpc

from nodefacts_agent.daemon.channel import Credentials, Metadata, Result, dial, result_of
from nodefacts_agent.daemon.conversation import ANSWER_TIMEOUT, Call, Conversation, Listener
from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_agent.daemon.redial import LAST_RETRY, Ending, Pauses, Redial
from nodefacts_agent.daemon.resolver import Resolver
from nodefacts_core.base.once import Once
from nodefacts_core.facts.urgency import Urgency
from nodefacts_core.version import VERSION
from nodefacts_proto import convert, limits
from nodefacts_proto.v1 import facts_pb2 as pb

log = logging.getLogger(__name__)

_NO_SUCH_NAME = "its name does not resolve"
_RANDOM = random.Random()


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

    async def _attempt(self) -> Result:
        """Hold one stream for as long as it lasts."""
        result = Result(Ending.UNAVAILABLE, _NO_SUCH_NAME)
        for target in await self._master.targets():
            result = await self._attempt_at(target)
            if self.ready or result.ending is Ending.ANOTHER_LEADS:
                return result
        self._master.failed()
        return result

    async def _attempt_at(self, target: str) -> Result:
        try:
            channel, metadata = dial(self._master, target, self._credentials)
        except OSError as error:
            return Result(Ending.REFUSED, f"cannot read {error.filename}: {error.strerror}")
        try:
            return await self._call_until_heard(channel, metadata)
        finally:
            await channel.close(None)

    async def _call_until_heard(self, channel: grpc.aio.Channel, metadata: Metadata) -> Result:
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
                    return Result(Ending.UNAVAILABLE, f"no answer in {ANSWER_TIMEOUT}s")
                call.cancel()
                continue
            code = await call.code()
            if code is not grpc.StatusCode.UNIMPLEMENTED or method == limits.CONNECT:
                return result_of(code, await call.details())
            # In a rolling upgrade the master may be older than this agent.
            urgent_method = limits.CONNECT

    async def _converse(self, call: Call) -> None:
        hello = pb.Hello(node_name=self._node_name, agent_version=VERSION, instance=self._instance)
        hello.urgency = convert.encode_urgency(self._outbox.urgency)
        hello.reports_numa = self._outbox.reports_numa
        outbox, listener = self._outbox, self._listener
        await Conversation(call, outbox, listener, self._take_period, self._accepted).hold(hello)

    def _take_period(self, period: float) -> None:
        self._redial.period = period

    def _accepted(self) -> None:
        if not self.ready:
            log.info("reporting as node %s to master %s", self._node_name, self._master.address)
            self._on_ready()
        self.ready = True
