"""The master's dry run of a takeover, joined with what the command reads with its own rights."""

import json

from nodefacts.cluster import on_cluster
from nodefacts.master_client.queries import query
from nodefacts.options import MasterFlags
from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.containers import MapEntry, containers_of
from nodefacts_core.kube.kinds import KINDS
from nodefacts_core.reports.carry_over import CarryOver, carry_over, is_peer, mounted_maps
from nodefacts_core.reports.preflight import (
    KeyAtStake,
    PreflightView,
    is_clean,
    runtime_class_as_workload,
    with_carried,
    with_workloads,
)
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.cluster import Cluster, get, tolerating
from nodefacts_runtime.kube.listing import all_nodes, each
from nodefacts_runtime.kube.target import Kubeconfig
from nodefacts_runtime.kube.workloads import all_workloads

_CLASSES = "/apis/node.k8s.io/v1/runtimeclasses"


def present_preflight(master: MasterFlags) -> PreflightView:
    """Tries the takeover under the configuration that the master has now."""
    view = query(lambda stub: stub.Preflight, pb.DiffRequest(), PreflightView, master)

    async def look(api: Api) -> list[KeyAtStake]:
        classes = [runtime_class_as_workload(one) async for one in each(api, _CLASSES, dict)]
        workloads = [*await all_workloads(api), *classes]
        return with_workloads(view["keys"], workloads, await all_nodes(api))

    view["keys"] = on_cluster(master.kubeconfig, look)
    view["clean"] = is_clean(view)
    return view


def full_preflight(carried: CarryOver, master: MasterFlags) -> PreflightView:
    view = present_preflight(master)
    view["found"], view["values"] = carried.found, carried.values()
    view["warnings"] += carried.warnings
    if carried.topology_updater and not view.get("topologyUpdater"):
        view["warnings"].append(
            f"{carried.topology_updater} runs NFD's topology updater, and topologyUpdater.enable "
            "is off in nodefacts. Once NFD is removed, NUMA-aware schedulers get no "
            "NodeResourceTopology objects. "
            "The values of `nodefacts preflight --values` turn it on."
        )
    if view["values"]:
        request = _request(carried)
        try:
            later = query(lambda stub: stub.Preflight, request, PreflightView, master)
        except BadInput as error:
            view["warnings"].append(f"the master would refuse the values: {error}")
        else:
            view["keys"] = with_carried(view["keys"], later["keys"])
            view["warnings"] += [text for text in later["warnings"] if text not in view["warnings"]]
    return view


def _request(carried: CarryOver) -> pb.DiffRequest:
    """Packs what the master would read with these values, in the chart's order."""
    config = dict(sorted(carried.config_files.items()))
    if carried.config:
        config["the values' config"] = json.dumps(carried.config)
    gpu_files = {f"{carried.gpu_map}/{key}": text for key, text in carried.gpu_files.items()}
    return pb.DiffRequest(
        config=[pb.File(name=name, content=text.encode()) for name, text in config.items()],
        gpu_config=[pb.File(name=name, content=text.encode()) for name, text in gpu_files.items()],
        gpu_config_is_folder=bool(gpu_files),
    )


def find_configuration(kubeconfig: Kubeconfig) -> CarryOver:
    """It reads Deployments and DaemonSets, not pods, so an nfd-master at 0 replicas counts."""

    async def look(api: Api) -> CarryOver:
        containers = []
        for kind in (KINDS["Deployment"], KINDS["DaemonSet"]):
            async for workload in each(api, f"{kind.api_path}/{kind.plural}", dict):
                containers += list(filter(is_peer, containers_of(kind.name, workload)))
        maps = {entry: await _data_of(api, entry) for entry in mounted_maps(containers)}
        readable = {entry: data for entry, data in maps.items() if data is not None}
        return carry_over(containers, readable)

    return on_cluster(kubeconfig, look)


async def _data_of(api: Cluster, entry: MapEntry) -> dict[str, str] | None:
    path = f"/api/v1/namespaces/{entry.namespace}/configmaps/{entry.name}"
    with tolerating(403):
        if found := await get(api, path):
            return dict(found.get("data", {}))
    return None
