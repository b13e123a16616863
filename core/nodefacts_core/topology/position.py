"""Where one node is in the network, and the labels that say so."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodefacts_core.base.errors import Problem
from nodefacts_core.node.desired import Wanted
from nodefacts_core.node.model import Node
from nodefacts_core.node.outputs import TOPOLOGY, Kind, Output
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


NOWHERE = Position()
NOT_LOCATED = Position(because="the node's place in the network is not known now", unsure=True)


def carried(node: Node, owned: Ownership, keys: Sequence[str]) -> Position:
    """The position that we have written on a Node."""
    makers = [owned.made_by((Kind.LABEL, key)) for key in keys]
    sources = [maker.removeprefix(TOPOLOGY) for maker in makers if maker.startswith(TOPOLOGY)]
    if not sources:
        return NOWHERE
    pairs = zip(keys, makers, strict=True)
    path = (node.labels.get(key, "") if maker.startswith(TOPOLOGY) else "" for key, maker in pairs)
    return Position(tuple(path), sources[0])


def add_position(wanted: Wanted, position: Position, keys: Sequence[str]) -> None:
    wanted.problems += (Problem("topology", fault) for fault in position.faults)
    for layer, name in enumerate(keys):
        key, value = (Kind.LABEL, name), [*position.path[layer:], ""][0]
        ours = wanted.owned.made_by(key).startswith(TOPOLOGY)
        if position.unsure and ours and wanted.hold(key, position.because):
            continue
        if value and name in wanted.node.labels and key not in wanted.owned.keys:
            reason = f"someone else has set it, so it stands; {position.because} gives {value}"
            wanted.refuse(key, "topology", reason, quietly=True)
        elif value:
            wanted.outputs[key] = Output(value, position.because, TOPOLOGY + position.source)
