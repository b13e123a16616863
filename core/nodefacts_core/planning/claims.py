"""Checking the ownership lists on a Node, which a person or a kubelet may have added to."""

from collections.abc import Collection
from dataclasses import replace

from nodefacts_core.labelers.nvidia.operator import DEPLOY, PRESENT
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey, label_key
from nodefacts_core.node.ownership import Ownership, read_ownership
from nodefacts_core.planning.filters import is_reserved


def checked_ownership(
    node: LabelledNode, extra_namespaces: Collection[str] = ()
) -> tuple[Ownership, list[OutputKey]]:
    """What we own, and the listed keys that we could not have written, which it leaves out."""
    listed = read_ownership(node.annotations)
    foreign = [key for key in listed.keys if not could_be_ours(key, node, extra_namespaces)]
    seeded = frozenset(key for key in listed.seeded if key == PRESENT or key.startswith(DEPLOY))
    if not foreign and seeded == listed.seeded:
        return listed, []
    dropped = set(foreign)
    owned = replace(
        listed,
        keys={key: value for key, value in listed.keys.items() if key not in dropped},
        producers={key: one for key, one in listed.producers.items() if key not in dropped},
        inherited=listed.inherited - dropped,
        seeded=seeded,
    )
    return owned, foreign + [label_key(name) for name in sorted(listed.seeded - seeded)]


def could_be_ours(
    key: OutputKey, node: LabelledNode, extra_namespaces: Collection[str] = ()
) -> bool:
    if not is_reserved(key):
        return True
    # managedFields vouches for a label from the time when extraLabelNs allowed its namespace.
    is_allowed = key.name in node.written_by_us or key.name.partition("/")[0] in extra_namespaces
    return key.kind is Kind.LABEL and is_allowed
