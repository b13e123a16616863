"""The labels that every node of a pool shares, for an autoscaler's node template."""

from collections.abc import Callable
from dataclasses import replace

from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_core.labelers.nvidia.state import HEALTH
from nodefacts_core.node.desired import Desired

# Facts that tell one machine from its twin, with the attributes that do.
_PER_NODE: dict[str, Callable[[str], bool]] = {
    "system.name": lambda _: True,
    "system.dmiid": lambda name: name.endswith(("serial", "uuid", "asset_tag")),
    "gpu.identity": lambda name: name != "index",
    "gpu.fabric": lambda name: name in ("cluster_uuid", "clique_id"),
    "usb.device": lambda name: name == "serial",
    "network.lldp": lambda _: True,
    "network.infiniband": lambda name: name.endswith("guid"),
}


def sibling_of(facts: Facts) -> Facts:
    """The facts of another machine of the same make."""
    twin = Facts(facts)
    for name, differs in _PER_NODE.items():
        if feature := facts[name].feature:
            twin[name] = ok(_altered(feature, differs))
    return twin


def _altered(feature: Feature, differs: Callable[[str], bool]) -> Feature:
    every = [feature.attributes or {}, *(feature.instances or ())]
    first, *rest = ({k: f"x{v}"[:40] if differs(k) else v for k, v in one.items()} for one in every)
    return replace(
        feature,
        attributes=None if feature.attributes is None else first,
        instances=None if feature.instances is None else rest,
    )


def keep_shared(wanted: Desired, twin: Desired) -> None:
    """Drop what the twin does not get too, however a rule came by it, and the node's health."""
    for key, output in list(wanted.outputs.items()):
        other = twin.outputs.get(key)
        if other is None or other.value != output.value or key[1] == HEALTH:
            del wanted.outputs[key]
