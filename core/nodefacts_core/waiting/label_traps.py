"""The mistakes that people make in selectors, and what the cluster has in their place."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from nodefacts_core.base.errors import did_you_mean, nearest
from nodefacts_core.base.text import count, integer, some
from nodefacts_core.kube.constraints import COMPARISONS
from nodefacts_core.kube.objects import SelectorExpression
from nodefacts_core.kube.syntax import NAME_RULE, is_value
from nodefacts_core.waiting.matcher import Matcher, NodeSet

# A label with more values than this names single nodes, and one such name is much like another.
_MOST_COMPARED = 200
# The labels by which pods choose among the pools that autoscalers grow from zero.
_POOL_KEY = re.compile(
    r"(?:pool|node-?group|instancegroup|instance-type)(?:-?name)?$|^karpenter\.|"
    r"^(?:cloud\.google\.com/gke-|k8s\.amazonaws\.com/)accelerator$"
)


@dataclass(frozen=True, slots=True)
class Trap:
    code: str
    message: str


def _name_of(key: str) -> str:
    return key.rpartition("/")[2]


def label_traps(
    expression: SelectorExpression, matcher: Matcher, matching: NodeSet
) -> Iterator[Trap]:
    key, operator = expression.key, expression.operator
    values = matcher.tally(key)
    if not values and operator != "DoesNotExist":
        # A long shared prefix makes any two keys look alike, so their names must be close too.
        alike = (one for one in matcher.label_keys if nearest(_name_of(key), [_name_of(one)]))
        hint = did_you_mean(key, alike)
        yield Trap("unknown-key", f"No node has the label {key}{hint or '.'}")
    if operator in COMPARISONS:
        yield from _number_traps(expression, values)
    elif illegal := [value for value in expression.values if not is_value(value)]:
        message = f"{illegal[0]!r} cannot be a label's value ({NAME_RULE})."
        yield Trap("illegal-value", f"{message} `nodefacts sanitize` shows what a name becomes.")
    if operator in ("In", "NotIn") and values:
        yield from _near_misses(expression, values)
    members = matcher.members(matching if operator == "NotIn" else 0)
    if bare := [node.name for node in members if key not in node.labels]:
        yield Trap(
            "notin-admits-unlabelled",
            f"{expression} also admits nodes without that label: {some(bare)}. "
            "To leave them out, add an Exists expression for the key.",
        )


def is_of_an_empty_pool(expression: SelectorExpression, traps: Iterable[Trap]) -> bool:
    """No node meets `expression`. Pools have like names, so a near miss says nothing here."""
    codes = {trap.code for trap in traps}
    is_well_formed = codes <= {"no-such-value", "unknown-key", "near-miss"}
    return bool(codes and is_well_formed and _POOL_KEY.search(expression.key))


def _near_misses(expression: SelectorExpression, values: Counter[str]) -> Iterator[Trap]:
    if len(values) > _MOST_COMPARED:
        others, in_cluster = [], f"{len(values):,} other values"
    else:
        others = [value for value, _ in values.most_common() if value not in expression.values]
        in_cluster = some([f"{v} ({count(n, 'node')})" for v, n in values.most_common()], 6)
    has_none = values.keys().isdisjoint(expression.values)
    for wanted in expression.values:
        if wanted in values:
            if kin := [v for v in others if v.startswith((f"{wanted}-SHARED", f"{wanted}-MIG-"))]:
                yield Trap(
                    "near-miss",
                    f"{expression.key}={wanted} does not cover the same GPU when it is shared or "
                    f"split by MIG: {some(kin)}.",
                )
            continue
        missing = f"No node has {expression.key}={wanted}."
        if near := [value for value in others if _is_near(wanted, value)]:
            message = f"{missing} Did you mean {some(near)}? In the cluster: {in_cluster}."
            yield Trap("near-miss", message)
        elif expression.operator == "In" and has_none:
            yield Trap("no-such-value", f"{missing} In the cluster: {in_cluster}.")


def _is_near(wanted: str, value: str) -> bool:
    a, b = ("".join(filter(str.isalnum, text.lower())) for text in (wanted, value))
    if a == b:
        return True
    # One digit turns a number, or an A100, into something else altogether.
    if a.isdigit() or min(len(a), len(b)) < 2:
        return False
    same_digits = list(filter(str.isdigit, a)) == list(filter(str.isdigit, b))
    return a in b or b in a or (same_digits and SequenceMatcher(None, a, b).ratio() > 0.9)


def _number_traps(expression: SelectorExpression, values: Counter[str]) -> Iterator[Trap]:
    needs = f"{expression} compares whole numbers"
    advice = " Compare the .major or .minor label instead." if "version" in expression.key else ""
    bounds = expression.values
    if len(bounds) != 1 or integer(*bounds) is None or not is_value(*bounds):
        message = f"{needs}, so it needs one value of digits alone and now matches no node."
        yield Trap("not-an-integer", message + advice)
    if texts := sorted(value for value in values if integer(value) is None):
        message = f"{needs}, so it never matches the nodes that have {some(texts)}."
        yield Trap("not-an-integer", message + advice)
