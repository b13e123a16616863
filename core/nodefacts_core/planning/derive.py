"""From one node's facts and the policy to its desired state: produce, resolve, filter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nodefacts_core.base.errors import quoted
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import MORE, Facts
from nodefacts_core.facts.nodefeature import NodeFeature, reading_problems
from nodefacts_core.health.verdicts import Health, Status
from nodefacts_core.labelers.nvidia.operator import is_paused, operator_keys
from nodefacts_core.labelers.nvidia.state import ON_PCI, pci_marker
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import BUILT_IN, Kind, Output, OutputKey, static_outputs
from nodefacts_core.node.ownership import HELD, read_risks
from nodefacts_core.planning.claims import checked_ownership
from nodefacts_core.planning.doubts import believed_facts
from nodefacts_core.planning.filters import apply_filters, apply_source_whitelist, keep_last_legal
from nodefacts_core.planning.health import (
    fault_problems,
    health_of,
    verdicts_by_condition,
    wanted_conditions,
)
from nodefacts_core.planning.made import with_made_features
from nodefacts_core.planning.policy import Policy
from nodefacts_core.planning.producers.base import Producer, Production
from nodefacts_core.planning.producers.built_in import (
    add_findings,
    host_labels,
    topology_labels,
    vendor_labels,
)
from nodefacts_core.planning.producers.requests import features_d_labels, third_party_labels
from nodefacts_core.planning.producers.rules import (
    is_undecided,
    rule_object_outputs,
    worker_rule_labels,
)
from nodefacts_core.planning.strays import stray_gpu_labels
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.spelling import is_misspelt
from nodefacts_core.topology.position import NOWHERE, Position

# The order is NFD's, and a later producer wins. The first list is what NFD's worker does.
WORKER_PRODUCERS: tuple[Producer, ...] = (host_labels, worker_rule_labels, features_d_labels)
MASTER_PRODUCERS: tuple[Producer, ...] = (
    vendor_labels,
    topology_labels,
    third_party_labels,
    rule_object_outputs,
)


def derive(
    node: LabelledNode,
    report: Facts,
    policy: Policy,
    engine: Engine,
    now: float,
    third_parties: Sequence[NodeFeature] = (),
    position: Position = NOWHERE,
    is_silent: bool = False,
) -> Desired:
    """`is_silent` says that the node's agent has not been heard for a while."""
    owned, disowned = checked_ownership(node, policy.config.extra_namespaces)
    facts = believed_facts(report, policy, owned)
    desired = Desired(node, owned, problems=list(reading_problems(facts)), disowned=disowned)
    health = desired.health = health_of(node, facts, policy)
    desired.problems += fault_problems(health)
    desired.conditions = wanted_conditions(node, health, policy.config, is_silent, now)
    facts = with_made_features(facts, health)
    published = policy.published_facts(facts, third_parties)

    requested = _produce(
        Production(desired, facts, published, policy, engine, now, third_parties, position)
    )
    _resolve_references(desired, published)
    _note_overrides(desired, requested)
    apply_filters(desired, policy.config)
    _add_unfiltered(desired, facts, policy.config)
    desired.problems += stray_gpu_labels(desired, facts, policy)
    desired.braked |= _undecided_conditions(node, health, policy.config, is_silent)
    return desired


def _produce(production: Production) -> dict[OutputKey, Output]:
    """Returns what the worker's files and rules asked for, which a later producer may override."""
    desired = production.desired
    for produce in WORKER_PRODUCERS:
        produce(production)
    apply_source_whitelist(desired, production.policy.config)
    requested = {key: output for key, output in desired.outputs.items() if output.maker != BUILT_IN}
    for produce in MASTER_PRODUCERS:
        produce(production)
    return requested


def _resolve_references(desired: Desired, facts: Facts) -> None:
    """Replace `@domain.feature.element` by that element's value."""
    for (kind, name), output in list(desired.outputs.items()):
        if not output.value.startswith("@") or kind not in (Kind.LABEL, Kind.RESOURCE):
            continue
        key = (kind, name)
        domain, _, rest = output.value.removeprefix("@").partition(".")
        word, _, element = rest.partition(".")
        feature = f"{domain}.{word}"
        desired.referenced.add(feature)
        value, unread = facts.attributes(feature).get(element), facts.unread(feature)
        if element in unread or (value is None and MORE in unread):
            if not desired.keep(key, f"{output.because}: {output.value} is unknown"):
                del desired.outputs[key]
        elif value is not None:
            desired.outputs[key] = replace(output, value=value, raw=output.value)
        else:
            del desired.outputs[key]
            if is_misspelt(feature, [element]):
                keep_last_legal(desired, key, output)
            cause = f"{quoted(output.value)} names no attribute of this node"
            desired.refuse(key, output.because, f"{kind.noun} {quoted(name)} is refused: {cause}")


def _note_overrides(desired: Desired, requested: Mapping[OutputKey, Output]) -> None:
    for key, output in requested.items():
        if key in desired.outputs and desired.outputs[key].value != output.value:
            reason = f"this overrides {quoted(output.value)} from {output.because}"
            desired.refuse(key, output.because, reason, quietly=True)


def _add_unfiltered(desired: Desired, facts: Facts, config: Config) -> None:
    """What no rule or filter can change."""
    node = desired.node
    # Without this label the node would lose its privileged agent.
    desired.outputs.pop((Kind.LABEL, ON_PCI), None)
    add_findings(desired, pci_marker(facts))
    desired.braked = _undecided_holds(desired)
    if config.operator_labels and not any(kind is Kind.LABEL for kind, _ in desired.braked):
        labels = {**node.labels, **desired.values(Kind.LABEL)}
        desired.operator_keys = operator_keys(facts, config, labels)
    if config.startup_taint and _has_started(node, facts):
        desired.lifted_taint = config.startup_taint


def _undecided_holds(desired: Desired) -> frozenset[OutputKey]:
    """The brake's holds whose cause cannot be seen now. Unknown facts do not end a hold."""
    if not (held := read_risks(desired.node.annotations, HELD)):
        return held
    kept = {key for key in held if key in desired.outputs and desired.outputs[key].held}
    for rule, outcome in desired.outcomes:
        if is_undecided(rule, outcome):
            listed = {(kind, name) for kind, name, _ in static_outputs(rule)}
            kept.update(key for key in listed if _is_as_on_node(desired, key))
    return held & kept


def _undecided_conditions(
    node: LabelledNode, health: Health, config: Config, is_silent: bool
) -> frozenset[OutputKey]:
    undecided = {
        (Kind.CONDITION, name)
        for name, verdict in verdicts_by_condition(health, config).items()
        if is_silent or verdict.status in (Status.PENDING, Status.UNKNOWN)
    }
    return read_risks(node.annotations, HELD) & undecided


def _is_as_on_node(desired: Desired, key: OutputKey) -> bool:
    output = desired.outputs.get(key)
    return (output.value if output else None) == desired.node.value(key)


def _has_started(node: LabelledNode, facts: Facts) -> bool:
    # NVML need only have been tried: the driver itself may be waiting for the taint to go.
    is_probing = facts["gpu.device"].pending and not is_paused(node.labels)
    return not is_probing and not any(
        facts[name].blind for name in ("pci.device", "kernel.version")
    )
