"""Finding the leading master, and asking it."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import grpc

from nodefacts_core.base.errors import BadInput, Failure
from nodefacts_core.kube.rights import QUERY, READER
from nodefacts_proto.limits import NOT_LEADER
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_proto.v1.query_pb2_grpc import QueryStub
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.cluster import ApiError, get, tolerating
from nodefacts_runtime.kube.leases import LEASE, QUERY_ADDRESS, HeldLease, held_leases
from nodefacts_runtime.kube.port_forward import forwarded

R = TypeVar("R")
T = TypeVar("T")
# Picks a method of the Query service, as in `lambda stub: stub.Status`.
Method = Callable[
    [QueryStub],
    grpc.aio.UnaryUnaryMultiCallable[R, pb.Answer]
    | grpc.aio.UnaryStreamMultiCallable[R, pb.Answer],
]

_TIMEOUT = 300
# Long enough for one leader to hand over to the next.
_PATIENCE = 3
# No Lease holds for long on an API server that takes much more than this for an answer.
_SLOW = 2
# The install page puts the master here.
_USUAL_NAMESPACE = "nodefacts"


class NoMaster(Failure):
    """No leading master could be reached."""


class OffLimits(Failure):
    """The user lacks a right that it takes to reach the master."""


async def ask(address: str, method: Method[R], request: R) -> list[bytes]:
    """Returns the JSON of each part of the answer."""
    options = (("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0))
    async with grpc.aio.insecure_channel(address, options) as channel:
        call = method(QueryStub(channel))(request, timeout=_TIMEOUT)
        try:
            if isinstance(call, grpc.aio.UnaryStreamCall):
                return [part.json async for part in call]
            return [(await call).json]
        except grpc.aio.AioRpcError as error:
            raise _failure(error.code(), error.details() or "", address) from None


def _failure(code: grpc.StatusCode, details: str, address: str) -> Failure:
    if code is grpc.StatusCode.INVALID_ARGUMENT:
        return BadInput(details)
    if code is grpc.StatusCode.FAILED_PRECONDITION:
        return Failure(details)
    if code is grpc.StatusCode.RESOURCE_EXHAUSTED:
        return BadInput("the files are over 4 MiB together; try fewer at a time")
    if code is grpc.StatusCode.UNIMPLEMENTED:
        return Failure(
            f"{address} does not know this query; it is an older master, which needs an upgrade, "
            "or not a master's --query address"
        )
    if details == NOT_LEADER:
        return NoMaster(f"the master at {address} is not the leader; leave out --master")
    return NoMaster(
        f"no master answers queries at {address} ({code.name}); is that its --query address?"
    )


async def at_leader(api: Api, namespace: str | None, asking: Callable[[str], Awaitable[T]]) -> T:
    """`asking` gets an address at which the leader answers."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            async with _reach(api, await _leader(api, namespace)) as address:
                return await asking(address)
        except NoMaster:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.5)


async def masters_leases(api: Api, namespace: str | None) -> list[HeldLease]:
    """Whoever may not look in all namespaces looks in their own, and in the usual one."""
    with tolerating(403):
        return await held_leases(api, LEASE, namespace)
    if namespace:
        raise _may_not_ask(namespace)
    searched = []
    for guess in dict.fromkeys((api.namespace, _USUAL_NAMESPACE)):
        with tolerating(403):
            if leases := await held_leases(api, LEASE, guess):
                return leases
            searched.append(guess)
    if _USUAL_NAMESPACE in searched:
        return []
    raise OffLimits(
        f"you may not look for the master's Lease; ask an administrator for the ClusterRole "
        f"{READER}, or give --master-namespace if you have the Role {QUERY} there"
    )


def _may_not_ask(namespace: str) -> OffLimits:
    return OffLimits(
        f"you may not ask the master; ask an administrator for the Role {QUERY} in namespace "
        f"{namespace}"
    )


async def _leader(api: Api, namespace: str | None) -> HeldLease:
    asked_at = time.monotonic()
    if not (leases := await masters_leases(api, namespace)):
        place = f" in namespace {namespace}" if namespace else ""
        if (delay := time.monotonic() - asked_at) > _SLOW:
            raise NoMaster(
                f"no master holds the Lease {LEASE}{place}, and the API server took {delay:.0f}s "
                "to answer. A slow API server can keep a master from renewing the Lease. If the "
                "masters' /readyz confirms that, find out what slows the server, or raise "
                "leaderElection.renewDeadline and leaderElection.leaseDuration"
            )
        raise NoMaster(
            f"no master holds the Lease {LEASE}{place}; read the log of the master's pods, or "
            "give --master for a master that runs without --leader-elect"
        )
    return min(leases, key=lambda lease: lease.namespace != api.namespace)


@asynccontextmanager
async def _reach(api: Api, lease: HeldLease) -> AsyncIterator[str]:
    host, address = lease.holder.rpartition("_")[0], lease.annotations.get(QUERY_ADDRESS, "")
    port = address.rpartition(":")[2]
    if not port.isdecimal():
        raise NoMaster(f"the master on {host} serves no queries; start it with --query")
    if host == socket.gethostname():
        yield f"{'[::1]' if address.startswith('[') else '127.0.0.1'}:{port}"
        return
    pod = f"/api/v1/namespaces/{lease.namespace}/pods/{host}"
    try:
        if await get(api, pod) is None:
            raise NoMaster(
                f"the leader, {host}, is not a pod in namespace {lease.namespace}; run this "
                "command on that host, or give --master"
            )
        async with forwarded(api, pod, int(port)) as local:
            yield f"127.0.0.1:{local}"
    except ApiError as error:
        if error.status == 403:
            raise _may_not_ask(lease.namespace) from None
        raise
