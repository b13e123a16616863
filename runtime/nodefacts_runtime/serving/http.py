"""The master's ports: gRPC for the agents, and HTTP for probes and metrics."""

import ipaddress
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import grpc
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from nodefacts_core.base.errors import Failure
from nodefacts_core.base.text import printable
from nodefacts_master.ingest.streams import Streams
from nodefacts_proto import limits
from nodefacts_proto.v1 import facts_pb2 as pb
from nodefacts_runtime.kube.access import Fault

Address = tuple[str, int]

_OPTIONS = (
    # Only `status` cares that an agent has vanished, and each ping wakes that agent.
    *limits.keepalive(120),
    # By default a second master would share the port in silence.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    ("grpc.max_concurrent_streams", 16),
    ("grpc.max_connection_idle_ms", 60_000),
    # Each of thousands of quiet connections would keep records, probes and a 16 kB buffer.
    ("grpc.enable_channelz", 0),
    ("grpc.http2.bdp_probe", 0),
    ("grpc.tsi.max_frame_size", 1024),
    # After a failover every agent dials at once, and the defaults turn a third of them away.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
    ("grpc.server_max_unrequested_time_in_server", 120),
)


def is_loopback(address: Address) -> bool:
    try:
        return address[0] == "localhost" or ipaddress.ip_address(address[0]).is_loopback
    except ValueError:
        return False


def target(address: Address) -> str:
    host, port = address
    return f"[{host or '::'}]:{port}" if ":" in host or not host else f"{host}:{port}"


def check_free(address: Address, flag: str) -> None:
    """gRPC says only that binding failed, so the cause is found out beforehand."""
    host, port = address
    try:
        family = socket.getaddrinfo(host or None, port, flags=socket.AI_PASSIVE)[0][0]
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise Failure(f"cannot listen on {host}:{port}: {cause}; choose another {flag}") from None


@asynccontextmanager
async def grpc_server(
    address: Address,
    services: Sequence[grpc.GenericRpcHandler],
    credentials: grpc.ServerCredentials | None,
) -> AsyncIterator[int]:
    """Yields the port, which the system chooses if the address has 0."""
    server = grpc.aio.server(options=_OPTIONS)
    server.add_generic_rpc_handlers(services)
    place = target(address)
    try:
        port = (
            server.add_secure_port(place, credentials)
            if credentials
            else server.add_insecure_port(place)
        )
    except RuntimeError:
        raise Failure(f"cannot listen on {place}; is the port in use?") from None
    await server.start()
    try:
        yield port
    finally:
        await server.stop(0.5)


def agent_service(streams: Streams) -> grpc.GenericRpcHandler:
    # Requests arrive as bytes, so that a malformed one gets a message of ours.
    connect: grpc.RpcMethodHandler[Any, Any] = grpc.stream_stream_rpc_method_handler(
        streams.serve, None, pb.MasterMessage.SerializeToString
    )
    return grpc.method_handlers_generic_handler("nodefacts.v1.Facts", {"Connect": connect})


@asynccontextmanager
async def http_server(
    address: Address,
    registry: CollectorRegistry,
    is_ready: Callable[[], bool],
    faults: Callable[[], Sequence[Fault]] = tuple,
) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        # The chart's probes leave out partial faults, or one missing right would cut off all work.
        excludes_partial = request.query.get("exclude") == "partial"
        shown = (fault for fault in faults() if not (fault.partial and excludes_partial))
        lines = [printable(f"{fault.subject}: {fault.message}") for fault in shown]
        if not is_ready():
            lines.insert(0, "starting")
        return web.Response(status=503 if lines else 200, text="\n".join(lines or ["ok"]) + "\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    application = web.Application()
    application.add_routes(
        [web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)]
    )
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, address[0] or None, address[1]).start()
        yield
    finally:
        await runner.cleanup()
