"""The Query service: which function answers each method, and how its errors become statuses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
import msgspec

from nodefacts_core.base.errors import BadInput, Failure
from nodefacts_master.master import Master
from nodefacts_master.query.diff import diff
from nodefacts_master.query.fleet import inventory, outliers
from nodefacts_master.query.health import health
from nodefacts_master.query.node import explanation, held_facts, node_labels
from nodefacts_master.query.preflight import preflight
from nodefacts_master.query.status import status
from nodefacts_proto.limits import NOT_LEADER
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_proto.v1.query_pb2_grpc import QueryServicer, add_QueryServicer_to_server

_Context = grpc.aio.ServicerContext[Any, Any]


class QueryService(QueryServicer):
    def __init__(self, master: Master) -> None:
        self._master = master

    def add_to(self, server: grpc.aio.Server) -> None:
        add_QueryServicer_to_server(self, server)

    async def Status(self, request: pb.StatusRequest, context: _Context) -> pb.Answer:
        # A master that cannot get as far as leading still says why.
        async with self._answering(context, must_lead=not self._master.faults()):
            return _encoded(await status(self._master, request))

    async def Facts(self, request: pb.NodeRequest, context: _Context) -> pb.Answer:
        async with self._answering(context):
            return _encoded(await held_facts(self._master, request))

    async def Explain(self, request: pb.NodeRequest, context: _Context) -> pb.Answer:
        async with self._answering(context):
            return _encoded(await explanation(self._master, request))

    async def Labels(self, request: pb.LabelsRequest, context: _Context) -> pb.Answer:
        async with self._answering(context):
            return _encoded(await node_labels(self._master, request))

    async def Diff(self, request: pb.DiffRequest, context: _Context) -> pb.Answer:
        async with self._answering(context):
            return _encoded(await diff(self._master, request))

    async def Preflight(self, request: pb.DiffRequest, context: _Context) -> pb.Answer:
        async with self._answering(context):
            return _encoded(await preflight(self._master, request))

    async def Health(self, request: pb.NodeRequest, context: _Context) -> pb.Answer:
        async with self._answering(context):
            return _encoded(await health(self._master, request))

    async def Outliers(self, request: pb.FleetRequest, context: _Context) -> pb.Answer:
        async with self._answering(context):
            return _encoded(await outliers(self._master, request))

    async def Inventory(
        self, request: pb.FleetRequest, context: _Context
    ) -> AsyncIterator[pb.Answer]:
        async with self._answering(context):
            async for rows in inventory(self._master, request):
                yield _encoded(rows)

    @asynccontextmanager
    async def _answering(self, context: _Context, must_lead: bool = True) -> AsyncIterator[None]:
        if must_lead and not self._master.leading:
            await context.abort(grpc.StatusCode.UNAVAILABLE, NOT_LEADER)
        try:
            yield
        except BadInput as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except Failure as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))


def _encoded(view: object) -> pb.Answer:
    return pb.Answer(json=msgspec.json.encode(view))
