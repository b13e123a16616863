"""Whether a node's facts or the policy is the cause of a change.

A master that has seen the earlier policy derives the node again under it: what then comes out
differently is the policy's doing. A new master has only the Node to go by.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

from nodefacts_core.config.device_plugin import CONFIG_LABEL, GpuConfig, GpuConfigs, Sharing
from nodefacts_core.config.topology import DOMAIN_KEY
from nodefacts_core.facts.model import Facts
from nodefacts_core.gate.decision import Cause
from nodefacts_core.kube.syntax import NVIDIA
from nodefacts_core.labelers.host import LABELERS
from nodefacts_core.labelers.nvidia.node_wide import NVML_PREFIXES
from nodefacts_core.labelers.nvidia.state import ON_PCI
from nodefacts_core.labelers.vendors import VENDORS
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import (
    BUILT_IN,
    Kind,
    Origin,
    Output,
    OutputKey,
    Producer,
    label_key,
    static_outputs,
)
from nodefacts_core.node.ownership import HELD, read_risks
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.filters import ANY_VALUE, fails_source_whitelist, refusal
from nodefacts_core.planning.policy import Policy
from nodefacts_core.planning.producers.built_in import host_outputs
from nodefacts_core.planning.producers.health_taint import health_taint_key
from nodefacts_core.topology.locate import TOPOLOGY_SOURCES

_TOPOLOGY_FILES = [Producer(Origin.TOPOLOGY, one.name) for one in TOPOLOGY_SOURCES if one.is_file]
_DEFAULT_POLICY = Policy()


class Causes:
    """The causes of the changes in one step of one node."""

    def __init__(self, desired: Desired) -> None:
        self.desired, self._node, self._policy = desired, desired.node, desired.inputs.policy
        # Each derivation is made once, however many keys are judged by it.
        self._derived: dict[Hashable, Desired] = {}

    def of(self, key: OutputKey, earlier: Policy | None) -> Cause:
        """`earlier` is the policy under which the Node was last right, if this master saw it."""
        output = self.desired.outputs.get(key)
        if output is None and _is_ruled_out(key, self.desired):
            is_by_policy = True
        elif earlier is not None:
            is_by_policy = self._differs_under(earlier, key, output)
        elif output is None:
            is_by_policy = self._is_removed_by_policy(key)
        else:
            is_by_policy = self._is_set_by_policy(key, output)
        return Cause.POLICY if is_by_policy else Cause.FACTS

    def _differs_under(self, earlier: Policy, key: OutputKey, output: Output | None) -> bool:
        if earlier is self._policy:
            return False
        if output and output.producer.origin is Origin.TOPOLOGY:
            return earlier.wiring != self._policy.wiring or earlier.config != self._policy.config
        return _value(self._under(id(earlier), lambda: earlier), key) != _value(self.desired, key)

    def _is_removed_by_policy(self, key: OutputKey) -> bool:
        owned = self.desired.owned
        if key.name in owned.seeded:
            return True
        return owned.producer_of(key) == BUILT_IN and self._is_by_gpu_config(key)

    def _is_set_by_policy(self, key: OutputKey, output: Output) -> bool:
        was_held = key in read_risks(self._node.annotations, HELD)
        match output.producer.origin:
            case Origin.TOPOLOGY:
                return output.producer in _TOPOLOGY_FILES
            case Origin.BUILT_IN:
                return was_held or self._is_labelled_by_policy(key)
            case Origin.RULE:
                return was_held or self._is_by_rule_edit(key, output)
            case Origin.FEATURES_D | Origin.CUSTOM_D | Origin.THIRD_PARTY:
                return was_held

    def _is_labelled_by_policy(self, key: OutputKey) -> bool:
        """A built-in value shows because an override is gone, or because the GPU config changed."""
        if self.desired.owned.producer_of(key) == BUILT_IN:
            return self._is_by_gpu_config(key)
        return _is_ruled_out(key, self.desired)

    def _is_by_rule_edit(self, key: OutputKey, output: Output) -> bool:
        rules = (rule for rule, _ in self.desired.outcomes if rule.id == output.producer.id)
        if (rule := next(rules, None)) is None:
            return False
        if output.producer == self.desired.owned.producer_of(key):
            # Facts can change what a template or an `@` value gives, but not a literal value.
            return static_outputs(rule).get(key) == output.value
        # A rule has taken the key over. It is a new rule, unless the old producer has let go too.
        without = self._under(rule, lambda: _without_rule(self._policy, rule.id))
        return _value(without, key) == self._node.value(key) or _is_ruled_out(key, self.desired)

    def _is_by_gpu_config(self, key: OutputKey) -> bool:
        """Whether the present facts give the Node's value under the config that its labels show."""
        node, policy = self._node, self._policy
        if not key.name.startswith(NVML_PREFIXES):
            return False
        if CONFIG_LABEL in node.labels:
            for name in policy.gpu_configs.folder or ():
                choosing = replace(node, labels={**node.labels, CONFIG_LABEL: name})
                chosen = self._under((CONFIG_LABEL, name), lambda: policy, choosing)
                if _value(chosen, key) == node.value(key):
                    return False  # The node's own label has chosen another file.
        shown = self._under("shown", lambda: _with_shown_gpu_config(policy, node))
        return _value(shown, key) == node.value(key)

    def _under(
        self, name: Hashable, policy: Callable[[], Policy], node: LabelledNode | None = None
    ) -> Desired:
        if name not in self._derived:
            inputs = self.desired.inputs._replace(node=node or self._node, policy=policy())
            self._derived[name] = derive(inputs)
        return self._derived[name]


def _is_ruled_out(key: OutputKey, desired: Desired) -> bool:
    """Whether the policy keeps a key's recorded producer from giving it, whatever the facts are."""
    policy, producer = desired.inputs.policy, desired.owned.producer_of(key)
    config = policy.config
    if key not in desired.owned.keys or key == label_key(ON_PCI):
        return False
    if key.kind is Kind.TAINT and producer == BUILT_IN and key not in desired.owned.inherited:
        return key != health_taint_key(config)
    if refusal(key, ANY_VALUE, config):
        return True
    match producer.origin:
        case Origin.BUILT_IN:
            return _built_in_is_off(key.name, desired.inputs.facts, policy)
        case Origin.FEATURES_D:
            return "local" not in policy.labelled or fails_source_whitelist(key.name, config)
        case Origin.CUSTOM_D:
            return "custom" not in policy.labelled or fails_source_whitelist(key.name, config)
        case Origin.TOPOLOGY:
            return producer in _TOPOLOGY_FILES or key.name not in (
                *config.topology_keys,
                DOMAIN_KEY,
            )
        case Origin.THIRD_PARTY:
            return config.deny_node_feature_labels or config.node_feature_namespaces is not None
        case Origin.RULE:
            rules = (rule for rule, _ in desired.outcomes if rule.id == producer.id)
            return not any(rule.labels_template or key in static_outputs(rule) for rule in rules)


def _built_in_is_off(label: str, report: Facts, policy: Policy) -> bool:
    for labeler in LABELERS:
        if labeler.claims(label):
            is_off = labeler.source not in policy.labelled
            return is_off or label_key(label) in host_outputs(labeler, report, _DEFAULT_POLICY)
    return any(
        label.startswith(one.prefixes) for one in VENDORS if one.source not in policy.labelled
    )


def _value(desired: Desired, key: OutputKey) -> str | None:
    if output := desired.outputs.get(key):
        return output.value
    if key.kind is Kind.CONDITION:
        return desired.conditions[key.name].status if key.name in desired.conditions else None
    return "true" if key.name in (desired.operator_keys or ()) else None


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
        is_strategy = key.startswith(NVIDIA) and key.endswith(".sharing-strategy")
        if is_strategy and value not in ("", "none"):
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
