"""Everything that a takeover from NFD would change, who would notice, and what would mend it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NotRequired, TypedDict

from nodefacts_core.kube.constraints import expressions
from nodefacts_core.kube.objects import Meta, Pod, PodSpec, SchedulableNode
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.kube.workloads import Workload
from nodefacts_core.labelers.nvidia.node_wide import NVML_PREFIXES
from nodefacts_core.maintenance.dry_run import Difference, Fate
from nodefacts_core.node.outputs import BUILT_IN, Kind, Origin, Output
from nodefacts_core.planning.desired import Desired
from nodefacts_core.reports.diff import Change, matching_nodes, nodes_after
from nodefacts_core.reports.missing import rules_that_give, why_missing
from nodefacts_core.rules.engine import RuleResult
from nodefacts_core.waiting.matcher import Matcher

_PLUGIN_CONFIG = "gpuConfig.configMap, and config.gpu.defaultConfig"
# The chart value that decides the built-in labels with each of these in their key.
_SETTINGS = {
    f"{NVIDIA}mig": "config.gpu.migStrategy",
    f"{NVIDIA}mps.capable": _PLUGIN_CONFIG,
    f"{NVIDIA}gpu.replicas": _PLUGIN_CONFIG,
    f"{NVIDIA}gpu.sharing-strategy": _PLUGIN_CONFIG,
    f"{FEATURE}pci-": "config.sources.pci",
    f"{FEATURE}usb-": "config.sources.usb",
    f"{FEATURE}cpu-cpuid.": "config.sources.cpu.cpuid",
    f"{FEATURE}kernel-config.": "config.sources.kernel.configOpts",
    f"{FEATURE}custom-": "config.sources.custom",
}


@dataclass(frozen=True, slots=True)
class KeyAtStake:
    """One difference, on all the nodes that have it."""

    fate: Fate
    kind: Kind
    key: str
    before: str | None
    after: str | None
    why: str
    mend: str
    # What protects a label, or why a taint matters. Empty for other keys.
    protected: str
    # Whether the gate would hold it until `nodefacts approve`.
    held: bool = False
    nodes: list[str] = field(default_factory=list, compare=False)
    # The command adds the rest, with its own rights.
    workloads: list[str] = field(default_factory=list, compare=False)
    # Whether the printed Helm values take this difference away.
    carried: bool = field(default=False, compare=False)

    @property
    def is_danger(self) -> bool:
        return bool(self.protected or self.workloads)


class PreflightView(TypedDict):
    dryRun: bool
    nodes: int
    # The nodes on which NFD lists keys as its own.
    nodesOfNfd: int
    # Those with NFD's or inherited keys whose agent has not reported, so that nothing is known.
    unreported: list[str]
    # Those with the lists of an nfd-master that has -instance, which `adopt` does not read.
    nodesOfInstances: list[str]
    keys: list[KeyAtStake]
    warnings: list[str]
    # Whether the master writes NodeResourceTopology objects. An older master does not say.
    topologyUpdater: NotRequired[bool]
    # The command adds the rest.
    clean: NotRequired[bool]
    # Where NFD's and the device plugin's configuration was found, and the values that carry it.
    found: NotRequired[list[str]]
    values: NotRequired[dict[str, Any]]


def at_stake(found: Difference, desired: Desired, beside_gfd: Output | None) -> KeyAtStake:
    """`beside_gfd` is the key's output while GFD's file is still there."""
    output = desired.outputs.get(found.key)
    why, mend = "", _setting_for(found, output, desired)
    if beside_gfd and (output is None or output.value != beside_gfd.value):
        why = f"{beside_gfd.because} gives it only while GFD's file is in features.d"
        if beside_gfd.producer.origin is not Origin.FEATURES_D:
            mend = "the rule: match on gpu.device or gpu.driver in place of GFD's local.label"
    elif output:
        why = f"it comes from {output.because}"
    elif found.fate is not Fate.ADD:
        why = desired.refused.get(found.key) or why_missing(found.key, desired)
    protected = _protected(found, desired)
    return KeyAtStake(found.fate, *found.key, found.before, found.after, why, mend, protected)


def lacks_a_cause(found: Iterable[Difference], desired: Desired) -> bool:
    """A plan that like nodes share leaves out why a rule about a node's own values fails."""
    return any(
        outcome.verdict is RuleResult.NO_MATCH and not outcome.why
        for one in found
        if one.key not in desired.outputs
        for _, outcome in rules_that_give(one.key.name, desired)
    )


def _protected(found: Difference, desired: Desired) -> str:
    kind, name = found.key.kind, found.key.name
    if found.fate is Fate.ADD:
        evicts = kind is Kind.TAINT and name.endswith(":NoExecute")
        return "it evicts every pod that does not tolerate it" if evicts else ""
    if kind is Kind.TAINT:
        return "without it, pods that it keeps off the node would land there"
    if kind is Kind.LABEL:
        return desired.inputs.protection.reason(name, desired.node.annotations)
    return ""


def _setting_for(found: Difference, output: Output | None, desired: Desired) -> str:
    kind, name = found.key.kind, found.key.name
    if kind is Kind.TAINT:
        return "config.enableTaints"
    if output and output.producer != BUILT_IN:
        return output.because
    if name == f"{NVIDIA}gfd.timestamp" or found.fate is Fate.ADD:
        return ""
    for start, setting in _SETTINGS.items():
        if name.startswith(start):
            return setting
    if name.startswith(f"{NVIDIA}gpu.") and found.fate is Fate.CHANGE:
        is_mig = "-MIG-" in desired.node.labels.get(f"{NVIDIA}gpu.product", "")
        if is_mig:
            return "config.gpu.migStrategy"
        if "-SHARED" in f"{found.before}{found.after}":
            return _PLUGIN_CONFIG
    if found.key in desired.refused:
        return "the filter that refuses it"
    # For a built-in GPU label, the cause says what to do.
    return "" if name.startswith(NVML_PREFIXES) else "a NodeFeatureRule"


def grouped(nodes_by_key: Mapping[KeyAtStake, list[str]]) -> list[KeyAtStake]:
    groups = (replace(one, nodes=nodes) for one, nodes in nodes_by_key.items())
    order = list(Fate)
    return sorted(groups, key=lambda one: (order.index(one.fate), one.kind, one.key, one.nodes))


def with_workloads(
    keys: Sequence[KeyAtStake], workloads: Sequence[Workload], nodes: Sequence[SchedulableNode]
) -> list[KeyAtStake]:
    readers: dict[tuple[Kind, str], list[Workload]] = {}
    for workload in workloads:
        for label in _labels_read(workload.pod.spec):
            readers.setdefault((Kind.LABEL, label), []).append(workload)
        for resource in _resources_of(workload):
            readers.setdefault((Kind.RESOURCE, resource), []).append(workload)
    return [
        replace(one, workloads=_noticing(one, readers.get((one.kind, one.key), []), nodes))
        for one in keys
    ]


def _labels_read(spec: PodSpec) -> set[str]:
    """A node without a required topology key takes no such pod."""
    terms = (*spec.affinity.pod_affinity.required, *spec.affinity.pod_anti_affinity.required)
    spreads = spec.topology_spread_constraints
    return {
        *(one.key for one in expressions(spec)),
        *(term.get("topologyKey", "") for term in terms),
        *(one.topology_key for one in spreads if one.when_unsatisfiable == "DoNotSchedule"),
    }


def runtime_class_as_workload(found: dict[str, Any]) -> Workload:
    """Its selector is added to every pod that names it."""
    selector = found.get("scheduling", {}).get("nodeSelector", {})
    pod = Pod(spec=PodSpec(node_selector=selector))
    return Workload("RuntimeClass", Meta(name=found["metadata"]["name"]), pod)


def _resources_of(workload: Workload) -> set[str]:
    containers = (*workload.pod.spec.containers, *workload.pod.spec.init_containers)
    return {name for one in containers for name in (*one.resources.requests, *one.resources.limits)}


def _noticing(
    one: KeyAtStake, readers: Sequence[Workload], nodes: Sequence[SchedulableNode]
) -> list[str]:
    if one.fate is Fate.ADD and readers:
        # A new label matters only to a workload that avoids it. Our plain agents are meant to.
        added = Change("add", one.kind, one.key, None, one.after, one.nodes)
        now, later = Matcher(nodes), Matcher(nodes_after([added], nodes))
        readers = [
            workload
            for workload in readers
            if workload.metadata.labels.get("app.kubernetes.io/name") != "nodefacts"
            and matching_nodes(workload, later) < matching_nodes(workload, now)
        ]
    return sorted(f"{one.metadata.namespace}/{one.title}".lstrip("/") for one in readers)


def with_carried(keys: Sequence[KeyAtStake], later: Sequence[KeyAtStake]) -> list[KeyAtStake]:
    """`later` are the differences that are left under the configuration that was found."""
    left: dict[tuple[Kind, str], set[str]] = {}
    for one in later:
        left.setdefault((one.kind, one.key), set()).update(one.nodes)
    return [
        replace(one, carried=left.get((one.kind, one.key), set()).isdisjoint(one.nodes))
        for one in keys
    ]


def is_clean(view: PreflightView) -> bool:
    is_known = not (view["unreported"] or view["nodesOfInstances"])
    return is_known and not any(one.is_danger for one in view["keys"])
