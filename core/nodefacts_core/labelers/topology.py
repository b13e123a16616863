"""The labels that say where a node is in the network."""

from collections.abc import Sequence

from nodefacts_core.base.errors import Problem
from nodefacts_core.config.topology import DOMAIN_KEY, KEY_SETS
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import CLIQUE
from nodefacts_core.node.outputs import TOPOLOGY, Kind, Origin, Output, origin_of
from nodefacts_core.topology.position import Position


def add_position(wanted: Desired, position: Position, keys: Sequence[str]) -> None:
    wanted.problems += (Problem("topology", fault) for fault in position.faults)
    for layer, name in enumerate(keys):
        value = position.path[layer] if layer < len(position.path) else ""
        output = Output(value, position.because, TOPOLOGY + position.source)
        _add(wanted, name, output, position.unsure)
    if keys and DOMAIN_KEY not in keys:
        _add_domain(wanted, position, keys)


def _add_domain(wanted: Desired, position: Position, keys: Sequence[str]) -> None:
    """Under other keys than topograph's, the clique's own label names the NVLink domain."""
    if tuple(keys) == KEY_SETS["topograph"] and (clique := _clique(wanted)):
        _add(wanted, DOMAIN_KEY, Output(clique, CLIQUE, f"{TOPOLOGY}clique"), is_unsure=False)
    else:
        output = Output(position.block, "a block of Slurm's", f"{TOPOLOGY}topology.conf")
        _add(wanted, DOMAIN_KEY, output, position.unsure and not position.block)


def _clique(wanted: Desired) -> str:
    key = (Kind.LABEL, CLIQUE)
    if output := wanted.outputs.get(key):
        return output.value
    return "" if key in wanted.owned.keys else wanted.node.labels.get(CLIQUE, "")


def _add(wanted: Desired, name: str, output: Output, is_unsure: bool) -> None:
    key = (Kind.LABEL, name)
    is_ours = origin_of(wanted.owned.made_by(key)) is Origin.TOPOLOGY
    if (is_unsure and is_ours and wanted.keep(key, output.because)) or not output.value:
        return
    if name in wanted.node.labels and key not in wanted.owned.keys:
        reason = f"someone else has set it, so it stands; {output.because} gives {output.value}"
        wanted.refuse(key, "topology", reason, quietly=True)
    else:
        wanted.outputs[key] = output
