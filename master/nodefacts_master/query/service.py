"""The Query service."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pkgutil import resolve_name
from typing import Any

import grpc
import msgspec

from nodefacts_core.base.errors import BadInput, Failure
from nodefacts_master.master import Master
from nodefacts_proto.limits import NOT_LEADER
from nodefacts_proto.services import request_type, service_handler
from nodefacts_proto.v1 import query_pb2 as pb

Answerer = Callable[[Master, Any], Awaitable[object]]
_Context = grpc.aio.ServicerContext[Any, Any]

_QUERY = pb.DESCRIPTOR.services_by_name["Query"]
# Each is imported when it is first asked for, since many masters never are.
_ANSWERERS = {
    "Status": "nodefacts_master.query.status:status",
    "Facts": "nodefacts_master.query.node:held_facts",
    "Explain": "nodefacts_master.query.node:explanation",
    "Labels": "nodefacts_master.query.node:node_labels",
    "Diff": "nodefacts_master.query.diff:diff",
    "Preflight": "nodefacts_master.query.preflight:preflight",
    "Health": "nodefacts_master.query.health:health",
    "Outliers": "nodefacts_master.query.fleet:outliers",
    "Inventory": "nodefacts_master.query.fleet:inventory",
}


def query_service(master: Master) -> grpc.GenericRpcHandler:
    return service_handler(_QUERY, {name: _method(master, name) for name in _ANSWERERS})


def _method(master: Master, name: str) -> "grpc.RpcMethodHandler[Any, Any]":
    async def answer_once(message: object, context: _Context) -> pb.Answer:
        async with _answering(master, name, context) as answer:
            return pb.Answer(json=msgspec.json.encode(await answer(master, message)))

    async def answer_in_parts(message: object, context: _Context) -> None:
        async with _answering(master, name, context) as answer:
            async for part in answer(master, message):
                await context.write(pb.Answer(json=msgspec.json.encode(part)))

    method = _QUERY.methods_by_name[name]
    codecs = (request_type(method).FromString, pb.Answer.SerializeToString)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(answer_in_parts, *codecs)
    return grpc.unary_unary_rpc_method_handler(answer_once, *codecs)


@asynccontextmanager
async def _answering(master: Master, name: str, context: _Context) -> AsyncIterator[Any]:
    """Gives the function that answers, and turns its errors into statuses."""
    # A master that cannot get as far as leading still says why.
    if not master.leading and not (name == "Status" and master.faults()):
        await context.abort(grpc.StatusCode.UNAVAILABLE, NOT_LEADER)
    try:
        yield resolve_name(_ANSWERERS[name])
    except BadInput as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except Failure as error:
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
