"""Slurm's `topology.conf` and `topology.yaml`, with their trees and their blocks."""

import re
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.base.text import decode, unquoted
from nodefacts_core.config.topology import MAX_LAYERS, PLACEHOLDERS
from nodefacts_core.parsing import fields as parse
from nodefacts_core.parsing.documents import parse_dump
from nodefacts_core.topology.graph import Graph
from nodefacts_core.topology.names import as_name
from nodefacts_core.topology.sources.hostlist import MAX_NAMES, expand

# Takes the name of a file and a path that it includes. Gives that file's name and content.
Include = Callable[[str, str], tuple[str, bytes]]

_FIELDS = ("SwitchName", "Nodes", "Switches", "LinkSpeed", "BlockName", "BlockSizes")
_MAX_LEAVES_OF_A_HOST = 64
MOST_INCLUDES = 100
_INCLUDE = re.compile(r"^[ \t]*include[ \t]+(?P<path>[^\s#]+)", re.IGNORECASE | re.MULTILINE)
_YAML = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*[-\[%]")


class _Line(NamedTuple):
    where: str
    # By the lower-case names of topology.conf.
    fields: dict[str, str]


def _no_include(_: str, path: str) -> tuple[str, bytes]:
    raise BadInput(f"{quoted(path)} cannot be read from here; put its lines in this file")


def included_paths(data: bytes) -> list[str]:
    return [unquoted(path) for path in _INCLUDE.findall(decode(data))]


def parse_topology_conf(data: bytes, name: str, include: Include = _no_include) -> Graph:
    is_yaml = _YAML.match(decode(data[:65536]))
    lines = _yaml_lines(data, name) if is_yaml else _conf_lines(data, name, include, [])
    reader = _Reader()
    for line in lines:
        reader.add(line)
    if not reader.places and not reader.block_names:
        raise BadInput(f"{name} defines no switch; add lines such as SwitchName=s1 Nodes=c[1-4]")
    return reader.graph()


class _Reader:
    def __init__(self) -> None:
        self.places: dict[str, str] = {}
        self.block_names: set[str] = set()
        self._hosts: dict[str, set[str]] = {}
        self._children: dict[str, list[str]] = {}
        self._blocks: dict[str, str] = {}
        self._room = MAX_NAMES

    def add(self, line: _Line) -> None:
        where, fields = line
        if fields.keys() == {"blocksizes"}:
            return
        if fields.get("blockname") and fields.keys() <= {"blockname", "nodes"}:
            self._add_block(fields["blockname"], self._names(fields, "nodes", where), where)
            return
        switch = fields.get("switchname")
        if not switch or {"nodes", "switches"} <= fields.keys() or "blockname" in fields:
            raise BadInput(
                f"{where}: a line needs SwitchName with either Nodes or Switches, or BlockName"
            )
        if switch in self.places:
            raise BadInput(f"{where}: the switch {quoted(switch)} is defined twice; keep one")
        self.places[switch], self._children[switch] = where, self._names(fields, "switches", where)
        for host in () if switch in PLACEHOLDERS else self._names(fields, "nodes", where):
            self._hosts.setdefault(host, set()).add(as_name(switch))
            if len(self._hosts[host]) > _MAX_LEAVES_OF_A_HOST:
                raise BadInput(
                    f"{where}: {quoted(host)} is under too many switches; check the ranges"
                )

    def _add_block(self, block: str, hosts: list[str], where: str) -> None:
        if block in self.block_names:
            raise BadInput(f"{where}: the block {quoted(block)} is defined twice; keep one")
        self.block_names.add(block)
        for host in () if block in PLACEHOLDERS else hosts:
            if self._blocks.setdefault(host, as_name(block)) != as_name(block):
                raise BadInput(f"{where}: {quoted(host)} is in two blocks; keep it in one")

    def _names(self, fields: dict[str, str], key: str, where: str) -> list[str]:
        names = expand(fields.get(key, ""), where, self._room)
        self._room -= len(names)
        return names

    def graph(self) -> Graph:
        parents: dict[str, set[str]] = {}
        for switch, below in self._children.items():
            for child in below:
                if child not in self.places:
                    hint = did_you_mean(child, list(self.places)[:500]) or "; add a line for it"
                    where = self.places[switch]
                    raise BadInput(f"{where}: the switch {quoted(child)} is not defined{hint}")
                if switch not in PLACEHOLDERS:
                    parents.setdefault(as_name(child), set()).add(as_name(switch))
        tiers = _tiers(self._children, self.places)
        return Graph(
            {host: frozenset(leaves) for host, leaves in self._hosts.items()},
            {child: frozenset(above) for child, above in parents.items()},
            {switch: tier for switch, tier in tiers.items() if switch not in PLACEHOLDERS},
            self._blocks,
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


def _conf_lines(data: bytes, name: str, include: Include, read: list[str]) -> Iterator[_Line]:
    """`read` gathers the names of the files so far."""
    read.append(name)
    parts: list[str] = []
    for number, line in enumerate([*decode(data).split("\n"), ""], 1):
        line = line.partition("#")[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if line.endswith("\\"):
            continue
        where, text, parts = f"{name}, line {number - len(parts) + 1}", "".join(parts), []
        if found := _INCLUDE.match(text):
            path = unquoted(found["path"])
            try:
                other, content = include(name, path)
            except BadInput as error:
                raise BadInput(f"{where}: Include {path} cannot be followed: {error}") from None
            if other in read or len(read) > MOST_INCLUDES:
                raise BadInput(f"{where}: {path} is included again, or too many files are")
            yield from _conf_lines(content, other, include, read)
        elif fields := _fields(text, where):
            yield _Line(where, fields)


def _fields(text: str, where: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for word in re.sub(" ?= ?", "=", " ".join(text.split())).split():
        key, equals, value = word.partition("=")
        if not equals or key.lower() not in map(str.lower, _FIELDS) or key.lower() in fields:
            hint = did_you_mean(key, _FIELDS) or f"; use each of {', '.join(_FIELDS)} once"
            raise BadInput(f"{where}: {quoted(word, 40)} is not expected here{hint}")
        if value.count('"') % 2:
            raise BadInput(f"{where}: {quoted(word, 40)} has one quote; quote each value alone")
        fields[key.lower()] = unquoted(value)
    return fields


def _yaml_lines(data: bytes, name: str) -> Iterator[_Line]:
    """Reads one tree and one list of blocks: the cluster's default, or else the first of each."""
    listed = (one for document in parse_dump(data, name) for one in parse.as_list(document, name))
    topologies = [parse.as_mapping(one, f"{name}: a topology") for one in listed]
    topologies.sort(key=lambda one: str(one.get("cluster_default")).lower() != "true")
    for kind, entries, keys in (
        ("tree", "switches", {"switch": "switchname", "children": "switches", "nodes": "nodes"}),
        ("block", "blocks", {"block": "blockname", "nodes": "nodes"}),
    ):
        if topology := next((one for one in topologies if kind in one), None):
            where = f"{name}: {topology.get('topology', 'a topology')}: {kind}"
            for entry in parse.as_list(parse.as_mapping(topology[kind], where).get(entries), where):
                given = parse.as_mapping(entry, where, keys)
                yield _Line(where, {keys[k]: _host_list(v, where) for k, v in given.items() if v})


def _host_list(value: Any, where: str) -> str:
    return ",".join(parse.as_texts(value if isinstance(value, list) else [value], where))
