"""The labels that say where a node is in the network."""

from collections.abc import Sequence

from nodefacts_core.base.errors import Problem
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.outputs import TOPOLOGY, Kind, Origin, Output, origin_of
from nodefacts_core.topology.position import Position


def add_position(wanted: Desired, position: Position, keys: Sequence[str]) -> None:
    wanted.problems += (Problem("topology", fault) for fault in position.faults)
    for layer, name in enumerate(keys):
        key = (Kind.LABEL, name)
        value = position.path[layer] if layer < len(position.path) else ""
        ours = origin_of(wanted.owned.made_by(key)) is Origin.TOPOLOGY
        if position.unsure and ours and wanted.keep(key, position.because):
            continue
        if value and name in wanted.node.labels and key not in wanted.owned.keys:
            reason = f"someone else has set it, so it stands; {position.because} gives {value}"
            wanted.refuse(key, "topology", reason, quietly=True)
        elif value:
            wanted.outputs[key] = Output(value, position.because, TOPOLOGY + position.source)
