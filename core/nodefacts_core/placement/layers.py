"""The two objects of scheduling.koordinator.sh: the cluster's layers, and what a job asks."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.config.topology import DOMAIN_KEY, PLACEHOLDERS
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.node.model import CLIQUE
from nodefacts_core.parsing import fields

GROUP = "scheduling.koordinator.sh"
NODE_LAYER = "NodeTopologyLayer"
# NVLink domains, which are a layer wherever nodes have one of these labels.
DOMAIN_LAYER, DOMAIN_KEYS = "AcceleratorTopologyLayer", (DOMAIN_KEY, CLIQUE)
MUST, PREFER = "MustGather", "PreferGather"
WAIT_LABEL = "network-topology-permit-wait-time"


@dataclass(frozen=True, slots=True)
class Layer:
    name: str
    keys: tuple[str, ...]

    def value_on(self, labels: Mapping[str, str]) -> str:
        for key in self.keys:
            if (value := labels.get(key)) and value not in PLACEHOLDERS:
                return value
        return ""

    @property
    def is_nvlink(self) -> bool:
        return any(key in DOMAIN_KEYS for key in self.keys)


# From the top down, without the node layer.
Layers = tuple[Layer, ...]


def layer_names(layers: Layers) -> list[str]:
    return [*(layer.name for layer in layers), NODE_LAYER]


def domain_keys(nodes: Iterable[SchedulableNode]) -> tuple[str, ...]:
    """Lists the DOMAIN_KEYS that some node has, the commonest first."""
    counts = Counter(key for node in nodes for key in DOMAIN_KEYS if key in node.labels)
    return tuple(sorted(counts, key=lambda key: (-counts[key], key)))


def with_domain_layer(layers: Layers, keys: tuple[str, ...]) -> Layers:
    """Adds the NVLink domains nearest the node, unless the layers have them already."""
    if not keys or any(layer.is_nvlink or layer.name == DOMAIN_LAYER for layer in layers):
        return layers
    return (*layers, Layer(DOMAIN_LAYER, keys))


@dataclass(frozen=True, slots=True)
class JobTopology:
    namespace: str
    name: str
    workers: int
    strategies: Mapping[str, str]
    # Seconds for which an incomplete gang counts as still arriving.
    wait: int | None = None

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}"

    def must_depths(self, layers: Layers) -> frozenset[int]:
        """The root has depth 0, and the nodes the greatest."""
        names = layer_names(layers)
        for name in self.strategies.keys() - names:
            hint = did_you_mean(name, names) or f"; it has {', '.join(names)}"
            raise BadInput(
                f"JobNetworkTopology {self.title} names the layer {quoted(name)}, "
                f"which the ClusterNetworkTopology lacks{hint}"
            )
        return frozenset(names.index(n) + 1 for n, way in self.strategies.items() if way == MUST)


def parse_cluster_topology(found: Mapping[str, Any]) -> Layers:
    where = "ClusterNetworkTopology: spec.networkTopologySpec"
    spec = fields.as_mapping(found.get("spec"), "ClusterNetworkTopology: spec")
    entries: dict[str, tuple[str, tuple[str, ...]]] = {}
    for item in fields.as_list(spec.get("networkTopologySpec"), where):
        entry = fields.as_mapping(item, where, ["topologyLayer", "parentTopologyLayer", "labelKey"])
        name = fields.as_word(entry.get("topologyLayer"), where)
        if not name or name in entries:
            raise BadInput(f"{where}: each entry needs a topologyLayer of its own")
        keys = fields.as_words(entry.get("labelKey"), f"{where}: labelKey")
        if not keys and name != NODE_LAYER:
            raise BadInput(f"{where}: the layer {quoted(name)} has no labelKey; add one")
        entries[name] = (fields.as_word(entry.get("parentTopologyLayer"), where), keys)
    if NODE_LAYER not in entries:
        raise BadInput(f"{where} has no {NODE_LAYER}; add it as the bottom layer")
    layers: list[Layer] = []
    parent, _ = entries.pop(NODE_LAYER)
    known = {*entries, NODE_LAYER}
    # The top layer has no parent, or has ClusterTopologyLayer, which is Koordinator's root.
    while parent in entries or parent not in ("", "ClusterTopologyLayer"):
        if parent not in entries:
            fault = "is its own ancestor" if parent in known else "is a parent but is not defined"
            raise BadInput(f"{where}: {quoted(parent)} {fault}{did_you_mean(parent, entries)}")
        above, keys = entries.pop(parent)
        layers.insert(0, Layer(parent, keys))
        parent = above
    if entries:
        raise BadInput(
            f"{where}: {quoted(min(entries))} is not above {NODE_LAYER}; chain the layers by "
            "parentTopologyLayer"
        )
    return tuple(layers)


def parse_job_topology(found: Mapping[str, Any]) -> JobTopology:
    meta = fields.as_mapping(found.get("metadata"), "JobNetworkTopology: metadata")
    namespace, name = str(meta.get("namespace") or ""), str(meta.get("name") or "")
    where = f"JobNetworkTopology {namespace}/{name}"
    spec = fields.as_mapping(found.get("spec"), f"{where}: spec", ["workerNum", "topologyStrategy"])
    strategies: dict[str, str] = {}
    for item in fields.as_list(spec.get("topologyStrategy"), f"{where}: topologyStrategy"):
        entry = fields.as_mapping(item, f"{where}: topologyStrategy", ["layer", "strategy"])
        layer = fields.as_word(entry.get("layer"), f"{where}: layer")
        way = fields.as_choice(entry.get("strategy"), f"{where}: strategy", (PREFER, MUST))
        strategies[layer] = MUST if strategies.get(layer) == MUST else way
    wait = fields.as_mapping(meta.get("labels"), f"{where}: labels").get(WAIT_LABEL)
    return JobTopology(
        namespace,
        name,
        fields.as_count(str(spec.get("workerNum") or ""), f"{where}: workerNum"),
        strategies,
        None if wait is None else fields.as_count(wait, f"{where}: {WAIT_LABEL}", least=0),
    )
