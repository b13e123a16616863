"""Where one node is in the network, and the labels that say so."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import TOPOLOGY, Kind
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
    makers = [owned.made_by((Kind.LABEL, key)) for key in keys]
    sources = [maker.removeprefix(TOPOLOGY) for maker in makers if maker.startswith(TOPOLOGY)]
    if not sources:
        return NOWHERE
    pairs = zip(keys, makers, strict=True)
    path = (node.labels.get(key, "") if maker.startswith(TOPOLOGY) else "" for key, maker in pairs)
    return Position(tuple(path), sources[0])
