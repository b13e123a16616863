"""Who owns each key on a Node, and what lies behind it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.model import Facts, SectionState
from nodefacts_core.kube.syntax import FEATURE, NVIDIA, prefixed
from nodefacts_core.labelers.nvidia.operator import is_operators
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import BUILT_IN, Kind, OutputKey, static_outputs
from nodefacts_core.node.ownership import NFD, OURS, read_lists, read_ownership
from nodefacts_core.planning.plan import Plan
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.labels import RuleVerdict, rules_view
from nodefacts_core.reports.missing import why_missing
from nodefacts_core.rules.engine import has_error


@dataclass(frozen=True, slots=True)
class Derivation:
    """What the master makes of a node that has reported."""

    facts: Facts
    policy: Policy
    wanted: Desired
    plan: Plan


@dataclass(frozen=True, slots=True)
class Entry:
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
    entries: list[Entry]
    rules: list[RuleVerdict]
    problems: list[Problem]


def explain(node: LabelledNode, asked: str, known: Derivation | None, caveat: str) -> Explanation:
    """`caveat` says why the Node may differ from its facts, or why there are none."""
    keys = list(_keys(node, known))
    if asked:
        keys = _keys_named(asked, keys, known)
    problems = (*known.wanted.problems, *known.plan.contested) if known else ()
    return {
        "node": node.name,
        "reported": known is not None,
        "note": caveat,
        "entries": list(_entries(node, keys, known, caveat)),
        "rules": rules_view(known.wanted) if known and not asked else [],
        "problems": [] if asked else list(dict.fromkeys(problems)),
    }


def _keys_named(asked: str, keys: list[OutputKey], known: Derivation | None) -> list[OutputKey]:
    """A person may leave out a key's namespace, and a taint's effect. The closest spelling wins."""
    if exact := [(kind, name) for kind, name in keys if name == asked]:
        return exact
    spellings = {asked, prefixed(asked), NVIDIA + asked}
    if usual := [(kind, name) for kind, name in keys if spellings & {name, _bare(name)}]:
        return usual
    possible = set(keys)
    if known:
        possible.update((Kind.LABEL, name) for name in known.policy.config.topology_keys)
        for rule, _ in known.wanted.outcomes:
            possible.update((kind, name) for kind, name, _ in static_outputs(rule))
    anywhere = [(kind, name) for kind, name in possible if _bare(name).partition("/")[2] == asked]
    return sorted(anywhere) or [(Kind.LABEL, _whole(asked))]


def _bare(name: str) -> str:
    """Without a taint's effect."""
    return name.partition(":")[0]


def _whole(asked: str) -> str:
    is_nvidias = asked.startswith(("gpu.", "cuda.", "mig.", "mig-", "mps.", "vgpu.", "gfd."))
    return NVIDIA + asked if is_nvidias and "/" not in asked else prefixed(asked)


def _keys(node: LabelledNode, known: Derivation | None) -> Iterator[OutputKey]:
    keys = {(Kind.LABEL, name) for name in node.labels}
    keys.update(read_ownership(node.annotations).keys, read_lists(node.annotations, NFD))
    keys.update((Kind.TAINT, name) for name in node.values(Kind.TAINT))
    keys.update((Kind.CONDITION, name) for name in node.conditions)
    if known:
        keys.update((Kind.CONDITION, name) for name in known.wanted.conditions)
        keys.update(known.wanted.outputs, known.wanted.refused, known.wanted.braked)
    for kind in Kind:
        yield from sorted((of, name) for of, name in keys if of is kind)


def _entries(
    node: LabelledNode, keys: list[OutputKey], known: Derivation | None, caveat: str
) -> Iterator[Entry]:
    owned, theirs = read_ownership(node.annotations), read_lists(node.annotations, NFD)
    for key in keys:
        kind, name = key
        value = node.values(kind).get(name)
        if kind is Kind.CONDITION:
            note = _condition_note(key, known) if known else caveat
            owner = "nobody" if value is None else "nodefacts"
            yield Entry(kind, name, value, owner, "health.conditions", None, note)
            continue
        if key in theirs:
            owner = "NFD"
        elif key in owned.keys:
            owner = "nodefacts"
        else:
            owner = "nobody" if value is None else _other_owner(key, owned.seeded)
        output = known.wanted.outputs.get(key) if known else None
        if output:
            origin = output.because
        elif key in owned.inherited:
            origin = "inherited from NFD; `nodefacts prune --inherited` removes it"
        elif key in owned.keys:
            maker = owned.made_by(key)
            origin = "a built-in source" if maker == BUILT_IN else maker
        else:
            origin = "gpu.operatorLabels, set once" if name in owned.seeded else ""
        raw = output.raw if output and output.raw != output.value else None
        note = ""
        if known:
            note = _note(key, value, known, caveat)
        elif value is None:
            note = caveat
        yield Entry(kind, name, value, owner, origin, raw, note)


def _condition_note(key: OutputKey, known: Derivation) -> str:
    (_, name), wanted = key, known.wanted
    if key in wanted.deferred:
        after = wanted.conditions.get(name)
        return f"it should {f'be {after.status}' if after else 'go'}, but {wanted.deferred[key]}"
    return next((one.message for one in known.plan.contested if one.subject == name), "")


def _other_owner(key: OutputKey, seeded: frozenset[str]) -> str:
    kind, name = key
    if kind is Kind.LABEL and is_operators(name) and name not in seeded:
        return "GPU Operator"
    namespace = name.rpartition("/")[0]
    is_builtin = namespace.endswith("kubernetes.io") and not name.startswith((FEATURE, OURS))
    return "Kubernetes" if is_builtin else "someone else"


def _note(key: OutputKey, value: str | None, known: Derivation, caveat: str) -> str:
    (kind, name), wanted, plan = key, known.wanted, known.plan
    if key in wanted.braked:
        output = wanted.outputs.get(key)
        change = "addition" if kind is Kind.TAINT else "removal"
        if kind is Kind.LABEL and output and not output.held:
            change = f"change to {output.value!r}"
        return f"the brake holds its {change}; if that is intended, run `nodefacts approve`"
    if key in wanted.deferred:
        output = wanted.outputs.get(key)
        change = f"be {output.value!r}" if output else "go"
        return f"it should {change}, but {wanted.deferred[key]}"
    if contest := next((p for p in plan.contested if p.subject == name), None):
        return contest.message
    if key in plan.changes:
        change = "go" if plan.changes[key] is None else f"be {plan.changes[key]!r}"
        return f"it should {change}, but {caveat or 'the write is still to come'}"
    if output := wanted.outputs.get(key):
        if output.held or known.facts[output.feature].state is SectionState.UNKNOWN:
            return wanted.refused.get(key) or _why_kept(output.maker, wanted)
        return wanted.refused.get(key, "")
    if key in wanted.refused:
        return wanted.refused[key]
    return why_missing(key, known.facts, known.policy, wanted) if value is None else ""


def _why_kept(maker: str, wanted: Desired) -> str:
    for rule, outcome in wanted.outcomes:
        if rule.id == maker and has_error(rule, outcome):
            return "kept as it is, since its rule has an error"
    return "kept as it is, since the facts behind it are not known now"
