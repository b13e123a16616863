"""From one node's facts and the policy to everything that the node should carry.

The order is NFD's, later makers winning: built-in sources, the worker's custom rules,
features.d, GPUs, the network, third parties' NodeFeature objects, and NodeFeatureRules.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.catalog import NVML_FEATURES, source_of
from nodefacts_core.facts.model import MORE, Facts, SectionState, unknown
from nodefacts_core.facts.nodefeature import NodeFeature, reading_problems
from nodefacts_core.kube.syntax import prefixed
from nodefacts_core.labelers.base import Keep, Label, LabelerFinding
from nodefacts_core.labelers.host import LABELERS
from nodefacts_core.labelers.nvidia import state as gpu_state
from nodefacts_core.labelers.nvidia.node_wide import NVML_PREFIXES
from nodefacts_core.labelers.nvidia.operator import is_paused, operator_keys
from nodefacts_core.labelers.topology import add_position
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import (
    BUILT_IN,
    LOCAL,
    THIRD_PARTY,
    Kind,
    Output,
    OutputKey,
    static_outputs,
    with_prefix,
)
from nodefacts_core.node.ownership import HELD, Ownership, read_risks
from nodefacts_core.planning.claims import checked_ownership
from nodefacts_core.planning.doubts import doubted
from nodefacts_core.planning.filters import refusal, syntax_refusal
from nodefacts_core.planning.policy import RDMA_RULES, Policy
from nodefacts_core.rules.custom_files import node_rules
from nodefacts_core.rules.engine import Backreferences, Engine, Outcome, Verdict
from nodefacts_core.rules.model import BACKREFERENCES, CUSTOM_D, Rule
from nodefacts_core.topology.position import NOWHERE, Position

# A Node has 256 KiB for all annotations, and our lists and state live there.
MAX_OWNED_BYTES = 96 * 1024


def derive(
    node: LabelledNode,
    report: Facts,
    policy: Policy,
    engine: Engine,
    now: float,
    third_parties: Sequence[NodeFeature] = (),
    position: Position = NOWHERE,
) -> Desired:
    config = policy.config
    owned, disowned = checked_ownership(node, config.extra_namespaces)
    wanted = Desired(node, owned, disowned=disowned)
    facts = doubted(policy.own_facts(report), owned.keys, policy.discovers("pci.device"))
    wanted.problems += reading_problems(facts)

    _add_host(wanted, facts, policy)
    if "custom" in policy.labelled:
        _add_custom(wanted, facts, config, engine)
    if "local" in policy.labelled:
        _add_local(wanted, facts)
    _apply_source_whitelist(wanted, config)
    offered = {key: out for key, out in wanted.outputs.items() if out.maker != BUILT_IN}
    if "gpu" in policy.labelled:
        _add_gpu(wanted, facts, policy, now)
    add_position(wanted, position, config.topology_keys)
    if not config.deny_node_feature_labels:
        for third_party in third_parties:
            maker = f"{THIRD_PARTY}{third_party.namespace}/{third_party.name}"
            for key, value in with_prefix(third_party.labels).items():
                wanted.outputs[Kind.LABEL, key] = Output(value, maker, maker)

    published = policy.published_facts(facts, third_parties)
    matched = Backreferences(doubts_failures=bool(owned.keys))
    _add_rules(wanted, policy.rules, published, engine, matched)
    published[BACKREFERENCES] = matched.section(published[BACKREFERENCES])
    _resolve_references(wanted, published)
    _note_overrides(wanted, offered)
    _apply_filters(wanted, config)
    # Last, so that no filter can take it: without it the node loses its privileged agent.
    wanted.outputs.pop((Kind.LABEL, gpu_state.ON_PCI), None)
    _add(wanted, gpu_state.pci_marker(facts))
    wanted.braked = _undecided_holds(wanted)
    if config.operator_labels and not any(kind is Kind.LABEL for kind, _ in wanted.braked):
        labels = {**node.labels, **wanted.values(Kind.LABEL)}
        wanted.operator_keys = operator_keys(facts, config, labels)
    if config.startup_taint and _has_settled(node, facts):
        wanted.lifted_taint = config.startup_taint
    return wanted


def _note_overrides(wanted: Desired, offered: Mapping[OutputKey, Output]) -> None:
    for key, output in offered.items():
        if key in wanted.outputs and wanted.outputs[key].value != output.value:
            reason = f"this overrides {quoted(output.value)} from {output.because}"
            wanted.refuse(key, output.because, reason, quietly=True)


def _undecided_holds(wanted: Desired) -> frozenset[OutputKey]:
    """The brake's holds whose cause cannot be seen now. Unknown facts do not end a hold."""
    if not (held := read_risks(wanted.node.annotations, HELD)):
        return held
    undecided = (rule for rule, outcome in wanted.outcomes if _is_undecided(rule, outcome))
    taints = {(Kind.TAINT, key) for rule in undecided for key in rule.taints}
    kept = {key for key in held if key in wanted.outputs and wanted.outputs[key].held}
    return held & (kept | (taints - wanted.outputs.keys()))


def _has_settled(node: LabelledNode, facts: Facts) -> bool:
    # NVML need only have been tried: the driver itself may be waiting for the taint to go.
    probing = facts["gpu.device"].pending and not is_paused(node.labels)
    return not probing and not any(facts[name].blind for name in ("pci.device", "kernel.version"))


def _add_host(wanted: Desired, facts: Facts, policy: Policy) -> None:
    for labeler in LABELERS:
        if source_of(labeler.feature) not in policy.labelled:
            continue
        feature = facts[labeler.feature].feature
        if feature is None or feature.unread:
            _add(wanted, labeler(facts, policy.config))
            continue
        # A section that was read in full gives the same labels on every node.
        key = (labeler.feature, feature.fingerprint)
        if (outputs := policy.host_outputs.get(key)) is None:
            alone = Desired(LabelledNode(), Ownership())
            _add(alone, labeler(facts, policy.config))
            policy.host_outputs.put(key, outputs := alone.outputs, 1 + len(outputs))
        wanted.outputs.update(outputs)


def _built_in_keys(wanted: Desired, prefixes: str | tuple[str, ...]) -> list[OutputKey]:
    owned = wanted.owned
    return [
        key
        for key in owned.keys
        if key[1].startswith(prefixes)
        and key[0] is Kind.LABEL
        and owned.made_by(key) == BUILT_IN
        and key not in owned.inherited
    ]


def _add(wanted: Desired, findings: Iterable[LabelerFinding]) -> None:
    keeps, made = [], set()
    for finding in findings:
        if isinstance(finding, Label):
            made.add(key := (Kind.LABEL, finding.key))
            if finding.tentative and key in wanted.owned.inherited:
                continue
            ours = finding.tentative and wanted.owned.made_by(key) == BUILT_IN
            if not (ours and wanted.keep(key, finding.because)):
                wanted.outputs[key] = Output(finding.value, finding.because, raw=finding.raw)
        elif isinstance(finding, Keep):
            keeps.append(finding)
        else:
            wanted.problems.append(finding)
    for keep in keeps:
        for key in _built_in_keys(wanted, keep.prefix):
            # Also against an earlier maker, which would lose again once the facts are back.
            if key not in made:
                wanted.keep(key, keep.because)


def _add_gpu(wanted: Desired, facts: Facts, policy: Policy, now: float) -> None:
    labels = wanted.node.labels
    config, doubt = gpu_state.choose_config(policy.gpu_configs, policy.config, labels)
    grace = gpu_state.Grace()
    if facts["gpu.device"].state is SectionState.UNKNOWN and not config.vfio:
        has_labels = any(key[1] in labels for key in _built_in_keys(wanted, NVML_PREFIXES))
        deadline, period = wanted.owned.grace_deadline, policy.config.grace_period
        grace = gpu_state.grace(facts, labels, has_labels, deadline, period, now)
        if not grace.withdrawn and deadline is not None and now >= deadline:
            # Old facts must not bring back some labels while the gate holds the others.
            nvml = facts["gpu.device"]
            blind = unknown(nvml.reason, pending=nvml.pending)
            facts = Facts(facts | dict.fromkeys(NVML_FEATURES, blind))
    wanted.grace_deadline = grace.deadline
    _add(wanted, gpu_state.gpu_labels(facts, config, doubt, is_paused(labels), grace.withdrawn))


def _add_custom(wanted: Desired, facts: Facts, config: Config, engine: Engine) -> None:
    matched = Backreferences(doubts_failures=bool(wanted.owned.keys))
    _add_rules(wanted, (*RDMA_RULES, *config.custom_rules), facts, engine, matched, on_node=True)
    files, unread = node_rules(facts), facts.unread("custom.file")
    for path in sorted({*files, *unread}, key=lambda path: path.split("/")):
        rules = files.get(path, "")
        if isinstance(rules, tuple):
            _add_rules(wanted, rules, facts, engine, matched, on_node=True)
            continue
        # A bad edit keeps what the last good file gave.
        if rules:
            wanted.problems.append(Problem(CUSTOM_D, rules))
        owner = f"{CUSTOM_D}/" if path == MORE else f"{CUSTOM_D}/{path}/"
        for key, maker in wanted.owned.makers.items():
            if maker.startswith(owner):
                wanted.keep(key, f"{owner.rstrip('/')} could not be read")
                matched.doubt_everything()


def _add_local(wanted: Desired, facts: Facts) -> None:
    if facts.unread("local.label"):
        wanted.keep_made_by(LOCAL.__eq__, "a file in features.d could not be read")
    origins = {prefixed(key): place for key, place in facts.attributes("local.origin").items()}
    for key, value in with_prefix(facts.attributes("local.label")).items():
        because = f"{LOCAL}/{origins[key]}" if key in origins else LOCAL
        _add_from_node(wanted, key, Output(value, because, LOCAL))


def _add_from_node(wanted: Desired, key: str, output: Output) -> None:
    """NFD's worker checks values itself, so a bad one displaces nothing, and `@` is plain text."""
    if reason := syntax_refusal(Kind.LABEL, key, output.value):
        wanted.refuse((Kind.LABEL, key), output.because, reason)
        _keep_last_legal(wanted, (Kind.LABEL, key), output)
    else:
        wanted.outputs[Kind.LABEL, key] = output


def _keep_last_legal(wanted: Desired, key: OutputKey, illegal: Output) -> bool:
    """A value that was edited into an illegal one stays as it was. False if there was none."""
    is_the_maker = illegal.maker != BUILT_IN and wanted.owned.made_by(key) == illegal.maker
    return is_the_maker and wanted.keep(key, f"{illegal.because} gives an illegal value now")


def _add_rules(
    wanted: Desired,
    rules: Sequence[Rule],
    facts: Facts,
    engine: Engine,
    matched: Backreferences,
    on_node: bool = False,
) -> None:
    undecided = []
    for rule, outcome in engine.run(rules, facts, matched):
        wanted.outcomes.append((rule, outcome))
        because = f"rule {rule.id}"
        if outcome.verdict is Verdict.MATCHED:
            _add_matched(wanted, rule, outcome, on_node)
        elif _is_undecided(rule, outcome):
            wanted.keep_made_by(rule.id.__eq__, f"{because}: {outcome.why}")
            undecided.append((rule, outcome))
        if outcome.verdict is Verdict.FAILED or outcome.is_problem:
            wanted.problems.append(Problem(because, outcome.why))
    # The record may name another rule: one that gave the key too, or this one before a renaming.
    for rule, outcome in undecided:
        keys = [(kind, key) for kind, key, _ in static_outputs(rule)]
        if rule.defect:
            keys += _orphans(wanted, rule.owner, rules)
        for key in keys:
            if key not in wanted.outputs:
                wanted.keep(key, f"rule {rule.id}: {outcome.why}")


def _is_undecided(rule: Rule, outcome: Outcome) -> bool:
    """A rule with an error says nothing about a node, so what it gave before stays."""
    if outcome.verdict is Verdict.NO_MATCH:
        return rule.is_malformed
    return outcome.verdict is not Verdict.MATCHED


def _orphans(wanted: Desired, owner: str, rules: Sequence[Rule]) -> list[OutputKey]:
    """The keys from rules that this object no longer has."""
    present = {rule.id for rule in rules}
    return [
        key
        for key, maker in wanted.owned.makers.items()
        if maker.startswith(f"{owner}/") and maker not in present
    ]


def _add_matched(wanted: Desired, rule: Rule, outcome: Outcome, on_node: bool) -> None:
    because = f"rule {rule.id}"
    if not on_node and _has_illegal_output(rule):
        # The illegal output may be a mistyped edit of one that the rule gave before.
        wanted.keep_made_by(rule.id.__eq__, f"{because} has an illegal output")
    for kind, key, value in static_outputs(rule, outcome.labels):
        if on_node:
            _add_from_node(wanted, key, Output(value, because, rule.id))
        else:
            wanted.outputs[kind, key] = Output(value, because, rule.id)


@lru_cache(maxsize=4096)
def _has_illegal_output(rule: Rule) -> bool:
    return any(syntax_refusal(kind, key, "1") for kind, key, _ in static_outputs(rule))


def _apply_source_whitelist(wanted: Desired, config: Config) -> None:
    if pattern := config.source_whitelist:
        for key in [k for k in wanted.outputs if not pattern.found_in(k[1].partition("/")[2])]:
            because = wanted.outputs.pop(key).because
            reason = f"label {quoted(key[1])} does not match core.labelWhiteList"
            wanted.refuse(key, because, reason, quietly=True)


def _resolve_references(wanted: Desired, facts: Facts) -> None:
    """Replace `@domain.feature.element` by that element's value."""
    for key, output in list(wanted.outputs.items()):
        if not output.value.startswith("@") or key[0] not in (Kind.LABEL, Kind.RESOURCE):
            continue
        domain, name, element = [*output.value[1:].split(".", 2), "", ""][:3]
        feature = f"{domain}.{name}"
        value, unread = facts.attributes(feature).get(element), facts.unread(feature)
        if element in unread or (value is None and MORE in unread):
            if not wanted.keep(key, f"{output.because}: {output.value} is unknown"):
                del wanted.outputs[key]
        elif value is not None:
            wanted.outputs[key] = replace(output, value=value, raw=output.value)
        else:
            del wanted.outputs[key]
            cause = f"{quoted(output.value)} names no attribute of this node"
            wanted.refuse(
                key, output.because, f"{key[0].noun} {quoted(key[1])} is refused: {cause}"
            )


def _apply_filters(wanted: Desired, config: Config) -> None:
    room = MAX_OWNED_BYTES
    over = 0

    def place_in_line(key: OutputKey) -> tuple[bool, bool]:
        # Built-in labels come first, then the keys that the Node has, so a flood pushes none out.
        return wanted.outputs[key].maker != BUILT_IN, key not in wanted.owned.keys

    for key in sorted(wanted.outputs, key=place_in_line):
        (kind, name), output = key, wanted.outputs[key]
        if reason := refusal(kind, name, output.value, config):
            del wanted.outputs[key]
            # A filter that trims the built-in labels is doing what it was set to do.
            trimmed = output.maker == BUILT_IN and not syntax_refusal(kind, name, output.value)
            wanted.refuse(key, output.because, reason, quietly=trimmed)
            if not refusal(kind, name, "1", config):
                _keep_last_legal(wanted, key, output)
            continue
        room -= 2 * len(name) + len(output.maker)
        if kind is not Kind.LABEL:
            room -= len(output.value.encode(errors="replace"))
        if room < 0:
            del wanted.outputs[key]
            over += 1
            wanted.refuse(key, output.because, "the node has too many outputs", quietly=True)
    if over:
        message = f"{over} output(s) are left out, since their names and annotations pass"
        wanted.problems.append(
            Problem("node", f"{message} {MAX_OWNED_BYTES >> 10} KiB; make fewer")
        )
