"""Slurm's `topology.conf`, in its tree form."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.base.text import decode, unquoted
from nodefacts_core.config.topology import MAX_LAYERS
from nodefacts_core.topology.graph import Graph
from nodefacts_core.topology.names import as_name
from nodefacts_core.topology.sources.hostlist import MAX_NAMES, expand

_FIELDS = ("SwitchName", "Nodes", "Switches", "LinkSpeed")
_MAX_LEAVES_OF_A_HOST = 64


def parse_topology_conf(data: bytes, name: str) -> Graph:
    hosts: dict[str, set[str]] = {}
    children: dict[str, list[str]] = {}
    places: dict[str, str] = {}
    room = MAX_NAMES
    for where, fields in _records(data, name):
        switch = fields.get("switchname")
        if not switch or ("nodes" in fields) == ("switches" in fields):
            raise BadInput(f"{where}: a line needs SwitchName, and either Nodes or Switches")
        if switch in places:
            raise BadInput(f"{where}: the switch {quoted(switch)} is defined twice; keep one")
        below = expand(fields.get("nodes", fields.get("switches", "")), where, room)
        room -= len(below)
        places[switch], children[switch] = where, below if "switches" in fields else []
        for host in below if "nodes" in fields else ():
            hosts.setdefault(host, set()).add(as_name(switch))
            if len(hosts[host]) > _MAX_LEAVES_OF_A_HOST:
                raise BadInput(
                    f"{where}: {quoted(host)} is under too many switches; check the ranges"
                )
    if not places:
        raise BadInput(f"{name} defines no switch; add lines such as SwitchName=s1 Nodes=c[1-4]")
    parents: dict[str, set[str]] = {}
    for switch, below in children.items():
        for child in below:
            if child not in places:
                hint = did_you_mean(child, list(places)[:500]) or "; add a line for it"
                raise BadInput(f"{places[switch]}: the switch {quoted(child)} is not defined{hint}")
            parents.setdefault(as_name(child), set()).add(as_name(switch))
    return Graph(
        {host: frozenset(leaves) for host, leaves in hosts.items()},
        {child: frozenset(above) for child, above in parents.items()},
        _tiers(children, places),
    )


def _tiers(children: dict[str, list[str]], places: dict[str, str]) -> dict[str, int]:
    tiers: dict[str, int] = {}
    try:
        for switch in TopologicalSorter(children).static_order():
            tiers[switch] = 1 + max((tiers[child] for child in children[switch]), default=-1)
            if tiers[switch] >= MAX_LAYERS:
                raise BadInput(f"{places[switch]}: the tree has more than {MAX_LAYERS} layers")
    except CycleError as error:
        _, (switch, *_rest) = error.args
        raise BadInput(
            f"{places[switch]}: {quoted(switch)} is below itself; break the loop"
        ) from None
    return {as_name(switch): tier for switch, tier in tiers.items()}


def _records(data: bytes, name: str) -> Iterator[tuple[str, dict[str, str]]]:
    parts: list[str] = []
    for number, line in enumerate([*decode(data).split("\n"), ""], 1):
        line = line.partition("#")[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if line.endswith("\\"):
            continue
        where, text, parts = f"{name}, line {number - len(parts) + 1}", "".join(parts), []
        fields = {}
        for word in re.sub(" ?= ?", "=", " ".join(text.split())).split():
            key, equals, value = word.partition("=")
            if key.lower().startswith("block"):
                raise BadInput(f"{where}: topology/block is not supported; use --topology-map")
            if not equals or key.lower() not in map(str.lower, _FIELDS) or key.lower() in fields:
                hint = did_you_mean(key, _FIELDS) or f"; use each of {', '.join(_FIELDS)} once"
                raise BadInput(f"{where}: {quoted(word, 40)} is not expected here{hint}")
            fields[key.lower()] = unquoted(value)
        if fields:
            yield where, fields
