"""From one node's facts and the policy to its desired state: produce, resolve, filter."""

from collections.abc import Mapping
from dataclasses import replace

from nodefacts_core.base.errors import quoted
from nodefacts_core.facts.affinity import affinity_of
from nodefacts_core.facts.catalog import AFFINITY, FAULTS
from nodefacts_core.facts.model import MORE, Facts, Section, ok
from nodefacts_core.facts.nodefeature import reading_problems
from nodefacts_core.facts.personal import impersonal
from nodefacts_core.health.verdicts import Health, Status
from nodefacts_core.labelers.nvidia.operator import is_paused, operator_keys
from nodefacts_core.labelers.nvidia.state import ON_PCI, pci_marker
from nodefacts_core.node.outputs import BUILT_IN, Kind, Output, OutputKey, label_key, static_outputs
from nodefacts_core.node.ownership import HELD, read_risks
from nodefacts_core.planning.claims import checked_ownership
from nodefacts_core.planning.desired import Desired, Inputs
from nodefacts_core.planning.doubts import believed_facts
from nodefacts_core.planning.draft import Draft
from nodefacts_core.planning.filters import apply_filters, apply_source_whitelist, keep_last_legal
from nodefacts_core.planning.health import health_of, health_problems
from nodefacts_core.planning.health_conditions import verdicts_by_condition, wanted_conditions
from nodefacts_core.planning.producers.built_in import add_findings, host_labels, vendor_labels
from nodefacts_core.planning.producers.health_taint import health_taint
from nodefacts_core.planning.producers.requests import features_d_labels, third_party_labels
from nodefacts_core.planning.producers.rules import (
    is_undecided,
    rule_object_outputs,
    worker_rule_labels,
)
from nodefacts_core.planning.producers.topology import topology_labels
from nodefacts_core.planning.strays import stray_gpu_labels
from nodefacts_core.rules.spelling import is_misspelt

# The order is NFD's, and a later producer wins. The first list is what NFD's worker does.
WORKER_PRODUCERS = (host_labels, worker_rule_labels, features_d_labels)
MASTER_PRODUCERS = (vendor_labels, topology_labels, third_party_labels, rule_object_outputs)


def derive(inputs: Inputs) -> Desired:
    return derive_with(inputs, health_of(inputs))


def derive_with(inputs: Inputs, health: Health) -> Desired:
    node, policy, config = inputs.node, inputs.policy, inputs.policy.config
    owned, disowned = checked_ownership(node, config.extra_namespaces)
    facts = believed_facts(inputs.facts, policy, owned)
    common = impersonal(facts)
    problems = [*reading_problems(facts), *health_problems(health)]
    made = made_features(common, health)
    facts, common = Facts(facts | made), Facts(common | made)
    published = policy.published_facts(facts, inputs.third_parties)

    draft = Draft(inputs, owned, health, facts, common, published, problems)
    requested = _produce(draft)
    _resolve_references(draft)
    _note_overrides(draft, requested)
    apply_filters(draft)
    # It comes after the filters, since it needs no enableTaints.
    health_taint(draft)
    # No rule or filter can change this label, or the node would lose its privileged agent.
    draft.outputs.pop(label_key(ON_PCI), None)
    add_findings(draft, pci_marker(common))
    draft.problems += stray_gpu_labels(draft)
    holds = _undecided_holds(draft)
    return Desired(
        inputs=inputs,
        owned=owned,
        disowned=disowned,
        outputs=draft.outputs,
        refused=draft.refused,
        problems=draft.problems,
        outcomes=draft.outcomes,
        referenced=draft.referenced,
        health=health,
        conditions=wanted_conditions(node, health, config, inputs.is_silent, inputs.cluster_time),
        grace_deadline=draft.grace_deadline,
        operator_keys=_operator_keys(draft, holds),
        lifted_taint=config.startup_taint if config.startup_taint and _has_started(draft) else "",
        undecided_holds=holds,
    )


def _produce(draft: Draft) -> dict[OutputKey, Output]:
    """Returns what the worker's files and rules asked for, which a later producer may override."""
    for produce in WORKER_PRODUCERS:
        produce(draft)
    apply_source_whitelist(draft)
    requested = {key: one for key, one in draft.outputs.items() if one.producer != BUILT_IN}
    for produce in MASTER_PRODUCERS:
        produce(draft)
    return requested


def _resolve_references(draft: Draft) -> None:
    """Replace `@domain.feature.element` by that element's value."""
    facts = draft.published
    for key, output in list(draft.outputs.items()):
        if not output.value.startswith("@") or key.kind not in (Kind.LABEL, Kind.RESOURCE):
            continue
        domain, _, rest = output.value.removeprefix("@").partition(".")
        word, _, element = rest.partition(".")
        feature = f"{domain}.{word}"
        draft.referenced.add(feature)
        value, unread = facts.attributes(feature).get(element), facts.unread(feature)
        if element in unread or (value is None and MORE in unread):
            if not draft.keep(key, f"{output.because}: {output.value} is unknown"):
                del draft.outputs[key]
        elif value is not None:
            draft.outputs[key] = replace(output, value=value, raw=output.value)
        else:
            del draft.outputs[key]
            if is_misspelt(feature, [element]):
                keep_last_legal(draft, key, output)
            cause = f"{quoted(output.value)} names no attribute of this node"
            reason = f"{key.kind.noun} {quoted(key.name)} is refused: {cause}"
            draft.refuse(key, output.because, reason)


def _note_overrides(draft: Draft, requested: Mapping[OutputKey, Output]) -> None:
    for key, output in requested.items():
        if key in draft.outputs and draft.outputs[key].value != output.value:
            reason = f"this overrides {quoted(output.value)} from {output.because}"
            draft.refuse(key, output.because, reason, quietly=True)


def _operator_keys(draft: Draft, holds: frozenset[OutputKey]) -> frozenset[str] | None:
    config = draft.inputs.policy.config
    if not config.operator_labels or any(key.kind is Kind.LABEL for key in holds):
        return None
    ours = {key.name: one.value for key, one in draft.outputs.items() if key.kind is Kind.LABEL}
    return operator_keys(draft.impersonal, config, {**draft.inputs.node.labels, **ours})


def _undecided_holds(draft: Draft) -> frozenset[OutputKey]:
    """The brake's holds whose cause cannot be seen now. Unknown facts do not end a hold."""
    inputs = draft.inputs
    if not (held := read_risks(inputs.node.annotations, HELD)):
        return held
    undecided = {key for key, output in draft.outputs.items() if output.is_kept}
    for rule, outcome in draft.outcomes:
        if is_undecided(rule, outcome):
            undecided.update(key for key in static_outputs(rule) if _is_as_on_node(draft, key))
    for name, verdict in verdicts_by_condition(draft.health, inputs.policy.config).items():
        if inputs.is_silent or verdict.status in (Status.PENDING, Status.UNKNOWN):
            undecided.add(OutputKey(Kind.CONDITION, name))
    return held & undecided


def _is_as_on_node(draft: Draft, key: OutputKey) -> bool:
    output = draft.outputs.get(key)
    return (output.value if output else None) == draft.inputs.node.value(key)


def _has_started(draft: Draft) -> bool:
    facts = draft.impersonal
    # NVML need only have been tried: the driver itself may be waiting for the taint to go.
    is_probing = facts["gpu.device"].pending and not is_paused(draft.inputs.node.labels)
    return not (is_probing or facts["pci.device"].blind or facts["kernel.version"].blind)


def made_features(facts: Facts, health: Health) -> dict[str, Section]:
    return {FAULTS: ok(health.feature), AFFINITY: affinity_of(facts)}


def facts_for_rules(desired: Desired) -> Facts:
    """What the NodeFeatureRules have seen of a node, and so what a NodeFeatureGroup sees.

    It is made on demand, since it differs on the nodes that share one desired state.
    """
    inputs = desired.inputs
    facts = believed_facts(inputs.facts, inputs.policy, desired.owned)
    facts = Facts(facts | made_features(facts, desired.health))
    return inputs.policy.published_facts(facts, inputs.third_parties)
