"""The labels that DaemonSets select on. Losing one ends the DaemonSet's pod on that node."""

from collections.abc import Mapping

import msgspec

from nodefacts_core.kube.constraints import expressions
from nodefacts_core.kube.objects import Part, Pod, PodSpec
from nodefacts_master.policy.nfd_objects import Object
from nodefacts_runtime.kube.cluster import Cluster
from nodefacts_runtime.kube.listing import each

DAEMON_SETS = "/apis/apps/v1/daemonsets"


class _DaemonSetSpec(Part, frozen=True):
    template: Pod


def selection_of(daemon_set: Object) -> PodSpec:
    chosen = msgspec.json.decode(daemon_set.spec, type=_DaemonSetSpec).template.spec
    return PodSpec(
        node_selector=chosen.node_selector, affinity=chosen.affinity, tolerations=chosen.tolerations
    )


def labels_read_by(daemon_set: Object) -> frozenset[str]:
    return frozenset(expression.key for expression in expressions(selection_of(daemon_set)))


def readers(daemon_sets: Mapping[tuple[str, str], frozenset[str]]) -> dict[str, str]:
    """Names, for each label, the first DaemonSet by name that reads it."""
    found: dict[str, str] = {}
    for (namespace, name), labels in sorted(daemon_sets.items()):
        for label in labels:
            found.setdefault(label, f"{namespace}/{name}")
    return found


async def list_readers(cluster: Cluster) -> dict[str, str]:
    return readers(
        {
            (one.metadata.namespace, one.metadata.name): labels
            async for one in each(cluster, DAEMON_SETS, Object)
            if (labels := labels_read_by(one))
        }
    )
