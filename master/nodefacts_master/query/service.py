"""The Query service."""

from collections.abc import Awaitable, Callable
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
}


def query_service(master: Master) -> grpc.GenericRpcHandler:
    return service_handler(_QUERY, {name: _method(master, name) for name in _ANSWERERS})


def _method(master: Master, name: str) -> "grpc.RpcMethodHandler[Any, Any]":
    async def handle(message: object, context: grpc.aio.ServicerContext[Any, Any]) -> pb.Answer:
        # A master that cannot get as far as leading still says why.
        if not master.leading and not (name == "Status" and master.faults()):
            await context.abort(grpc.StatusCode.UNAVAILABLE, NOT_LEADER)
        answer: Answerer = resolve_name(_ANSWERERS[name])
        try:
            return pb.Answer(json=msgspec.json.encode(await answer(master, message)))
        except BadInput as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except Failure as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))

    request = request_type(_QUERY.methods_by_name[name])
    return grpc.unary_unary_rpc_method_handler(
        handle, request.FromString, pb.Answer.SerializeToString
    )
