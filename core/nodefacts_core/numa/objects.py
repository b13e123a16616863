"""A node's NodeResourceTopology object."""

import hashlib

import msgspec

from nodefacts_core.numa.report import NumaReport, TopologyManager, Zone

GROUP, VERSION = "topology.node.k8s.io", "v1alpha2"
KIND, PLURAL = "NodeResourceTopology", "noderesourcetopologies"
PATH = f"/apis/{GROUP}/{VERSION}/{PLURAL}"
MANAGED_BY, US = "app.kubernetes.io/managed-by", "nodefacts"

_OLD_POLICY_NAMES = {
    "single-numa-node": "SingleNUMANode",
    "restricted": "Restricted",
    "best-effort": "BestEffort",
}


class Owner(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    name: str
    uid: str


class Metadata(msgspec.Struct, rename="camel", omit_defaults=True):
    name: str
    resource_version: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()


class NamedValue(msgspec.Struct):
    name: str
    value: str | int


class Resource(msgspec.Struct):
    name: str
    capacity: str | int
    allocatable: str | int
    available: str | int


class ZoneEntry(msgspec.Struct, omit_defaults=True):
    name: str
    type: str
    costs: tuple[NamedValue, ...] = ()
    resources: tuple[Resource, ...] = ()


class TopologyObject(msgspec.Struct, rename="camel"):
    metadata: Metadata
    api_version: str = f"{GROUP}/{VERSION}"
    kind: str = KIND
    attributes: tuple[NamedValue, ...] = ()
    topology_policies: tuple[str, ...] = ()
    zones: tuple[ZoneEntry, ...] = ()

    def digest(self) -> bytes:
        """Two objects with one digest are equal in all that the master writes."""
        ownership = (self.metadata.labels.get(MANAGED_BY), self.metadata.owner_references)
        written = (ownership, self.attributes, self.topology_policies, self.zones)
        return hashlib.sha256(msgspec.json.encode(written)).digest()


def object_for(node: str, node_uid: str, report: NumaReport) -> TopologyObject:
    """The Node is its only owner, so the garbage collector deletes it with the Node."""
    attributes = [
        NamedValue("topologyManagerPolicy", report.manager.policy),
        NamedValue("topologyManagerScope", report.manager.scope),
    ]
    if report.fingerprint:
        attributes.append(NamedValue("nodeTopologyPodsFingerprint", report.fingerprint))
    owner = Owner("v1", "Node", node, node_uid)
    return TopologyObject(
        Metadata(node, labels={MANAGED_BY: US}, owner_references=(owner,)),
        attributes=tuple(attributes),
        topology_policies=(_old_policy_name(report.manager),),
        zones=tuple(_entry(zone, report.zones) for zone in report.zones),
    )


def _old_policy_name(manager: TopologyManager) -> str:
    """Schedulers that predate `attributes` read the policy and the scope as one word."""
    if policy := _OLD_POLICY_NAMES.get(manager.policy):
        return f"{policy}{manager.scope.title()}Level"
    return "None"


def _entry(zone: Zone, all_zones: tuple[Zone, ...]) -> ZoneEntry:
    costs = (
        NamedValue(_name(other), distance)
        for other, distance in zip(all_zones, zone.distances, strict=False)
    )
    resources = (
        Resource(one.resource, str(one.capacity), str(one.allocatable), str(one.available))
        for one in zone.amounts
    )
    return ZoneEntry(_name(zone), "Node", tuple(costs), tuple(resources))


def _name(zone: Zone) -> str:
    return f"node-{zone.id}"
