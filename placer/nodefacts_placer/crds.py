"""The definitions of the placer's two kinds, for clusters that lack them."""

from nodefacts_core.placement.layers import GROUP, MUST, PREFER
from nodefacts_runtime.kube.crd import TEXT, definition, list_of, record

API = f"/apis/{GROUP}/v1alpha1"
CLUSTER_TOPOLOGIES = f"{API}/clusternetworktopologies"
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_LAYER = {"topologyLayer": TEXT, "parentTopologyLayer": TEXT, "labelKey": list_of(TEXT)}
_STRATEGY = {"layer": TEXT, "strategy": TEXT | {"enum": [PREFER, MUST]}}
_JOB_COLUMNS = [
    {"name": name, "type": kind, "jsonPath": path}
    for name, kind, path in (
        ("Workers", "integer", ".spec.workerNum"),
        ("Must gather", "string", f'.spec.topologyStrategy[?(@.strategy=="{MUST}")].layer'),
        ("Phase", "string", ".status.gangs.*.phase"),
        ("Domain", "string", ".status.gangs.*.domain"),
        ("Age", "date", ".metadata.creationTimestamp"),
    )
]

PLACER_CRDS = (
    definition(
        GROUP,
        "ClusterNetworkTopology",
        "clusternetworktopologies",
        "Cluster",
        "The layers of the network and their label keys. Only the one named default is read.",
        record({"networkTopologySpec": list_of(record(_LAYER, "topologyLayer"))}),
        _OPEN,
    ),
    definition(
        GROUP,
        "JobNetworkTopology",
        "jobnetworktopologies",
        "Namespaced",
        "The size of a gang, and the layers within which its pods must or should stay.",
        record(
            {
                "workerNum": {"type": "integer", "minimum": 1},
                "topologyStrategy": list_of(record(_STRATEGY, "layer", "strategy")),
            },
            "workerNum",
        ),
        _OPEN,
        version={"subresources": {"status": {}}, "additionalPrinterColumns": _JOB_COLUMNS},
    ),
)


def job_topology_path(namespace: str, name: str) -> str:
    return f"{API}/namespaces/{namespace}/jobnetworktopologies/{name}"
