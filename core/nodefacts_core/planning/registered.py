"""Noting the registered values that a plan replaces, for `check` to name."""

from collections.abc import Collection

from nodefacts_core.node.desired import Desired
from nodefacts_core.node.outputs import BUILT_IN, Kind, Output, OutputKey
from nodefacts_core.node.ownership import LISTS, NFD
from nodefacts_core.node.registration import is_unregistered, read_registration, write_registration


def registration_record(wanted: Desired, owned_after: Collection[OutputKey]) -> str | None:
    node, before = wanted.node, read_registration(wanted.node.annotations)
    is_pending = is_unregistered(node)
    # What differs from our values once the registration has ended is what that has written.
    has_just_registered = before.pending and not is_pending
    replaced = {}
    for key, output in wanted.outputs.items():
        kind, name = key
        if kind is not Kind.LABEL or key not in owned_after:
            continue
        theirs, present = before.replaced.get(name), node.labels.get(name, output.value)
        if present != output.value and (has_just_registered or _came_with(key, output, wanted)):
            theirs = present
        if theirs is not None and theirs != output.value:
            replaced[name] = theirs
    return write_registration(replaced, is_pending)


def _came_with(key: OutputKey, output: Output, wanted: Desired) -> bool:
    """Whether the Node has had a label from its start, as far as can be told."""
    is_takeover = wanted.owned.inherited or NFD + LISTS[Kind.LABEL] in wanted.node.annotations
    if key in wanted.owned.keys or is_takeover:
        return False
    # GPU labels come only with the driver. A rule that comes later may be meant to overwrite.
    return not wanted.owned.keys or output.maker == BUILT_IN
