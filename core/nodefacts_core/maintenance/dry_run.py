"""A dry run of one node's takeover: `adopt`, GFD's end, and our first write."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from nodefacts_core.facts.model import Facts
from nodefacts_core.maintenance.takeover import adopt
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import LISTS, NFD, OURS, read_lists, read_ownership
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.plan import Plan

# GFD's file in features.d, which it deletes when it stops.
_GFD_FILE = "gfd"
_FROM_FILES = ("local.feature", "local.label", "local.origin")


class Fate(StrEnum):
    """What a takeover does to a key, from the worst to the mildest."""

    REMOVE = "remove"
    CHANGE = "change"
    # It stays, with nothing to keep it right, until `prune --inherited`. New nodes never get it.
    UNMADE = "unmade"
    ADD = "add"


@dataclass(frozen=True, slots=True)
class Difference:
    key: OutputKey
    fate: Fate
    before: str | None
    after: str | None


def as_adopted(node: LabelledNode) -> LabelledNode:
    plan, _ = adopt(node)
    return replace(node, annotations=plan.annotations_after())


def has_other_instance(adopted: LabelledNode) -> bool:
    """Whether an nfd-master with -instance lists labels there that `adopt` would not take."""
    ending, ours = f".{NFD}{LISTS[Kind.LABEL]}", read_ownership(adopted.annotations).keys
    lists = (
        one for one in adopted.annotations if one.endswith(ending) and not one.startswith(OURS)
    )
    prefixes = (name.rpartition("/")[0] for name in lists)
    listed = (key for prefix in prefixes for key in read_lists(adopted.annotations, f"{prefix}/"))
    return any(key not in ours for key in listed)


def without_gfd(facts: Facts) -> Facts:
    """Returns the facts once GFD's file has gone, or the same object if there is no such file."""
    places = facts.attributes("local.origin")
    keys = {key for key, place in places.items() if place.rpartition(":")[0] == _GFD_FILE}
    if not keys:
        return facts
    later = Facts(facts)
    for name in _FROM_FILES:
        if feature := facts[name].feature:
            kept = {key: value for key, value in facts.attributes(name).items() if key not in keys}
            later[name] = replace(facts[name], feature=replace(feature, attributes=kept))
    return later


def differences(desired: Desired, plan: Plan) -> Iterator[Difference]:
    """`desired` and `plan` are those of a node as adopted."""
    for key, after in plan.changes.items():
        before = desired.node.value(key)
        if before is None:
            yield Difference(key, Fate.ADD, None, after)
        else:
            yield Difference(key, Fate.REMOVE if after is None else Fate.CHANGE, before, after)
    for key in desired.owned.inherited.difference(desired.outputs, plan.changes):
        if (before := desired.node.value(key)) is not None:
            yield Difference(key, Fate.UNMADE, before, None)
