"""The definition of NodeResourceTopology. The chart's copy is generated from here."""

from nodefacts_core.numa.objects import GROUP, KIND, PLURAL, VERSION
from nodefacts_runtime.kube.crd import TEXT, Schema, definition_with, list_of, record

_QUANTITY: Schema = {"x-kubernetes-int-or-string": True}
_AMOUNTS = dict.fromkeys(("capacity", "allocatable", "available"), _QUANTITY)
_ATTRIBUTES = list_of(record({"name": TEXT, "value": TEXT}, "name", "value"))
_ZONE = {
    "name": TEXT,
    "type": TEXT,
    "parent": TEXT,
    "attributes": _ATTRIBUTES,
    "costs": list_of(record({"name": TEXT, "value": {"type": "integer"}}, "name", "value")),
    "resources": list_of(record({"name": TEXT, **_AMOUNTS}, "name", *_AMOUNTS)),
}
_FIELDS = {
    "attributes": _ATTRIBUTES,
    "topologyPolicies": list_of(TEXT),
    "zones": list_of(record(_ZONE, "name", "type")),
}
_ABOUT = "The NUMA zones of the Node of the same name, and what is free in each."

NUMA_CRD = definition_with(
    GROUP,
    KIND,
    PLURAL,
    "Cluster",
    {"description": _ABOUT, **record(_FIELDS, "zones")},
    short="node-res-topo",
    version={"name": VERSION},
)
# The API server takes a CRD in a group under k8s.io only with the address of its approval.
NUMA_CRD["metadata"]["annotations"] = {
    "api-approved.kubernetes.io": "https://github.com/kubernetes/enhancements/pull/1870"
}
