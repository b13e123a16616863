"""The Query service: which function answers each method, and how its errors become statuses."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import grpc
import msgspec

from nodefacts_core.base.errors import BadInput, Failure
from nodefacts_master.master import Master
from nodefacts_master.query.diff import diff
from nodefacts_master.query.fleet import health, inventory, outliers
from nodefacts_master.query.node import explanation, held_facts, node_labels
from nodefacts_master.query.preflight import preflight
from nodefacts_master.query.status import status
from nodefacts_proto.limits import NOT_LEADER
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_proto.v1.query_pb2_grpc import QueryServicer, add_QueryServicer_to_server

R = TypeVar("R")
_Context = grpc.aio.ServicerContext[Any, Any]


def _method(answer: Callable[[Master, R], Awaitable[object]]) -> Any:
    async def method(service: "QueryService", request: R, context: _Context) -> pb.Answer:
        # A master that cannot get as far as leading still says why.
        is_stuck = isinstance(request, pb.StatusRequest) and bool(service.master.faults())
        async with _answering(service.master.leading or is_stuck, context):
            return pb.Answer(json=msgspec.json.encode(await answer(service.master, request)))

    return method


class QueryService(QueryServicer):
    def __init__(self, master: Master) -> None:
        self.master = master

    def add_to(self, server: grpc.aio.Server) -> None:
        add_QueryServicer_to_server(self, server)

    Status = _method(status)
    Facts = _method(held_facts)
    Explain = _method(explanation)
    Labels = _method(node_labels)
    Diff = _method(diff)
    Preflight = _method(preflight)
    Health = _method(health)
    Outliers = _method(outliers)

    async def Inventory(
        self, request: pb.FleetRequest, context: _Context
    ) -> AsyncIterator[pb.Answer]:
        async with _answering(self.master.leading, context):
            async for rows in inventory(self.master, request):
                yield pb.Answer(json=msgspec.json.encode(rows))


@asynccontextmanager
async def _answering(may_answer: bool, context: _Context) -> AsyncIterator[None]:
    if not may_answer:
        await context.abort(grpc.StatusCode.UNAVAILABLE, NOT_LEADER)
    try:
        yield
    except BadInput as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except Failure as error:
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
