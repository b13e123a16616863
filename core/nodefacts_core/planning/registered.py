"""Noting the registered values that a plan replaces, for `check` to name."""

from collections.abc import Collection

from nodefacts_core.node.outputs import BUILT_IN, Kind, Output, OutputKey
from nodefacts_core.node.ownership import LISTS, NFD
from nodefacts_core.node.registration import (
    checksum,
    is_unregistered,
    read_registration,
    write_registration,
)
from nodefacts_core.planning.desired import Desired


def registration_record(
    desired: Desired, owned_after: Collection[OutputKey], deferred: Collection[OutputKey]
) -> str | None:
    node, before = desired.node, read_registration(desired.node.annotations)
    is_pending = is_unregistered(node)
    replaced, ours = {}, []
    for key, output in desired.outputs.items():
        if key.kind is not Kind.LABEL or key not in owned_after:
            continue
        name = key.name
        theirs, present = before.replaced.get(name), node.labels.get(name, output.value)
        if is_pending:
            ours.append(checksum(name, present if key in deferred else output.value))
        if present != output.value:
            # What differs from our own values once the registration has ended is what that wrote.
            is_foreign = (
                before.pending is not None and checksum(name, present) not in before.pending
            )
            if (is_foreign and not is_pending) or _came_with(key, output, desired):
                theirs = present
        if theirs is not None and theirs != output.value:
            replaced[name] = theirs
    return write_registration(replaced, sorted(ours) if is_pending else None)


def _came_with(key: OutputKey, output: Output, desired: Desired) -> bool:
    """Whether the Node has had a label from its start, as far as can be told."""
    is_takeover = desired.owned.inherited or NFD + LISTS[Kind.LABEL] in desired.node.annotations
    if key in desired.owned.keys or is_takeover:
        return False
    # GPU labels come only with the driver. A rule that comes later may be meant to overwrite.
    return not desired.owned.keys or output.producer == BUILT_IN
