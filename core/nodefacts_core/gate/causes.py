"""Whether a node's facts or the policy is the cause of a change.

A master that has seen the earlier policy derives the node again under it: what then comes out
differently is the policy's doing. A new master has only the Node to go by.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import assert_never

from nodefacts_core.base.cache import Cache
from nodefacts_core.config.cluster import Config
from nodefacts_core.config.device_plugin import CONFIG_LABEL, GpuConfig, GpuConfigs, Sharing
from nodefacts_core.config.topology import DOMAIN_KEY
from nodefacts_core.facts.model import Facts
from nodefacts_core.gate.decision import Cause
from nodefacts_core.kube.syntax import NVIDIA
from nodefacts_core.labelers.base import Label
from nodefacts_core.labelers.host import LABELERS, HostLabeler
from nodefacts_core.labelers.nvidia.node_wide import NVML_PREFIXES
from nodefacts_core.labelers.nvidia.state import ON_PCI
from nodefacts_core.labelers.vendors import VENDORS
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import (
    BUILT_IN,
    TOPOLOGY,
    Kind,
    Origin,
    Output,
    OutputKey,
    origin_of,
    static_outputs,
)
from nodefacts_core.node.ownership import HELD, read_risks
from nodefacts_core.planning.filters import fails_source_whitelist, refusal
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.model import Rule
from nodefacts_core.topology.locate import TOPOLOGY_SOURCES

# Derives a node from its present facts, under some other policy.
Derive = Callable[[LabelledNode, Policy], Desired]

_TOPOLOGY_FILES = tuple(TOPOLOGY + source.name for source in TOPOLOGY_SOURCES if source.is_file)
_DEFAULT_LABELS: Cache[frozenset[str]] = Cache(20_000)


@dataclass
class Causes:
    """For one pass over one node."""

    wanted: Desired
    report: Facts
    policy: Policy
    derive: Derive
    # Each derivation is made once, however many keys are judged by it.
    _derived: dict[Hashable, Desired] = field(default_factory=dict)

    def of(self, key: OutputKey, earlier: Policy | None) -> Cause:
        """`earlier` is the policy under which the Node was last right, if this master saw it."""
        if self._is_policy(key, earlier):
            return Cause.POLICY
        return Cause.FACTS

    def _is_policy(self, key: OutputKey, earlier: Policy | None) -> bool:
        wanted = self.wanted
        output = wanted.outputs.get(key)
        if output is None and lost_to_policy(key, wanted, self.report, self.policy):
            return True
        if earlier is self.policy:
            return False
        if output and origin_of(output.maker) is Origin.TOPOLOGY:
            return self._is_moved_by_policy(output, earlier)
        if earlier is None:
            return self._looks_like_policy(key, output)
        return _value(self._under(id(earlier), lambda: earlier), key) != _value(wanted, key)

    def _under(
        self, name: Hashable, policy: Callable[[], Policy], node: LabelledNode | None = None
    ) -> Desired:
        if name not in self._derived:
            self._derived[name] = self.derive(node or self.wanted.node, policy())
        return self._derived[name]

    def _is_moved_by_policy(self, output: Output, earlier: Policy | None) -> bool:
        if earlier is None:
            return output.maker in _TOPOLOGY_FILES
        return earlier.wiring != self.policy.wiring or earlier.config != self.policy.config

    def _looks_like_policy(self, key: OutputKey, output: Output | None) -> bool:
        wanted, (kind, name) = self.wanted, key
        if output and key in read_risks(wanted.node.annotations, HELD):
            return True
        if output is None and name in wanted.owned.seeded:
            return True
        recorded = wanted.owned.made_by(key)
        if output is None or output.maker == BUILT_IN:
            if recorded != BUILT_IN:
                return bool(output) and lost_to_policy(key, wanted, self.report, self.policy)
            return name.startswith(NVML_PREFIXES) and self._gpu_config_changed(key)
        rule = next((rule for rule, _ in wanted.outcomes if rule.id == output.maker), None)
        if rule is None or origin_of(rule.id) is Origin.CUSTOM_D:
            return False
        if rule.id == recorded:
            # Facts can change what a template or an `@` value gives, but not a literal value.
            return (kind, name, output.value) in static_outputs(rule)
        # A rule has taken the key over. It is a new rule, unless the old maker has let go too.
        without = self._under(rule, lambda: _without_rule(self.policy, rule.id))
        is_all_that_changed = _value(without, key) == wanted.node.value(key)
        return is_all_that_changed or lost_to_policy(key, wanted, self.report, self.policy)

    def _gpu_config_changed(self, key: OutputKey) -> bool:
        """Whether the present facts give the Node's value under the config that its labels show."""
        node, policy = self.wanted.node, self.policy
        if CONFIG_LABEL in node.labels:
            for name in policy.gpu_configs.folder or ():
                choosing = replace(node, labels={**node.labels, CONFIG_LABEL: name})
                chosen = self._under((CONFIG_LABEL, name), lambda: policy, choosing)
                if _value(chosen, key) == node.value(key):
                    return False  # The node's own label has chosen another file.
        shown = self._under("shown", lambda: _with_shown_gpu_config(policy, node))
        return _value(shown, key) == node.value(key)


def lost_to_policy(key: OutputKey, wanted: Desired, report: Facts, policy: Policy) -> bool:
    """Whether the policy keeps a key's recorded maker from giving it, whatever the facts are."""
    (kind, name), config, maker = key, policy.config, wanted.owned.made_by(key)
    if key not in wanted.owned.keys or key == (Kind.LABEL, ON_PCI):
        return False
    if refusal(kind, name, "1", config):
        return True
    match origin := origin_of(maker):
        case Origin.BUILT_IN:
            return _built_in_is_off(name, report, policy)
        case Origin.FEATURES_D:
            return "local" not in policy.labelled or fails_source_whitelist(name, config)
        case Origin.CUSTOM_D:
            return "custom" not in policy.labelled or fails_source_whitelist(name, config)
        case Origin.TOPOLOGY:
            return maker in _TOPOLOGY_FILES or name not in (*config.topology_keys, DOMAIN_KEY)
        case Origin.THIRD_PARTY:
            return config.deny_node_feature_labels or config.node_feature_namespaces is not None
        case Origin.RULE:
            return not any(rule.id == maker and _may_give(rule, key) for rule, _ in wanted.outcomes)
        case _:
            assert_never(origin)


def _may_give(rule: Rule, key: OutputKey) -> bool:
    listed = ((kind, name) for kind, name, _ in static_outputs(rule))
    return bool(rule.labels_template) or key in listed


def _built_in_is_off(label: str, report: Facts, policy: Policy) -> bool:
    for labeler in LABELERS:
        if labeler.claims(label):
            is_off = labeler.source not in policy.labelled
            return is_off or label in _labels_by_default(labeler, report)
    return any(one.claims(label) and one.source not in policy.labelled for one in VENDORS)


def _labels_by_default(labeler: HostLabeler, report: Facts) -> frozenset[str]:
    if (feature := report[labeler.feature].feature) is None:
        return frozenset()
    key = (labeler.prefix, feature.fingerprint)
    if (labels := _DEFAULT_LABELS.get(key)) is None:
        labels = frozenset(one.key for one in labeler(report, Config()) if isinstance(one, Label))
        _DEFAULT_LABELS.put(key, labels, 1 + len(labels))
    return labels


def _value(wanted: Desired, key: OutputKey) -> str | None:
    if output := wanted.outputs.get(key):
        return output.value
    kind, name = key
    if kind is Kind.CONDITION:
        return wanted.conditions[name].status if name in wanted.conditions else None
    return "true" if name in (wanted.operator_keys or ()) else None


def _without_rule(policy: Policy, rule_id: str) -> Policy:
    objects = {
        name: [rule for rule in rules if rule.id != rule_id]
        for name, rules in policy.rule_objects.items()
    }
    custom = tuple(rule for rule in policy.config.custom_rules if rule.id != rule_id)
    return replace(policy, config=replace(policy.config, custom_rules=custom), rule_objects=objects)


def _with_shown_gpu_config(policy: Policy, node: LabelledNode) -> Policy:
    config = replace(policy.config, mig_strategy=None)
    return replace(policy, config=config, gpu_configs=GpuConfigs(_shown_config(node.labels)))


def _shown_config(labels: Mapping[str, str]) -> GpuConfig:
    """The device plugin's config that a Node's GPU labels were made under."""
    strategy, replicas, renamed = "none", {}, False
    for key, value in labels.items():
        if (
            key.startswith(NVIDIA)
            and key.endswith(".sharing-strategy")
            and value not in ("", "none")
        ):
            prefix = key.removesuffix(".sharing-strategy")
            count = labels.get(f"{prefix}.replicas", "")
            strategy = value
            replicas[prefix.removeprefix(NVIDIA)] = int(count) if count.isdecimal() else 1
            renamed = not labels.get(f"{prefix}.product", "").endswith("-SHARED")
    return GpuConfig(
        mig_strategy=labels.get(f"{NVIDIA}mig.strategy", "none"),
        vfio=labels.get(f"{NVIDIA}cuda.driver-version.major") == "unknown",
        sharing=Sharing(strategy, replicas, renamed),
    )
