"""The master's gRPC ports."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import grpc

from nodefacts_core.base.errors import Failure
from nodefacts_master.ingest.streams import Streams
from nodefacts_proto import limits
from nodefacts_proto.v1 import facts_pb2 as pb
from nodefacts_runtime.addresses import Address, target

# A function that adds its handlers to a server.
Service = Callable[[grpc.aio.Server], None]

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
    # At a cold start every agent dials at once, and the defaults turn a third of them away.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
    ("grpc.server_max_unrequested_time_in_server", 180),
)


@asynccontextmanager
async def grpc_server(
    address: Address, services: Sequence[Service], credentials: grpc.ServerCredentials | None
) -> AsyncIterator[int]:
    """Yields the port, which the system chooses if the address has 0."""
    server = grpc.aio.server(options=_OPTIONS)
    for add_to in services:
        add_to(server)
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


def agent_service(streams: Streams) -> Service:
    # Requests arrive as bytes, so that they can be counted and a malformed one gets our own error.
    connect: grpc.RpcMethodHandler[Any, Any] = grpc.stream_stream_rpc_method_handler(
        streams.serve, None, pb.MasterMessage.SerializeToString
    )
    # Registered methods have a queue each, where those of a generic handler would share one.
    methods = {"Connect": connect, "ConnectUrgently": connect}
    return lambda server: server.add_registered_method_handlers(limits.FACTS, methods)
