"""The labels that say where a node is in the network."""

from collections.abc import Sequence

from nodefacts_core.base.errors import Problem
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.outputs import TOPOLOGY, Kind, Output
from nodefacts_core.topology.position import Position


def add_position(wanted: Desired, position: Position, keys: Sequence[str]) -> None:
    wanted.problems += (Problem("topology", fault) for fault in position.faults)
    for layer, name in enumerate(keys):
        key, value = (Kind.LABEL, name), [*position.path[layer:], ""][0]
        ours = wanted.owned.made_by(key).startswith(TOPOLOGY)
        if position.unsure and ours and wanted.keep(key, position.because):
            continue
        if value and name in wanted.node.labels and key not in wanted.owned.keys:
            reason = f"someone else has set it, so it stands; {position.because} gives {value}"
            wanted.refuse(key, "topology", reason, quietly=True)
        elif value:
            wanted.outputs[key] = Output(value, position.because, TOPOLOGY + position.source)
