"""Who owns each key on a Node, and what lies behind it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nodefacts_core.facts.model import Facts, SectionState
from nodefacts_core.kube.syntax import FEATURE, NVIDIA, prefixed
from nodefacts_core.labelers.nvidia.operator import is_operators
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import BUILT_IN, Kind, OutputKey, static_outputs
from nodefacts_core.node.ownership import NFD, OURS, read_lists, read_ownership
from nodefacts_core.planning.plan import Plan
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.labels import rules_view
from nodefacts_core.reports.missing import why_missing
from nodefacts_core.rules.engine import Verdict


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


def explain(
    node: LabelledNode, asked: str, known: Derivation | None, caveat: str
) -> dict[str, Any]:
    """`caveat` says why the Node may differ from its facts, or why there are none."""
    keys = list(_keys(node, known))
    if asked:
        spellings = {asked, prefixed(asked), NVIDIA + asked}
        named = [key for key in keys if not spellings.isdisjoint((key[1], key[1].split(":")[0]))]
        named = named or _in_any_namespace(asked, keys, known)
        keys = [key for key in named if key[1] == asked] or named or [(Kind.LABEL, _whole(asked))]
    problems = (*known.wanted.problems, *known.plan.contested) if known else ()
    return {
        "node": node.name,
        "reported": known is not None,
        "note": caveat,
        "entries": list(_entries(node, keys, known, caveat)),
        "rules": rules_view(known.wanted) if known and not asked else [],
        "problems": [] if asked else list(dict.fromkeys(problems)),
    }


def _in_any_namespace(
    asked: str, keys: list[OutputKey], known: Derivation | None
) -> list[OutputKey]:
    possible = set(keys)
    if known:
        possible.update((Kind.LABEL, key) for key in known.policy.config.topology_keys)
        possible.update(
            made[:2] for rule, _ in known.wanted.outcomes for made in static_outputs(rule)
        )
    return sorted(key for key in possible if key[1].partition("/")[2].split(":")[0] == asked)


def _whole(asked: str) -> str:
    is_nvidias = asked.startswith(("gpu.", "cuda.", "mig.", "mig-", "mps.", "vgpu.", "gfd."))
    return NVIDIA + asked if is_nvidias and "/" not in asked else prefixed(asked)


def _keys(node: LabelledNode, known: Derivation | None) -> Iterator[OutputKey]:
    keys = {(Kind.LABEL, name) for name in node.labels}
    keys.update(read_ownership(node.annotations).keys, read_lists(node.annotations, NFD))
    keys.update((Kind.TAINT, name) for name in node.values(Kind.TAINT))
    if known:
        keys.update(known.wanted.outputs, known.wanted.refused, known.wanted.braked)
    for kind in Kind:
        yield from sorted(key for key in keys if key[0] is kind)


def _entries(
    node: LabelledNode, keys: list[OutputKey], known: Derivation | None, caveat: str
) -> Iterator[Entry]:
    owned, theirs = read_ownership(node.annotations), read_lists(node.annotations, NFD)
    for key in keys:
        kind, name = key
        value = node.values(kind).get(name)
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
        note = _note(key, value, known, caveat) if known else caveat * (value is None)
        yield Entry(kind, name, value, owner, origin, raw, note)


def _other_owner(key: OutputKey, seeded: frozenset[str]) -> str:
    namespace = key[1].rpartition("/")[0]
    if key[0] is Kind.LABEL and is_operators(key[1]) and key[1] not in seeded:
        return "GPU Operator"
    is_builtin = namespace.endswith("kubernetes.io") and not key[1].startswith((FEATURE, OURS))
    return "Kubernetes" if is_builtin else "someone else"


def _note(key: OutputKey, value: str | None, known: Derivation, caveat: str) -> str:
    wanted, plan = known.wanted, known.plan
    if key in wanted.braked:
        output = wanted.outputs.get(key)
        change = "addition" if key[0] is Kind.TAINT else "removal"
        if key[0] is Kind.LABEL and output and not output.held:
            change = f"change to {output.value!r}"
        return f"the brake holds its {change}; if that is intended, run `nodefacts approve`"
    if key in wanted.deferred:
        output = wanted.outputs.get(key)
        change = f"be {output.value!r}" if output else "go"
        return f"it should {change}, but {wanted.deferred[key]}"
    if contest := next((p for p in plan.contested if p.subject == key[1]), None):
        return contest.message
    if key in plan.changes:
        change = "go" if plan.changes[key] is None else f"be {plan.changes[key]!r}"
        return f"it should {change}, but {caveat or 'the write is still to come'}"
    if output := wanted.outputs.get(key):
        if (
            output.held
            or known.facts[output.because.partition(":")[0]].state is SectionState.UNKNOWN
        ):
            return wanted.refused.get(key) or _why_kept(output.maker, wanted)
        return wanted.refused.get(key, "")
    if key in wanted.refused:
        return wanted.refused[key]
    return why_missing(key, known.facts, known.policy, wanted) if value is None else ""


def _why_kept(maker: str, wanted: Desired) -> str:
    for rule, outcome in wanted.outcomes:
        if rule.id == maker and (outcome.verdict is Verdict.FAILED or rule.is_malformed):
            return "kept as it is, since its rule has an error"
    return "kept as it is, since the facts behind it are not known now"
