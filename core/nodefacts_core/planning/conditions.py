"""The difference between the conditions that a Node has of ours and those that it should have."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from nodefacts_core.base.errors import Problem
from nodefacts_core.node.model import SIGNATURE, Condition, LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import CONDITIONS


@dataclass(slots=True)
class ConditionChanges:
    changes: dict[OutputKey, str | None] = field(default_factory=dict)
    # The list of our types, if it changes.
    records: dict[str, str | None] = field(default_factory=dict)
    contested: list[Problem] = field(default_factory=list)


def condition_changes(
    node: LabelledNode, desired: Mapping[str, Condition], deferred: Collection[OutputKey] = ()
) -> ConditionChanges:
    found, listed = ConditionChanges(), []
    for name in sorted({*desired, *node.conditions}):
        key = OutputKey(Kind.CONDITION, name)
        before, after = node.conditions.get(name), desired.get(name)
        if name in node.other_conditions:
            why = (
                "contested: someone else has written a condition of this type, so it is left "
                "alone; choose another type under `health`, or remove theirs"
            )
            found.contested.append(Problem(name, why))
        elif key in deferred:
            listed += [name] if before else []
        elif after:
            listed.append(name)
            if after != before:
                found.changes[key] = str(after)
        # Anyone may have added to the list, so only what bears our signature is removed.
        elif before and before.message.startswith(SIGNATURE):
            found.changes[key] = None
    if (record := ",".join(listed) or None) != node.annotations.get(CONDITIONS):
        found.records[CONDITIONS] = record
    return found
