"""The labels that say where a node is in the network."""

from nodefacts_core.base.errors import Problem, Topic
from nodefacts_core.config.topology import DOMAIN_KEY, KEY_SETS
from nodefacts_core.node.model import CLIQUE
from nodefacts_core.node.outputs import Origin, Output, Producer, label_key
from nodefacts_core.planning.draft import Draft

_FROM_CLIQUE = Producer(Origin.TOPOLOGY, "clique")
_FROM_SLURM = Producer(Origin.TOPOLOGY, "topology.conf")


def topology_labels(draft: Draft) -> None:
    position, keys = draft.inputs.position, draft.inputs.policy.config.topology_keys
    draft.problems += (Problem(Topic.TOPOLOGY, fault) for fault in position.faults)
    producer = Producer(Origin.TOPOLOGY, position.source)
    for layer, name in enumerate(keys):
        value = position.path[layer] if layer < len(position.path) else ""
        _add(draft, name, Output(value, position.because, producer), position.unsure)
    # Under other keys than topograph's, the clique's own label names the NVLink domain.
    if not keys or DOMAIN_KEY in keys:
        return
    if tuple(keys) == KEY_SETS["topograph"] and (clique := _clique(draft)):
        _add(draft, DOMAIN_KEY, Output(clique, CLIQUE, _FROM_CLIQUE), is_unsure=False)
    else:
        output = Output(position.block, "the node's block in Slurm's topology.conf", _FROM_SLURM)
        _add(draft, DOMAIN_KEY, output, position.unsure and not position.block)


def _clique(draft: Draft) -> str:
    key = label_key(CLIQUE)
    if output := draft.outputs.get(key):
        return output.value
    return "" if key in draft.owned.keys else draft.inputs.node.labels.get(CLIQUE, "")


def _add(draft: Draft, name: str, output: Output, is_unsure: bool) -> None:
    key = label_key(name)
    is_ours = draft.owned.producer_of(key).origin is Origin.TOPOLOGY
    if (is_unsure and is_ours and draft.keep(key, output.because)) or not output.value:
        return
    if name in draft.inputs.node.labels and key not in draft.owned.keys:
        reason = (
            f"someone else has set the label, so nodefacts leaves it; {output.because} gives "
            f"{output.value}"
        )
        draft.refuse(key, Topic.TOPOLOGY, reason, quietly=True)
    else:
        draft.outputs[key] = output
