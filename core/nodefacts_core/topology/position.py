"""Where one node is in the network, and the labels that say so."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Origin, label_key
from nodefacts_core.node.ownership import Ownership


@dataclass(frozen=True, slots=True)
class Position:
    # Nearest the node first. An empty name is a layer of which nothing is known.
    path: tuple[str, ...] = ()
    source: str = ""
    because: str = ""
    faults: tuple[str, ...] = ()
    # The facts are not all in, so the labels that the node has stay as they are.
    unsure: bool = False
    # The block that a Slurm file puts it in.
    block: str = ""


NOWHERE = Position()
NOT_LOCATED = Position(because="the node's place in the network is not known now", unsure=True)


def current_position(node: LabelledNode, owned: Ownership, keys: Sequence[str]) -> Position:
    """The position that we have written on a Node."""
    producers = {key: owned.producer_of(label_key(key)) for key in keys}
    sources = {key: one.id for key, one in producers.items() if one.origin is Origin.TOPOLOGY}
    if not sources:
        return NOWHERE
    path = (node.labels.get(key, "") if key in sources else "" for key in keys)
    return Position(tuple(path), next(iter(sources.values())))
