"""What the operator's files say of the network."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.kube.syntax import NAME_RULE, is_value
from nodefacts_core.parsing import fields
from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_core.topology.graph import Graph
from nodefacts_core.topology.sources.hostlist import MAX_NAMES, expand
from nodefacts_core.topology.sources.ibnetdiscover import Dump

Paths = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class TopologyMap:
    # A node's whole path, and what lies above a leaf switch. Both nearest first.
    nodes: Paths = field(default_factory=dict)
    switches: Paths = field(default_factory=dict)


@dataclass(frozen=True)
class Wiring:
    map: TopologyMap = field(default_factory=TopologyMap)
    infiniband: Dump | None = None
    slurm: Graph | None = None


def parse_topology_map(data: bytes, name: str) -> TopologyMap:
    body = fields.as_mapping(parse_mapping(data, name), name, ["nodes", "switches"])
    return TopologyMap(*(_paths(body.get(key), f"{name}: {key}") for key in ("nodes", "switches")))


def _paths(value: Any, where: str) -> Paths:
    paths: dict[str, tuple[str, ...]] = {}
    for names, given in fields.as_mapping(value, where).items():
        place = f"{where}.{names[:80]}"
        path = fields.as_words(given if isinstance(given, list) else [given], place)
        if bad := [step for step in path if not is_value(step)]:
            raise BadInput(f"{place}: {quoted(bad[0])} cannot be a label's value; use {NAME_RULE}")
        if not path:
            raise BadInput(f"{place} has no path; give one such as [pod-1]")
        for name in expand(names.strip(), where, MAX_NAMES - len(paths)):
            if paths.setdefault(name.strip(), path) != path:
                raise BadInput(f"{where}: {quoted(name)} is given two paths; keep one")
    return paths
