"""The Query service: which function answers each method, and how its errors become statuses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pkgutil import resolve_name
from typing import Any

import grpc
import msgspec

from nodefacts_core.base.errors import BadInput, Failure
from nodefacts_master.master import Master
from nodefacts_proto.limits import NOT_LEADER
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_proto.v1.query_pb2_grpc import QueryServicer, add_QueryServicer_to_server

_Context = grpc.aio.ServicerContext[Any, Any]


def _function(name: str) -> Any:
    """Each is imported when it is first asked for, since many masters never are."""
    return resolve_name(f"nodefacts_master.query.{name}")


def _method(function: str) -> Any:
    async def method(service: "QueryService", request: object, context: _Context) -> pb.Answer:
        # A master that cannot get as far as leading still says why.
        is_stuck = isinstance(request, pb.StatusRequest) and bool(service.master.faults())
        async with _answering(service.master.leading or is_stuck, context):
            view = await _function(function)(service.master, request)
            return pb.Answer(json=msgspec.json.encode(view))

    return method


class QueryService(QueryServicer):
    def __init__(self, master: Master) -> None:
        self.master = master

    def add_to(self, server: grpc.aio.Server) -> None:
        add_QueryServicer_to_server(self, server)

    Status = _method("status:status")
    Page = _method("page:node_page")
    Facts = _method("node:held_facts")
    Explain = _method("node:explanation")
    Labels = _method("node:node_labels")
    Diff = _method("diff:diff")
    Preflight = _method("preflight:preflight")
    Health = _method("fleet:health")
    Outliers = _method("fleet:outliers")
    Inspect = _method("delivery:inspect")
    GoodNode = _method("delivery:good_node")
    Report = _method("report:report")

    async def Inventory(
        self, request: pb.FleetRequest, context: _Context
    ) -> AsyncIterator[pb.Answer]:
        async with _answering(self.master.leading, context):
            async for rows in _function("fleet:inventory")(self.master, request):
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
