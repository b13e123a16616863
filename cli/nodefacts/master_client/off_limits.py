"""What a command does for a user who may not ask the master, or may not see all that it knows."""

import logging
from collections.abc import Iterable

import msgspec

from nodefacts.master_client.connection import OffLimits
from nodefacts_core.kube.rights import missing_right
from nodefacts_core.kube.scope import Scope
from nodefacts_core.node.model import LabelledNode, as_schedulable
from nodefacts_core.reports.node_page import NodePage, hide_pods, namespaces_on
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.nodes import list_nodes, read_named_node
from nodefacts_runtime.waiting import in_parallel

log = logging.getLogger(__name__)

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


async def nodes_instead(api: Api, refusal: OffLimits, name: str = "") -> list[LabelledNode]:
    """Reads the named Node, or all. A user who may not do that either hears only of that right."""
    if name:
        nodes = [await read_named_node(api, name)]
    else:
        nodes = [node async for node in list_nodes(api) if Scope().covers(as_schedulable(node))]
    log.warning("this is only what the Nodes record, since %s", refusal)
    return nodes


async def hide_what_is_refused(page: NodePage, api: Api) -> None:
    """The master does not know who asks, so the command takes out what kubectl would refuse."""
    if hidden := await _refused(api, namespaces_on(page)):
        hide_pods(page, hidden)
        log.warning("some pods are not named, since %s", missing_right("list", "pods"))
    if page["ledger"]["faults"] and not await _may_list(api, "nodefacts.io", "hardwarefaults"):
        page["ledger"]["faults"] = []
        log.warning("past faults are not shown, since %s", missing_right("list", "hardwarefaults"))


async def _refused(api: Api, namespaces: Iterable[str]) -> set[str]:
    asked = list(namespaces)
    answers = await in_parallel(asked, lambda namespace: _may_list(api, "", "pods", namespace))
    return {name for name, is_allowed in zip(asked, answers, strict=True) if not is_allowed}


async def _may_list(api: Api, group: str, resource: str, namespace: str = "") -> bool:
    asked = {"verb": "list", "group": group, "resource": resource, "namespace": namespace}
    answer = await api.call("POST", _REVIEWS, {"spec": {"resourceAttributes": asked}})
    return bool(msgspec.json.decode(answer)["status"]["allowed"])
