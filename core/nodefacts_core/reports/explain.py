"""Who owns each key on a Node, and what lies behind it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.model import SectionState
from nodefacts_core.kube.syntax import FEATURE, NVIDIA, prefixed
from nodefacts_core.labelers.nvidia.operator import is_operators
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey, Producer, label_key, static_outputs
from nodefacts_core.node.ownership import NFD, OURS, read_lists, read_ownership
from nodefacts_core.planning.desired import Desired
from nodefacts_core.reconcile.review import IF_INTENDED, Review
from nodefacts_core.reports.labels import RuleVerdict, rules_view
from nodefacts_core.reports.missing import why_missing
from nodefacts_core.rules.engine import has_error


@dataclass(frozen=True, slots=True)
class KeyLine:
    kind: Kind
    key: str
    # None when the Node does not have it.
    value: str | None
    owner: str
    origin: str = ""
    # The text that the value was cleaned from.
    raw: str | None = None
    # Why it is missing, or is not what the facts say.
    note: str = ""


class Explanation(TypedDict):
    node: str
    reported: bool
    note: str
    entries: list[KeyLine]
    rules: list[RuleVerdict]
    problems: list[Problem]


def explain(node: LabelledNode, asked: str, known: Review | None, caveat: str) -> Explanation:
    """`caveat` says why the Node may differ from its facts, or why there are none."""
    keys = list(_keys(node, known))
    if asked:
        keys = _keys_named(asked, keys, known)
    problems = (*known.problems, *known.contested) if known else ()
    return {
        "node": node.name,
        "reported": known is not None,
        "note": caveat,
        "entries": list(_entries(node, keys, known, caveat)),
        "rules": rules_view(known.desired) if known and not asked else [],
        "problems": [] if asked else list(dict.fromkeys(problems)),
    }


def _keys_named(asked: str, keys: list[OutputKey], known: Review | None) -> list[OutputKey]:
    """A person may leave out a key's namespace, and a taint's effect. The closest spelling wins."""
    if exact := [key for key in keys if key.name == asked]:
        return exact
    spellings = {asked, prefixed(asked), NVIDIA + asked}
    if usual := [key for key in keys if spellings & {key.name, _bare(key.name)}]:
        return usual
    possible = set(keys)
    if known:
        possible.update(map(label_key, known.desired.inputs.policy.config.topology_keys))
        for rule, _ in known.desired.outcomes:
            possible.update(static_outputs(rule))
    anywhere = [key for key in possible if _bare(key.name).partition("/")[2] == asked]
    return sorted(anywhere) or [label_key(_whole(asked))]


def _bare(name: str) -> str:
    """Drop a taint's effect."""
    return name.partition(":")[0]


def _whole(asked: str) -> str:
    is_nvidias = asked.startswith(("gpu.", "cuda.", "mig.", "mig-", "mps.", "vgpu.", "gfd."))
    return NVIDIA + asked if is_nvidias and "/" not in asked else prefixed(asked)


def _keys(node: LabelledNode, known: Review | None) -> Iterator[OutputKey]:
    keys = set(map(label_key, node.labels))
    keys.update(read_ownership(node.annotations).keys, read_lists(node.annotations, NFD))
    keys.update(OutputKey(Kind.TAINT, name) for name in node.values(Kind.TAINT))
    keys.update(OutputKey(Kind.CONDITION, name) for name in node.conditions)
    if known:
        keys.update(OutputKey(Kind.CONDITION, name) for name in known.desired.conditions)
        keys.update(known.desired.outputs, known.desired.refused, known.held)
    for kind in Kind:
        yield from sorted(key for key in keys if key.kind is kind)


def _entries(
    node: LabelledNode, keys: list[OutputKey], known: Review | None, caveat: str
) -> Iterator[KeyLine]:
    owned, theirs = read_ownership(node.annotations), read_lists(node.annotations, NFD)
    for key in keys:
        value = node.value(key)
        if key.kind is Kind.CONDITION:
            note = _condition_note(key, known) if known else caveat
            owner = "nobody" if value is None else "nodefacts"
            yield KeyLine(key.kind, key.name, value, owner, "health.conditions", None, note)
            continue
        if key in theirs:
            owner = "NFD"
        elif key in owned.keys:
            owner = "nodefacts"
        else:
            owner = "nobody" if value is None else _other_owner(key, owned.seeded)
        output = known.desired.outputs.get(key) if known else None
        if output:
            origin = output.because
        elif key in owned.inherited:
            origin = "inherited from NFD; `nodefacts prune --inherited` removes it"
        elif key in owned.keys:
            origin = str(owned.producer_of(key)) or "a built-in source"
        else:
            origin = "gpu.operatorLabels, set once" if key.name in owned.seeded else ""
        raw = output.raw if output and output.raw != output.value else None
        note = ""
        if known:
            note = _note(key, value, known, caveat)
        elif value is None:
            note = caveat
        yield KeyLine(key.kind, key.name, value, owner, origin, raw, note)


def _condition_note(key: OutputKey, known: Review) -> str:
    if why := _why_deferred(key, known):
        after = known.desired.conditions.get(key.name)
        return f"it should {f'be {after.status}' if after else 'go'}, but {why}"
    return _contest(key, known)


def _other_owner(key: OutputKey, seeded: frozenset[str]) -> str:
    if key.kind is Kind.LABEL and is_operators(key.name) and key.name not in seeded:
        return "GPU Operator"
    namespace = key.name.rpartition("/")[0]
    is_builtin = namespace.endswith("kubernetes.io") and not key.name.startswith((FEATURE, OURS))
    return "Kubernetes" if is_builtin else "someone else"


def _note(key: OutputKey, value: str | None, known: Review, caveat: str) -> str:
    desired, plan, output = known.desired, known.plan, known.desired.outputs.get(key)
    if key in known.held:
        change = "addition" if key.kind is Kind.TAINT else "removal"
        if key.kind is Kind.LABEL and output and not output.is_kept:
            change = f"change to {output.value!r}"
        return f"the brake holds its {change}; {IF_INTENDED}"
    if why := _why_deferred(key, known):
        return f"it should {f'be {output.value!r}' if output else 'go'}, but {why}"
    if contest := _contest(key, known):
        return contest
    if key in plan.changes:
        change = "go" if plan.changes[key] is None else f"be {plan.changes[key]!r}"
        return f"it should {change}, but {caveat or 'the write is still to come'}"
    if key in desired.refused:
        return desired.refused[key]
    if output is None:
        return why_missing(key, desired) if value is None else ""
    is_unknown = desired.inputs.facts[output.feature].state is SectionState.UNKNOWN
    return _why_kept(output.producer, desired) if output.is_kept or is_unknown else ""


def _why_deferred(key: OutputKey, known: Review) -> str:
    return next((one.why for one in known.deferrals if one.key == key), "")


def _contest(key: OutputKey, known: Review) -> str:
    return next((one.message for one in known.contested if one.subject == key.name), "")


def _why_kept(producer: Producer, desired: Desired) -> str:
    for rule, outcome in desired.outcomes:
        if rule.id == producer.id and has_error(rule, outcome):
            return "the key is kept as it is, since its rule has an error"
    return "the key is kept as it is, since the facts behind it are not known now"
