"""Putting a question to the master."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from nodefacts.event_loop import run
from nodefacts.inputs.policy import read_rules
from nodefacts.master_client.connection import NoMaster, ask, ask_leader
from nodefacts_core.base.errors import Failure
from nodefacts_core.facts.model import Facts, ok
from nodefacts_core.facts.nodefeature import FeaturesJson, parse_features
from nodefacts_core.reports.labels import LabelsView
from nodefacts_core.reports.views import HeldFacts, as_view
from nodefacts_master.policy.files import read_gpu_files
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_runtime.addresses import dial_target
from nodefacts_runtime.files import read_part
from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.leases import LEASE, held_leases
from nodefacts_runtime.kube.target import Kubeconfig

log = logging.getLogger(__name__)

_MOST_ASKED = 20


def query(
    method: str, request: Message, master: tuple[str, int] | None, kubeconfig: Kubeconfig
) -> Any:
    async def find_and_ask() -> Any:
        async with connect(kubeconfig) as api:
            return await ask_leader(api, method, request)

    return run(ask(dial_target(master), method, request) if master else find_and_ask())


def proposal(
    config: Sequence[Path],
    gpu_config: Path | None,
    rules: Sequence[Path],
    deleted: Sequence[str] = (),
) -> pb.DiffRequest:
    def files(contents: Iterable[tuple[str, bytes]]) -> list[pb.File]:
        return [pb.File(name=name, content=data) for name, data in contents]

    return pb.DiffRequest(
        config=files(map(read_part, config)),
        gpu_config=files(read_gpu_files(gpu_config)),
        gpu_config_is_folder=bool(gpu_config and gpu_config.is_dir()),
        rules=files(read_rules(rules)),
        deleted_rules=deleted,
    )


def cluster_labels(
    request: pb.LabelsRequest, master: tuple[str, int] | None, kubeconfig: Kubeconfig
) -> LabelsView:
    view = as_view(query("Labels", request, master, kubeconfig), LabelsView)
    for warning in view.pop("warnings", ()):
        log.warning("%s", warning)
    return view


def held_facts(node: str, master: tuple[str, int] | None, kubeconfig: Kubeconfig) -> FeaturesJson:
    answer = as_view(query("Facts", pb.NodeRequest(node=node), master, kubeconfig), HeldFacts)
    for problem in answer["problems"]:
        log.warning("%s", problem)
    return answer["features"]


def facts_if_served(nodes: Sequence[str], kubeconfig: Kubeconfig) -> dict[str, Facts]:
    """The facts of the first few nodes, as far as a master answers. There need be none."""
    found = {}
    for node in nodes[:_MOST_ASKED]:
        try:
            answer = query("Facts", pb.NodeRequest(node=node), None, kubeconfig)
        except NoMaster:
            break
        except Failure:
            continue
        features = parse_features(answer["features"], f"the facts of {node}")
        found[node] = Facts({name: ok(feature) for name, feature in features.items()})
    return found


def cabling_faults_if_served(
    master: tuple[str, int] | None, kubeconfig: Kubeconfig
) -> dict[str, list[str]]:
    """By node. There need be no master, and none is waited for."""

    async def ask_if_any() -> Any:
        async with connect(kubeconfig) as api:
            if await held_leases(api, LEASE):
                return await ask_leader(api, "Status", pb.StatusRequest())
        return {"nodes": []}

    try:
        status = (
            query("Status", pb.StatusRequest(), master, kubeconfig) if master else run(ask_if_any())
        )
    except Failure as error:
        log.warning("cabling faults are not shown: %s", error)
        return {}
    found = {
        node["name"]: [one["message"] for one in node["problems"] if one["subject"] == "topology"]
        for node in status["nodes"]
    }
    return {name: faults for name, faults in found.items() if faults}
