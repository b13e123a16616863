"""NFD's objects, as the master follows them: rules, groups and third parties' features."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.nodefeature import NodeFeature, parse_node_feature
from nodefacts_core.kube.objects import Meta
from nodefacts_core.node.ownership import NFD
from nodefacts_core.parsing.fields import as_mapping
from nodefacts_core.rules.manifests import SHAPES
from nodefacts_core.rules.model import Rule
from nodefacts_core.rules.parse import parse_rules
from nodefacts_runtime.kube.events import reference_to
from nodefacts_runtime.kube.mirror import Seen, WatchMirror

log = logging.getLogger(__name__)
T = TypeVar("T")

_API_VERSION = "nfd.k8s-sigs.io/v1alpha1"
# Where NFD's own chart, the GPU Operator and OpenShift put the worker's objects.
_NFD_NAMESPACES = ("node-feature-discovery", "gpu-operator", "openshift-nfd")


class Object(msgspec.Struct):
    metadata: Meta
    # Left unparsed until it is wanted: an object of NFD's worker holds a whole kernel config.
    spec: msgspec.Raw = msgspec.Raw(b"null")
    status: Any = None
    # Only a ConfigMap has this.
    data: dict[str, str] = {}

    def body(self) -> dict[str, Any]:
        return as_mapping(msgspec.json.decode(self.spec), "spec")


class Objects(WatchMirror[tuple[str, str], T]):
    """The objects of one kind by namespace and name, parsed. `parse` gives None to skip one."""

    def __init__(
        self, parse: Callable[[Object], T | None], on_change: Callable[[T | None, T | None], None]
    ) -> None:
        super().__init__(on_change)
        self._parse = parse

    def _read(self, item: msgspec.Raw) -> Seen[tuple[str, str], T]:
        found = msgspec.json.decode(item, type=Object)
        meta = found.metadata
        key = (meta.namespace, meta.name)
        try:
            value = self._parse(found)
        except (BadInput, RecursionError) as error:
            name = "/".join(filter(None, key))
            log.warning("object %s cannot be read, so its last good version stays: %s", name, error)
            value = self.items.get(key)
        return Seen(key, meta.resource_version, value)


@dataclass(frozen=True)
class RuleObject:
    """A NodeFeatureRule or a NodeFeatureGroup."""

    reference: Mapping[str, str]
    generation: int
    rules: tuple[Rule, ...] = field(compare=False)
    # For a group: the nodes in its status.
    members: frozenset[str]
    # After etcd is restored, one generation can stand for two different specs.
    fingerprints: tuple[bytes, ...]


def parse_rule_object(kind: str, found: Object) -> RuleObject:
    meta, shape = found.metadata, SHAPES[kind]
    reference = reference_to(_API_VERSION, kind, meta)
    owner = "/".join(filter(None, (meta.namespace, meta.name)))
    rules = parse_rules(found.body().get(shape.key), f"spec.{shape.key}", owner, shape.fields)
    nodes = as_mapping(found.status, "status").get("nodes") or ()
    members = frozenset(node["name"] for node in nodes)
    fingerprints = tuple(rule.fingerprint for rule in rules)
    return RuleObject(reference, meta.generation, rules, members, fingerprints)


def parse_third_party(found: Object, our_namespace: str) -> tuple[str, NodeFeature] | None:
    """The node that a NodeFeature is for, and its content, unless it is NFD's or GFD's own."""
    meta = found.metadata
    node = meta.labels.get(f"{NFD}node-name")
    from_worker = f"{NFD}worker.version" in meta.annotations or (
        meta.name == node and meta.namespace in (our_namespace, *_NFD_NAMESPACES)
    )
    if not node or from_worker or meta.name == f"nvidia-features-for-{node}":
        return None
    return node, parse_node_feature(meta.namespace, meta.name, found.body(), "spec")
