"""The Query service."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
import msgspec

from nodefacts_core.base.errors import BadInput, Failure, did_you_mean, quoted
from nodefacts_core.facts.nodefeature import features_json, reading_problems
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.explain import Derivation, Explanation, explain
from nodefacts_core.reports.labels import LabelsView
from nodefacts_core.reports.views import HeldFacts
from nodefacts_master.master import Master
from nodefacts_master.query.diff import diff
from nodefacts_master.query.labels import labels
from nodefacts_master.query.status import status
from nodefacts_proto.limits import NOT_LEADER
from nodefacts_proto.services import request_type, service_handler
from nodefacts_proto.v1 import query_pb2 as pb

_QUERY = pb.DESCRIPTOR.services_by_name["Query"]
_SILENT = "its agent has not reported to this master; check that an agent pod runs on the node"

Answerer = Callable[[Master, Any], Awaitable[object]]


def query_service(master: Master) -> grpc.GenericRpcHandler:
    def method(name: str, answer: Answerer) -> "grpc.RpcMethodHandler[Any, Any]":
        async def handle(message: object, context: grpc.aio.ServicerContext[Any, Any]) -> pb.Answer:
            # A master that cannot get as far as leading still says why.
            if not master.leading and not (answer is status and master.faults()):
                await context.abort(grpc.StatusCode.UNAVAILABLE, NOT_LEADER)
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

    answerers: dict[str, Answerer] = {
        "Status": status,
        "Facts": _facts,
        "Explain": _explain,
        "Labels": _labels,
        "Diff": diff,
    }
    return service_handler(_QUERY, {name: method(name, one) for name, one in answerers.items()})


def _node(master: Master, name: str) -> LabelledNode:
    if name not in (nodes := master.cache.nodes):
        hint = did_you_mean(name, nodes) or "; see `kubectl get nodes`"
        raise BadInput(f"there is no node {quoted(name)}{hint}")
    return nodes[name]


async def _facts(master: Master, request: pb.NodeRequest) -> HeldFacts:
    if (report := master.store.reports.get(request.node)) is None:
        raise Failure(f"node {_node(master, request.node).name}: {_SILENT}")
    facts = Policy().published_facts(report.facts, master.policy_store.third_parties(request.node))
    features = features_json(facts, with_old=True)
    return {"features": features, "problems": list(reading_problems(report.facts))}


async def _labels(master: Master, request: pb.LabelsRequest) -> LabelsView:
    if (view := await labels(master, request)) is None:
        raise Failure(f"node {_node(master, request.node).name}: {_SILENT}")
    return view


async def _explain(master: Master, request: pb.NodeRequest) -> Explanation:
    draft = await master.planner.finished_draft(request.node)
    node = _node(master, request.node)
    if draft is None:
        return explain(node, request.key, None, _SILENT)
    master.preview(draft)
    caveat = master.recorder.status.write_errors.get(node.name, "")
    if master.dry_run:
        caveat = "the master is in a dry run and writes nothing"
    elif node.name not in master.streams:
        caveat = caveat or "its agent is not connected now, so these facts may be old"
    known = Derivation(draft.report, draft.policy, draft.wanted, draft.plan)
    return explain(node, request.key, known, caveat)
